//! Messages to earlier hops, and two circuits that a relay has joined into one.

use pqntor_cell::{Party, RelayCommand};
use pqntor_handshake::{KeySeed, fast};

use super::Kind::{Old, Ours};
use super::*;

/// Two circuits whose last hops are one relay.
fn joined() -> [Network; 2] {
    let [mut a, mut b] = [(); 2].map(|()| Network::built(&OURS, Suite::Pq512));
    a.exit().join(b.exit()).unwrap();
    [a, b]
}

/// Delivers the cells of both circuits, and those that cross the join.
fn settle([a, b]: &mut [Network; 2]) {
    let cross = |from: &mut Network, to: &mut Network| {
        from.settle().unwrap();
        let (cells, now) = (std::mem::take(&mut from.beyond), to.now);
        for bytes in &cells {
            to.exit().receive(Side::Outward, Cell::parse(bytes).unwrap().0, now).unwrap();
        }
        !cells.is_empty()
    };
    while cross(a, b) | cross(b, a) {}
}

fn shared_seed() -> KeySeed {
    fast::server_reply(&[0; 20], &mut StdRng::seed_from_u64(3)).unwrap().1
}

#[test]
fn two_clients_carry_streams_over_a_join_and_a_virtual_hop() {
    for cipher in [Cipher::Tor1, Cipher::Cgo256] {
        let mut both = joined();
        for (network, party) in both.iter_mut().zip([Party::Client, Party::Relay]) {
            network.client.add_virtual_hop(party, cipher, &shared_seed()).unwrap();
        }
        let visiting = both[0].client.open(&destination(), both[0].now).unwrap();
        settle(&mut both);
        let Some(ClientEvent::Stream(serving, purpose)) = both[1].events.pop() else { panic!() };
        assert_eq!(purpose, destination());
        both[1].client.end.stream(serving).connected(None);

        // More than any window, so that acknowledgements must cross the join too.
        let (data, now) = (vec![7; 700_000], both[0].now);
        let (mut sent, mut got) = (0, Vec::new());
        for _ in 0..20 {
            sent += write(&mut both[1].client.end, serving, &data[sent..], now);
            settle(&mut both);
            got.extend(read(&mut both[0].client.end, visiting).0);
        }
        assert!(got == data, "{} bytes under {cipher:?}", got.len());
    }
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
fn a_virtual_hop_needs_a_finished_circuit_without_streams() {
    let add = |network: &mut Network| {
        network.client.add_virtual_hop(Party::Client, Cipher::Tor1, &shared_seed())
    };
    let mut network = Network::new(&OURS);
    assert_eq!(add(&mut network), Err(Misuse::StillBuilding.into()));
    network.request(Suite::Pq512, Carriage::Telescoping);
    network.settle().unwrap();
    network.connect();
    assert_eq!(add(&mut network), Err(Misuse::ExtendAfterStreams.into()));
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
