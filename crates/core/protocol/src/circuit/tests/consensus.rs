//! What the consensus parameters change, and what they leave alone between our own nodes.

use pqntor_cell::CELL_LEN;

use super::Kind::{Old, Ours, Stock};
use super::*;

type Line = &'static [(&'static str, i32)];

fn parameters(line: Line) -> Parameters {
    Parameters::read(|name| line.iter().find(|(key, _)| *key == name).map(|(_, value)| *value))
}

/// Builds a circuit of one hop whose ends have these consensuses.
fn build(kind: Kind, suite: Suite, client: Line, relay: Line) -> Result<Network, Refusal> {
    let mut network = Network::under(&[kind], parameters(client));
    network.relays[0].parameters = parameters(relay);
    network.request(suite, Carriage::Telescoping);
    network.settle().map(|()| network)
}

fn agreed(kind: Kind, line: Line) -> Network {
    build(kind, Suite::Pq512, line, line).unwrap()
}

/// Sends so many DATA cells to the client, and gives how many cells came back.
fn acknowledgements(network: &mut Network, cells: usize) -> Result<usize, Refusal> {
    let ((_, theirs), now) = (network.connect(), network.now);
    network.record.clear();
    (0..cells).for_each(|_| _ = write(&mut network.exit().end, theirs, b"x", now));
    network.settle()?;
    Ok(network.record.iter().filter(|cell| cell.is_outward).count())
}

/// The most cells that the exit sends without an acknowledgement, once its window has grown.
fn widest_window(mut network: Network) -> usize {
    let ((ours, theirs), data) = (network.connect(), vec![0; 2_000_000]);
    network.download(ours, theirs, &data[..200_000]);
    let keys = [(); 3].map(|()| network.connect().1);
    let now = network.now;
    keys.iter().for_each(|key| _ = write(&mut network.exit().end, *key, &data, now));
    network.exit().take_output(Side::Inward).len() / CELL_LEN
}

#[test]
fn without_an_algorithm_only_hops_that_need_congestion_control_have_it() {
    const OFF: Line = &[("cc_alg", 0)];
    for (kind, cipher, sendmes) in [(Stock, Cipher::Tor1, 0), (Ours, Cipher::Cgo256, 1)] {
        let mut network = agreed(kind, OFF);
        assert_eq!(network.ciphers, [cipher]);
        assert_eq!(acknowledgements(&mut network, 31), Ok(sendmes));
    }
    let unaware = build(Ours, Suite::Ntor, &[], OFF).unwrap();
    assert_eq!(unaware.ciphers, [Cipher::Cgo128]);
}

#[test]
fn the_increment_follows_the_consensus_only_with_stock_tor() {
    const TEN: Line = &[("cc_sendme_inc", 10)];
    assert_eq!(acknowledgements(&mut agreed(Stock, TEN), 62), Ok(6));
    assert_eq!(acknowledgements(&mut agreed(Ours, TEN), 62), Ok(2));

    assert!(build(Stock, Suite::Ntor, TEN, &[("cc_sendme_inc", 11)]).is_ok());
    let unsound = Fault::from(Misbehaviour::UnsoundCongestionControl).into();
    assert_eq!(build(Stock, Suite::Ntor, TEN, &[("cc_sendme_inc", 12)]).err(), Some(unsound));
}

#[test]
fn a_sendme_that_quotes_nothing_is_sent_and_taken_only_where_the_consensus_says() {
    const LAX: Line = &[("sendme_emit_min_version", 0)];
    const STRICT: Line = &[("sendme_accept_min_version", 1)];
    let outcome = |kind, client, relay| {
        acknowledgements(&mut build(kind, Suite::Ntor, client, relay).unwrap(), 100).map(drop)
    };
    for kind in [Stock, Old] {
        assert_eq!(outcome(kind, LAX, LAX), Ok(()));
        assert_eq!(outcome(kind, &[], STRICT), Ok(()));
        assert_eq!(
            outcome(kind, LAX, STRICT),
            Err(Fault::from(Misbehaviour::SendmeVersion).into())
        );
    }
    assert_eq!(outcome(Ours, LAX, STRICT), Ok(()));

    let mut bootstrapping = Network::under(&[Stock], parameters(LAX));
    bootstrapping.relays[0].parameters = parameters(STRICT);
    let request = Request::fast(&mut bootstrapping.rng);
    bootstrapping.client.extend(request, bootstrapping.now).unwrap();
    bootstrapping.settle().unwrap();
    assert_eq!(acknowledgements(&mut bootstrapping, 100), Ok(1));
}

#[test]
fn windows_keep_within_the_consensus() {
    const SHORT_QUEUE: Line = &[("circ_max_cell_queue_size", 1000)];
    for (kind, line, window) in [
        (Old, &[("circwindow", 200)] as Line, 200),
        (Ours, &[("cc_cwnd_max", 600)], 600),
        (Stock, &[], 2300),
        (Stock, SHORT_QUEUE, 920),
    ] {
        // The cells after the last SENDME are still in flight.
        let unacknowledged = if kind == Old { 100 } else { 31 };
        let sent = widest_window(agreed(kind, line));
        assert!(sent <= window && sent + unacknowledged > window, "{sent} under {line:?}");
    }
    assert!(widest_window(agreed(Ours, SHORT_QUEUE)) > 2500);
}

#[test]
fn each_end_pauses_a_stream_at_its_own_threshold() {
    let mut network = agreed(Stock, &[("cc_xoff_client", 20), ("cc_xoff_exit", 40)]);
    let ((ours, theirs), now) = (network.connect(), network.now);
    for _ in 0..100 {
        write(&mut network.client.end, ours, &[0; 400], now);
        write(&mut network.exit().end, theirs, &[0; 400], now);
        network.settle().unwrap();
    }
    assert_eq!(read(&mut network.client.end, ours).0.len(), (20 * 498_usize).next_multiple_of(400));
    assert_eq!(
        read(&mut network.exit().end, theirs).0.len(),
        (40 * 498_usize).next_multiple_of(400)
    );
}
