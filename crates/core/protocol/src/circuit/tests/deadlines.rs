//! What each role waits for, and for how long.

use pqntor_cell::RelayCommand;

use super::Kind::{Ours, Stock};
use super::*;

const MOMENT: Duration = Duration::from_millis(1);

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
    let overdue = Err(Fault::Overdue(Owed::Handshake));

    let deadline = network.client.next_deadline().unwrap();
    assert_eq!(deadline, network.now + PATIENCE, "each hop has the whole time");
    assert_eq!(network.client.handle_timeout(deadline - MOMENT), Ok(()));
    assert_eq!(network.client.handle_timeout(deadline), overdue);
    network.client.close();
    assert_eq!(network.client.next_deadline(), None);

    let guard = network.relays[0].circuit.as_mut().unwrap();
    let deadline = guard.next_deadline().unwrap();
    assert_eq!(deadline, network.now + Duration::from_secs(90));
    assert_eq!(guard.handle_timeout(deadline - MOMENT), Ok(()));
    assert_eq!(guard.handle_timeout(deadline), overdue);
    guard.close();
    assert_eq!(guard.next_deadline(), None);
}

#[test]
fn a_trickle_of_fragments_does_not_put_the_deadline_off() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    network.client.end.onion.send(RelayCommand::EXTEND_WIDE, 0, &[0, 9, 0]);
    network.settle().unwrap();
    let deadline = network.exit().next_deadline().unwrap();
    network.now = deadline - MOMENT;
    network.client.end.onion.send(RelayCommand::FRAGMENT, 0, &[0]);
    network.settle().unwrap();
    assert_eq!(network.exit().handle_timeout(deadline), Err(Fault::Overdue(Owed::Fragment)));
}
