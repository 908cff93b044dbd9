//! Messages to earlier hops, and two circuits that a relay has joined into one.

use pqntor_cell::RelayCommand;

use super::Kind::{Old, Ours};
use super::*;

/// Two circuits whose last hops are one relay.
fn joined() -> [Network; 2] {
    let [mut a, mut b] = [(); 2].map(|()| Network::built(&OURS, Suite::Pq512));
    a.exit().join(b.exit()).unwrap();
    [a, b]
}

#[test]
fn only_circuits_that_end_at_a_relay_can_be_joined_and_only_once() {
    let ([mut a, _], mut fresh) = (joined(), Network::built(&OURS, Suite::Pq512));
    let out_of_turn = Err(Misuse::OutOfTurn.into());
    assert_eq!(a.exit().join(fresh.exit()), out_of_turn);
    assert_eq!(fresh.exit().join(a.relays[0].circuit.as_mut().unwrap()), out_of_turn);
    assert_eq!(
        fresh.exit().join(&mut RelayCircuit::new(1, Settings::default(), &mut a.rng)),
        out_of_turn
    );
}

#[test]
fn any_hop_can_be_asked_and_may_then_answer_once() {
    let (question, answer) = (RelayCommand::PADDING_NEGOTIATE, RelayCommand(42));
    for hop in 0..3 {
        let mut network = Network::built(&[Old, Ours, Ours], Suite::Ntor);
        network.record.clear();
        network.client.send_to(hop, question, b"?", Some(answer)).unwrap();
        network.settle().unwrap();
        assert_eq!(network.record.len(), hop + 1, "the question stops at its hop");

        let reply = |network: &mut Network| {
            network.relays[hop].circuit.as_mut().unwrap().end.onion.send(answer, 0, b"!");
            network.settle()
        };
        reply(&mut network).unwrap();
        let data = b"!".to_vec();
        assert_eq!(network.events, [ClientEvent::Reply { hop, command: answer, data }]);
        assert!(reply(&mut network).is_err());
    }
    let mut network = Network::built(&[Ours], Suite::Ntor);
    assert_eq!(network.client.send_to(1, question, &[], None), Err(Misuse::NoSuchHop.into()));
    let too_long = network.client.send_to(0, question, &[0; 491], None);
    assert_eq!(too_long, Err(Misuse::MessageTooLong.into()));
}
