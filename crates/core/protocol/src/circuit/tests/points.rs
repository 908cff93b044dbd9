//! A relay's circuit as an introduction point or a rendezvous point.

use pqntor_cell::{Command, RelayCommand};

use super::Kind::{Old, Ours, Stock};
use super::*;

const REQUESTS: [RelayCommand; 4] = [
    RelayCommand::ESTABLISH_INTRO,
    RelayCommand::INTRODUCE1,
    RelayCommand::ESTABLISH_RENDEZVOUS,
    RelayCommand::RENDEZVOUS1,
];

fn ask(network: &mut Network, hop: usize, command: RelayCommand) -> Result<(), Refusal> {
    network.client.send_to(hop, command, b"body", None).unwrap();
    network.settle()
}

fn is_refused(outcome: Result<(), Refusal>, expected: Misbehaviour) -> bool {
    matches!(outcome, Err(Refusal::Fault(Fault::Misbehaved(found))) if found == expected)
}

#[test]
fn a_request_comes_with_the_binding_that_the_client_has_under_every_cipher() {
    let mut bindings = Vec::new();
    for (kinds, suite) in [
        ([Ours, Old], Suite::Ntor),
        ([Ours, Stock], Suite::Ntor),
        ([Ours, Ours], Suite::Hybrid),
        ([Stock, Ours], Suite::Hybrid),
    ] {
        let mut network = Network::built(&kinds, suite);
        ask(&mut network, 1, RelayCommand::ESTABLISH_INTRO).unwrap();
        let OnionRequest { data, binding, .. } = network.onion_requests.pop().unwrap();
        assert_eq!((&data[..], Some(binding)), (&b"body"[..], network.client.end.binding()));
        assert!(!bindings.contains(&binding));
        bindings.push(binding);
    }
}

#[test]
fn a_circuit_makes_one_request_and_only_of_its_last_hop() {
    for command in REQUESTS {
        let mut network = Network::built(&[Ours; 2], Suite::Ntor);
        assert!(is_refused(ask(&mut network, 0, command), Misbehaviour::OnionRequestOutOfPlace));
        ask(&mut network, 1, command).unwrap();
        let second = ask(&mut network, 1, RelayCommand::INTRODUCE1);
        assert!(is_refused(second, Misbehaviour::OnionRequestOutOfPlace));
        assert_eq!(network.onion_requests.len(), 1);
    }
}

#[test]
fn only_a_visitor_who_has_introduced_itself_may_extend_further() {
    let may_extend = REQUESTS.map(|command| {
        let mut network = Network::built(&[Ours], Suite::Ntor);
        ask(&mut network, 0, command).unwrap();
        network.relays.push(Member::new(2, Ours));
        let hop = &network.plan(Suite::Ntor, Carriage::Telescoping)[1];
        let request = Request::single(hop, &network.parameters, &mut network.rng).unwrap();
        network.client.extend(request, network.now).unwrap();
        network.settle().is_ok()
    });
    assert_eq!(may_extend, [false, true, false, false]);
}

#[test]
fn a_visitor_may_wait_for_ten_minutes_and_once_joined_may_stay() {
    let [mut left, mut met, mut service] = [(); 3].map(|()| Network::built(&[Ours], Suite::Ntor));
    ask(&mut left, 0, RelayCommand::ESTABLISH_RENDEZVOUS).unwrap();
    let end = left.now + Duration::from_mins(10);
    assert_eq!(left.exit().next_deadline(), Some(end));
    assert_eq!(left.exit().handle_timeout(end - Duration::from_secs(1)), Ok(()));
    assert_eq!(left.exit().handle_timeout(end), Err(Fault::Overdue(Owed::Service)));

    ask(&mut met, 0, RelayCommand::ESTABLISH_RENDEZVOUS).unwrap();
    met.exit().join(service.exit()).unwrap();
    assert_eq!(met.exit().next_deadline(), None);
}

/// A stock service does both: it sends at once, and it spends its RELAY_EARLY cells on the visitor.
#[test]
fn an_early_cell_right_behind_a_rendezvous1_reaches_the_visitor_as_a_plain_one() {
    let [mut visitor, mut service] = [(); 2].map(|()| Network::built(&[Ours], Suite::Hybrid));
    let seed = pqntor_handshake::fast::server_reply(&[0; 20], &mut visitor.rng).unwrap().1;
    ask(&mut service, 0, RelayCommand::RENDEZVOUS1).unwrap();
    service.client.end.onion.add_layer(pqntor_cell::Party::Relay, Cipher::Tor1, &seed);
    visitor.client.end.onion.add_layer(pqntor_cell::Party::Client, Cipher::Tor1, &seed);
    // Our own client puts only this message in a RELAY_EARLY.
    service.client.end.onion.send(RelayCommand::EXTEND2, 0, b"first");
    let (sent, now) = (service.client.take_output(), service.now);
    let cell = Cell::parse(&sent).unwrap().0;
    assert_eq!(cell.command, Command::RELAY_EARLY);
    service.exit().receive(Side::Inward, cell, now).unwrap();

    visitor.exit().join(service.exit()).unwrap();
    let passed = visitor.exit().take_output(Side::Inward);
    let cell = Cell::parse(&passed).unwrap().0;
    let peeled = visitor.client.end.onion.peel(cell.command, &mut relay_body(cell).unwrap());
    assert_eq!((cell.command, peeled.map(|(hop, _)| hop)), (Command::RELAY, Some(1)));
}
