use pqntor_cell::RelayCommand;
use pqntor_cell::stream::EndReason;
use rand::{Rng, RngExt};

use super::Kind::{Old, Ours, Stock};
use super::*;

fn noise(len: usize) -> Vec<u8> {
    let mut data = vec![0; len];
    StdRng::seed_from_u64(len as u64).fill_bytes(&mut data);
    data
}

#[test]
fn streams_arrive_whole_however_they_are_written_and_read() {
    let rng = &mut StdRng::seed_from_u64(1);
    for kind in [Ours, Stock, Old] {
        let mut network = Network::built(&[kind; 2], Suite::Pq512);
        let mut streams: Vec<_> =
            (0..4).map(|n| (network.connect(), noise(700_000 + n), 0, Vec::new())).collect();
        let now = network.now;
        while !streams.is_empty() {
            let index = rng.random_range(0..streams.len());
            let ((ours, theirs), data, sent, got) = &mut streams[index];
            let end = data.len().min(*sent + rng.random_range(1..200_000));
            *sent += write(&mut network.exit().end, *theirs, &data[*sent..end], now);
            if *sent == data.len() {
                network.exit().end.stream(*theirs).shut_down();
            }
            network.settle().unwrap();
            network.record.clear();
            if rng.random_ratio(1, 3) {
                let (more, end) = read(&mut network.client.end, *ours);
                got.extend(more);
                if let Some(end) = end {
                    assert!(end.is_ok() && got == data);
                    streams.remove(index);
                }
            }
        }
        assert_eq!(network.client.end.buffered() + network.exit().end.buffered(), 0);
    }
}

#[test]
fn a_stalled_reader_stops_its_sender_and_no_other_stream() {
    for kind in [Ours, Old] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let ((stalled, flooding), (ours, theirs)) = (network.connect(), network.connect());
        let (data, now, mut sent) = (noise(4_000_000), network.now, 0);
        for _ in 0..100 {
            sent += write(&mut network.exit().end, flooding, &data[sent..][..30_000], now);
            network.settle().unwrap();
        }
        assert!((240_000..320_000).contains(&sent), "{sent}");

        write(&mut network.exit().end, theirs, b"still here", now);
        network.settle().unwrap();
        assert_eq!(read(&mut network.client.end, ours).0, b"still here");

        read(&mut network.client.end, stalled);
        network.settle().unwrap();
        assert!(write(&mut network.exit().end, flooding, &data[..100_000], now) == 100_000);
    }
}

#[test]
fn a_sender_that_ignores_flow_control_loses_its_circuit() {
    for kind in [Ours, Old] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        network.connect();
        let overrun = (0..20_000).find_map(|_| {
            network.exit().end.onion.send(RelayCommand::DATA, 1, &[0; 488]);
            network.record.clear();
            network.settle_with(|cell| cell.bytes.retain(|_| !cell.is_outward)).err()
        });
        assert_eq!(overrun, Some(Fault::from(Misbehaviour::TooMuchData).into()));
    }
}

#[test]
fn a_sendme_must_quote_the_cell_that_it_answers() {
    for (kind, tag_len) in [(Ours, 16), (Old, 20)] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let ((_, theirs), now) = (network.connect(), network.now);
        write(&mut network.exit().end, theirs, &noise(60_000), now);
        network.exit().take_output(Side::Inward);
        let guess = [&[1, 0, tag_len][..], &vec![0; tag_len.into()]].concat();
        network.client.end.onion.send(RelayCommand::SENDME, 0, &guess);
        assert_eq!(network.settle(), Err(Fault::from(Misbehaviour::WrongSendmeTag).into()));
    }
}

#[test]
fn a_flipped_bit_on_any_link_never_reaches_the_application() {
    let rng = &mut StdRng::seed_from_u64(2);
    for (kind, link, is_outward) in (0..18).map(|n| ([Ours, Stock, Old][n % 3], n / 3 % 3, n < 9)) {
        let mut network = Network::built(&[kind; 3], Suite::Pq512);
        let ((ours, theirs), now) = (network.connect(), network.now);
        match is_outward {
            true => write(&mut network.client.end, ours, &noise(488), now),
            false => write(&mut network.exit().end, theirs, &noise(488), now),
        };
        let outcome = network.settle_with(|cell| {
            cell.bytes[rng.random_range(5..514)] ^=
                u8::from(cell.link == link) << rng.random_range(0..8);
        });
        assert!(outcome.is_err());
        assert!(
            read(&mut network.client.end, ours).0.is_empty()
                && read(&mut network.exit().end, theirs).0.is_empty()
        );
    }
}

#[test]
fn the_answer_follows_a_half_close_only_between_our_nodes() {
    for kind in [Ours, Stock] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let ((ours, theirs), now) = (network.connect(), network.now);
        write(&mut network.client.end, ours, b"upload", now);
        network.client.end.stream(ours).shut_down();
        network.settle().unwrap();
        assert_eq!(read(&mut network.exit().end, theirs), (b"upload".into(), Some(Ok(()))));

        write(&mut network.exit().end, theirs, b"answer", now);
        network.exit().end.stream(theirs).shut_down();
        network.settle().unwrap();
        let expected = match kind {
            Ours => (b"answer".into(), Some(Ok(()))),
            _ => (Vec::new(), Some(Err(StreamError::Ended(EndReason::DONE)))),
        };
        assert_eq!(read(&mut network.client.end, ours), expected);
    }
}

#[test]
fn a_cut_stream_ends_in_an_error_and_a_finished_one_does_not() {
    let mut network = Network::built(&OURS, Suite::Pq512);
    let (cut, finished, now) = (network.connect(), network.connect(), network.now);
    write(&mut network.exit().end, cut.1, b"half", now);
    write(&mut network.exit().end, finished.1, b"whole", now);
    network.exit().end.stream(finished.1).release(EndReason::DONE);
    network.settle().unwrap();
    network.client.close();
    assert_eq!(
        read(&mut network.client.end, cut.0),
        (b"half".into(), Some(Err(StreamError::CircuitClosed)))
    );
    assert_eq!(read(&mut network.client.end, finished.0), (b"whole".into(), Some(Ok(()))));
}

#[test]
fn a_released_stream_still_sends_what_it_had_kept() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let ((ours, theirs), now, data) = (network.connect(), network.now, noise(250_000));
    assert_eq!(write(&mut network.client.end, ours, &data, now), data.len());
    assert!(network.client.end.buffered() > 0);
    network.client.end.stream(ours).release(EndReason::DONE);
    network.settle().unwrap();
    let mut got = read(&mut network.exit().end, theirs).0;
    network.settle().unwrap();
    let (rest, end) = read(&mut network.exit().end, theirs);
    got.extend(rest);
    assert!(got == data && end == Some(Ok(())));
}

#[test]
fn a_stream_that_is_gone_gives_up_its_turn_even_while_the_window_is_shut() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let ((_, theirs), now) = (network.connect(), network.now);
    write(&mut network.exit().end, theirs, &noise(4_000_000), now);
    network.exit().take_output(Side::Inward);
    assert_eq!(network.exit().end.streams.waiting(), 1);

    network.client.end.onion.send(RelayCommand::END, 1, &[EndReason::DONE.0]);
    network.settle_with(|cell| cell.bytes.retain(|_| cell.is_outward)).unwrap();
    network.exit().end.stream(theirs).release(EndReason::DONE);
    assert_eq!(network.exit().end.streams.waiting(), 0);
}

#[test]
fn streams_past_the_limit_are_refused_one_by_one() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let mut open: Vec<_> = (0..MAX_STREAMS).map(|_| network.connect()).collect();
    assert_eq!(network.client.open(&destination(), network.now), Err(StreamError::TooMany));

    // The client lets two go, but the exit's tasks hold on to them, so only the exit is full.
    let given_up = open.split_off(MAX_STREAMS - 2);
    given_up.iter().for_each(|(ours, _)| network.client.end.stream(*ours).release(EndReason::DONE));
    let surplus = [(); 2].map(|()| network.client.open(&destination(), network.now).unwrap());
    network.settle().unwrap();
    assert!(network.accepted.is_empty());
    for key in surplus {
        let refusal = Poll::Ready(Err(StreamError::Ended(EndReason::RESOURCELIMIT)));
        assert_eq!(network.client.end.stream(key).poll_opened(&cx()), refusal);
        network.client.end.stream(key).release(EndReason::DONE);
    }

    let ((ours, theirs), now) = (open[0], network.now);
    write(&mut network.exit().end, theirs, b"still open", now);
    network.settle().unwrap();
    assert_eq!(read(&mut network.client.end, ours).0, b"still open");
    network.exit().end.stream(given_up[0].1).release(EndReason::DONE);
    network.connect();
}
