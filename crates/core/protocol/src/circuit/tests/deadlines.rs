//! What each role waits for, and for how long.

use pqntor_cell::RelayCommand;
use pqntor_cell::stream::EndReason;

use super::Kind::{Old, Ours, Stock};
use super::*;

const MOMENT: Duration = Duration::from_millis(1);
const STALL: Duration = crate::DEFAULT_STALL_TIMEOUT;

/// Wakes a circuit at each of its deadlines, and gives the time at which it fails, and the fault.
macro_rules! give_up {
    ($circuit:expr) => {
        std::iter::from_fn(|| {
            let deadline = $circuit.next_deadline()?;
            assert_eq!($circuit.handle_timeout(deadline - MOMENT), Ok(()));
            Some($circuit.handle_timeout(deadline).err().map(|fault| (deadline, fault)))
        })
        .find_map(|failure| failure)
    };
}

#[test]
fn an_idle_circuit_has_no_deadline_even_with_a_stream_on_it() {
    let mut network = Network::built(&[Stock, Ours, Ours], Suite::Hybrid);
    network.connect();
    let much_later = network.now + Duration::from_hours(1000);
    assert_eq!(network.client.next_deadline(), None);
    assert_eq!(network.client.handle_timeout(much_later), Ok(()));
    for relay in network.relays.iter_mut().filter_map(|relay| relay.circuit.as_mut()) {
        assert_eq!((relay.next_deadline(), relay.handle_timeout(much_later)), (None, Ok(())));
    }
}

#[test]
fn client_and_relay_both_give_up_on_a_next_hop_that_never_answers() {
    let mut network = Network::new(&[Ours, Ours]);
    network.request(Suite::Pq512, Carriage::Telescoping);
    network.now += Duration::from_secs(7);
    network.settle_with(|cell| cell.bytes.retain(|_| cell.link == 0)).unwrap();
    let overdue_after = |time| Some((network.now + time, Fault::Overdue(Owed::Handshake)));

    assert_eq!(give_up!(network.client), overdue_after(PATIENCE), "each hop has the whole time");
    network.client.close();
    assert_eq!(network.client.next_deadline(), None);

    let guard = network.relays[0].circuit.as_mut().unwrap();
    assert_eq!(give_up!(guard), overdue_after(Duration::from_secs(90)));
    guard.close();
    assert_eq!(guard.next_deadline(), None);
}

#[test]
fn a_trickle_of_fragments_does_not_put_the_deadline_off() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    network.client.end.onion.send(RelayCommand::EXTEND_WIDE, 0, &[0, 9, 0]);
    network.settle().unwrap();
    let deadline = network.now + Duration::from_secs(90);
    network.now += Duration::from_secs(80);
    network.client.end.onion.send(RelayCommand::FRAGMENT, 0, &[0]);
    network.settle().unwrap();
    assert_eq!(give_up!(network.exit()), Some((deadline, Fault::Overdue(Owed::Fragment))));
}

#[test]
fn a_new_stream_must_be_answered_for_as_long_as_it_is_wanted() {
    for purpose in [destination(), Purpose::Resolve("example.org".into())] {
        let mut network = Network::built(&OURS, Suite::Pq512);
        let abandoned = network.client.open(&purpose, network.now).unwrap();
        network.now += STALL / 2;
        network.client.open(&purpose, network.now).unwrap();
        network.client.end.stream(abandoned).release(EndReason::DONE);
        let overdue = Fault::Overdue(Owed::StreamAnswer);
        assert_eq!(give_up!(network.client), Some((network.now + STALL, overdue)));
        network.client.close();
        assert_eq!(network.client.next_deadline(), None);
    }
}

#[test]
fn a_sendme_is_owed_to_either_end_but_only_for_a_whole_increment() {
    for (kind, increment) in [(Ours, 31), (Old, 100)] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let ((ours, theirs), now) = (network.connect(), network.now);
        for _ in 0..increment {
            assert_eq!(network.client.next_deadline().or(network.exit().next_deadline()), None);
            write(&mut network.client.end, ours, b"x", now);
            write(&mut network.exit().end, theirs, b"x", now);
        }
        let overdue = Some((now + STALL, Fault::Overdue(Owed::Sendme)));
        assert_eq!(give_up!(network.client), overdue);
        assert_eq!(give_up!(network.exit()), overdue);
        network.exit().close();
        assert_eq!(network.exit().next_deadline(), None);
    }
}

#[test]
fn a_slow_path_is_not_cut_while_anything_arrives() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let ((_, theirs), now) = (network.connect(), network.now);
    write(&mut network.exit().end, theirs, &[0; 200_000], now);
    network.collect();
    let mut queued = std::mem::take(&mut network.wire);
    while let Some(cell) = queued.pop_front() {
        let now = network.now + Duration::from_secs(3);
        assert!(network.exit().next_deadline().is_none_or(|deadline| deadline > now));
        network.now = now;
        network.deliver(&cell).unwrap();
        network.settle().unwrap();
    }
    assert!(network.now - now > 5 * STALL);
    assert_eq!(network.exit().next_deadline(), None);
}

#[test]
fn a_paused_reader_leaves_nothing_owed() {
    for kind in [Ours, Old] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let ((_, theirs), now) = (network.connect(), network.now);
        while write(&mut network.exit().end, theirs, &[0; 100_000], now) > 0 {
            network.settle().unwrap();
        }
        assert_eq!(network.client.next_deadline().or(network.exit().next_deadline()), None);
    }
}
