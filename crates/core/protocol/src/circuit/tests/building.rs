use pqntor_cell::create::Create;
use pqntor_cell::{Command, Extensions, Format, Message, Party, RelayCommand};
use pqntor_handshake::upgrade::Offer;
use pqntor_handshake::{MlKem, server_reply};
use rand::RngExt;

use super::Kind::{Old, Ours, Stock};
use super::*;
use crate::features::NegotiatedFeatures;

fn assert_carries_data(network: &mut Network) {
    let ((ours, theirs), now) = (network.connect(), network.now);
    write(&mut network.client.end, ours, b"ping", now);
    write(&mut network.exit().end, theirs, b"pong", now);
    network.settle().unwrap();
    assert_eq!(read(&mut network.exit().end, theirs).0, b"ping");
    assert_eq!(read(&mut network.client.end, ours).0, b"pong");
}

#[test]
fn every_suite_telescopes_in_three_round_trips() {
    for suite in Suite::ALL.iter().copied() {
        let mut network = Network::built(&OURS, suite);
        let cipher = if suite == Suite::Ntor { Cipher::Cgo128 } else { Cipher::Cgo256 };
        assert_eq!((&network.ciphers[..], network.round_trips()), (&[cipher; 3][..], 3));
        assert_carries_data(&mut network);
    }
}

#[test]
fn one_pass_takes_one_round_trip_and_is_answered_once() {
    for suite in [Suite::Hybrid, Suite::Pq512, Suite::Pq768, Suite::Pq1024] {
        let mut network = Network::new(&OURS);
        network.request(suite, Carriage::OnePass);
        network.settle().unwrap();
        assert_eq!((network.ciphers.len(), network.round_trips()), (3, 1));
        for (relay, onion) in network.relays.iter().zip(&network.record) {
            let replayed = relay.answer(Cell::parse(&onion.bytes).unwrap().0, true);
            assert_eq!(replayed.err(), Some(Refusal::Replay));
        }
        assert_carries_data(&mut network);
    }
}

#[test]
fn a_one_pass_onion_is_as_long_whatever_addresses_its_relays_have() {
    let length = |has_ipv6| {
        let mut network = Network::new(&OURS);
        if has_ipv6 {
            let exit = Arc::make_mut(&mut network.relays[2].listing);
            exit.addresses.push("[2001:db8::1]:9001".parse().unwrap());
        }
        network.request(Suite::Pq512, Carriage::OnePass);
        network.settle().unwrap();
        network.record[0].bytes.len()
    };
    assert_eq!(length(true), length(false));
}

#[test]
fn a_one_pass_exit_cannot_mark_the_reply_by_its_length() {
    let mut network = Network::new(&OURS);
    network.request(Suite::Pq512, Carriage::OnePass);
    let onion = loop {
        network.collect();
        match network.wire.pop_front().unwrap() {
            transit if transit.link == 2 => break transit.bytes,
            transit => network.deliver(&transit).unwrap(),
        }
    };
    let exit = &mut network.relays[2];
    let mut answer = exit.answer(Cell::parse(&onion).unwrap().0, false).unwrap();
    let answer::Step::OnePass { sealer, .. } = &mut answer.step else { panic!() };
    sealer.message.push(0);
    exit.circuit
        .insert(RelayCircuit::new(1, Settings::default(), &mut network.rng))
        .accept(answer, network.now)
        .unwrap();
    let fault = Fault::from(Misbehaviour::UnaskedOnePassReply);
    assert_eq!(network.settle(), Err(fault.into()));
}

#[test]
fn every_mix_with_stock_relays_gives_ours_post_quantum_keys() {
    for mix in 0..27 {
        let kinds = [mix % 3, mix / 3 % 3, mix / 9].map(|index| [Ours, Stock, Old][index]);
        let mut network = Network::new(&kinds);
        network.request(Suite::Pq512, Carriage::Telescoping);
        network.settle().unwrap();
        let cipher = |kind| match kind {
            Ours => Cipher::Cgo256,
            Stock => Cipher::Cgo128,
            Old => Cipher::Tor1,
        };
        assert_eq!(network.ciphers, kinds.map(cipher));
        let is_wide = |cell: &&Transit| Command(cell.bytes[4]).is_variable_length();
        for Transit { link, .. } in network.record.iter().filter(is_wide) {
            assert!(kinds[*link] == Ours && (*link == 0 || kinds[link - 1] == Ours));
        }
        assert_carries_data(&mut network);
    }
}

#[test]
fn the_next_request_leaves_right_behind_the_answer_to_an_upgrade() {
    let mut network = Network::built(&[Stock, Ours, Stock], Suite::Hybrid);
    let first_link: Vec<_> = network.record.iter().filter(|cell| cell.link == 0).collect();
    let flights = first_link.chunk_by(|a, b| a.is_outward == b.is_outward);
    assert_eq!(flights.filter(|flight| flight[0].is_outward).count(), 3);
    assert_carries_data(&mut network);
}

#[test]
fn a_relay_outside_a_test_network_refuses_the_unauthenticated_suite() {
    let network = Network::built(&[Ours], Suite::Unauth512);
    let (create, _) = Cell::parse(&network.record[0].bytes).unwrap();
    assert_eq!(network.relays[0].answer(create, false).err(), Some(Refusal::Unsupported));
}

#[test]
fn a_relay_without_the_onion_keys_joins_only_an_unauthenticated_circuit() {
    for suite in Suite::ALL.iter().copied() {
        let mut network = Network::new(&OURS);
        network.relays[2].keys = OnionSecretKeys::from_seed(&[99; 32]);
        network.request(suite, Carriage::Telescoping);
        assert_eq!(network.settle().is_ok(), suite == Suite::Unauth512);
    }
}

#[test]
fn a_flipped_bit_in_any_cell_of_a_build_stops_it() {
    let rng = &mut StdRng::seed_from_u64(1);
    for (kinds, build) in [
        (OURS, Carriage::Telescoping),
        (OURS, Carriage::OnePass),
        ([Stock, Ours, Ours], Carriage::Telescoping),
    ] {
        let start = || {
            let mut network = Network::new(&kinds);
            network.request(Suite::Pq512, build);
            network
        };
        let mut honest = start();
        honest.settle().unwrap();
        for victim in 0..honest.record.len() {
            let mut count = 0..;
            let outcome = start().settle_with(|cell| {
                // The end of a CREATE2 or CREATED2 is padding.
                let is_padded =
                    matches!(Command(cell.bytes[4]), Command::CREATE2 | Command::CREATED2);
                let byte = rng.random_range(9..if is_padded { 70 } else { cell.bytes.len() });
                cell.bytes[byte] ^=
                    u8::from(count.next() == Some(victim)) << rng.random_range(0..8);
            });
            assert!(outcome.is_err(), "cell {victim} of a {build} build");
        }
    }
}

/// The eavesdropper has all of the hop's ntor-v3 secrets and its onion keys, and the cells that reached it.
#[test]
fn what_follows_an_upgrade_is_closed_to_a_quantum_computer() {
    for kinds in [&[Stock, Ours, Stock][..], &[Stock, Ours]] {
        let mut network = Network::built(kinds, Suite::Hybrid);
        network.connect();
        let relay = &network.relays[1];
        let arrived = network.record.iter().filter(|cell| cell.link == 1 && cell.is_outward);
        let mut cells = arrived.map(|cell| Cell::parse(&cell.bytes).unwrap().0);
        let request = Create::parse(cells.next().unwrap().body).unwrap().request;
        let grant = |asked: &[u8]| {
            Some(
                NegotiatedFeatures::grant(
                    &Extensions::parse(asked).unwrap(),
                    &Parameters::default(),
                )
                .encode(),
            )
        };
        let (id, rng) = (relay.listing.ed25519_id.as_bytes(), &mut relay.rng());
        let (_, classical) =
            server_reply(Suite::Ntor, id, [&relay.keys], &request, rng, grant).unwrap();
        let layer = |cipher: Cipher, seed: &pqntor_handshake::KeySeed| {
            let mut keys = [0; Cipher::MAX_KEY_LEN];
            seed.fill(&mut keys);
            cipher.layer(Party::Relay, &keys)
        };
        let open = |layer: &mut Box<dyn pqntor_cell::Layer>, cell: Cell| {
            let mut body = cell.body.try_into().unwrap();
            layer.peel(cell.command, &mut body)?;
            Message::parse(Format::V1, &body)
                .map(|message| (message.command, message.data.to_vec()))
                .ok()
        };

        let (mut old, mut answer) = (layer(Cipher::Cgo128, &classical), Vec::new());
        let next =
            cells.find(|cell| open(&mut old, *cell).map(|(_, data)| answer.extend(data)).is_none());
        let (next, answer) = (next.expect("the classical keys open everything"), &answer[2..]);
        assert!(open(&mut layer(Cipher::Cgo256, &classical), next).is_none());
        let guess = Offer::new(MlKem::K768, &mut StdRng::seed_from_u64(0)).unwrap();
        assert!(guess.confirm(&classical, [&relay.keys], answer).is_err());

        // The one thing that it lacks is the ephemeral ML-KEM secret.
        let offer = Offer::new(MlKem::K768, rng).unwrap();
        let (_, seed) = offer.confirm(&classical, [&relay.keys], answer).unwrap();
        let (command, _) = open(&mut layer(Cipher::Cgo256, &seed), next).unwrap();
        assert_eq!(
            command,
            if kinds.len() == 3 { RelayCommand::EXTEND2 } else { RelayCommand::BEGIN }
        );
    }
}

/// The forger has broken X25519, so it can answer ntor-v3 in the relay's place.
#[test]
fn a_stripped_upgrade_closes_the_circuit() {
    for acknowledges in [false, true] {
        let mut network = Network::new(&[Stock, Ours]);
        network.request(Suite::Hybrid, Carriage::Telescoping);
        let (keys, id) = (network.relays[1].keys.clone(), network.relays[1].listing.ed25519_id);
        let (mut forged, mut seed) = (Vec::new(), None);
        let outcome =
            network.settle_with(|cell| match (cell.link, Cell::parse(&cell.bytes).unwrap().0) {
                (1, Cell { command: Command::CREATE2, body, .. }) => {
                    let grant = |asked: &[u8]| {
                        let granted = NegotiatedFeatures::grant(
                            &Extensions::parse(asked).unwrap(),
                            &Parameters::default(),
                        );
                        Some(
                            Extensions {
                                upgrade: granted.upgrade.filter(|_| acknowledges),
                                ..granted
                            }
                            .encode(),
                        )
                    };
                    let (request, rng) =
                        (Create::parse(body).unwrap().request, &mut StdRng::seed_from_u64(0));
                    let (reply, keys) =
                        server_reply(Suite::Ntor, &id.0, [&keys], &request, rng, grant).unwrap();
                    let body = &pqntor_cell::create::encode_reply(&reply);
                    Cell { circuit: 1, command: Command::CREATED2, body }.encode(&mut forged);
                    seed = Some(keys);
                }
                (1, Cell { command: Command::CREATED2, .. }) => cell.bytes = forged.clone(),
                (1, _) => {
                    // In place of the offer, a message that is sound under the classical keys.
                    let mut onion = Onion::new(1, &mut StdRng::seed_from_u64(0));
                    onion.add_layer(Party::Relay, Cipher::Cgo128, seed.as_ref().unwrap());
                    onion.send(RelayCommand::UPGRADE_DONE, 0, &[0; 32]);
                    cell.bytes = onion.take_output();
                }
                _ => {}
            });
        let cause = if acknowledges {
            Misbehaviour::UnexpectedMessage
        } else {
            Misbehaviour::UpgradeNotAcknowledged
        };
        assert_eq!(outcome, Err(cause.into()));
        assert_eq!(network.ciphers.len(), 1);
    }
}

#[test]
fn a_circuit_has_at_most_eight_extends() {
    let mut network = Network::built(&[Ours, Ours], Suite::Ntor);
    let guard = network.relays[0].circuit.as_mut().unwrap();
    let early = Cell { circuit: 1, command: Command::RELAY_EARLY, body: &[0; 509] };
    let passed = (0..9).take_while(|_| guard.receive(Side::Inward, early, network.now).is_ok());
    assert_eq!(passed.count(), 7);
    assert!(guard.receive(Side::Outward, early, network.now).is_err());
}

#[test]
fn fragments_are_bounded_and_contiguous() {
    let too_long = [0xff, 0xff, 0];
    let cases: [&[(RelayCommand, &[u8])]; 4] = [
        &[(RelayCommand::EXTEND_WIDE, &too_long)],
        &[(RelayCommand::FRAGMENT, &[0])],
        &[(RelayCommand::EXTEND_WIDE, &[0, 9, 0]), (RelayCommand::DROP, &[])],
        &[(RelayCommand::EXTEND_WIDE, &[0, 2, 0]), (RelayCommand::FRAGMENT, &[0, 0])],
    ];
    for messages in cases {
        let mut network = Network::built(&[Ours], Suite::Ntor);
        let (last, before) = messages.split_last().unwrap();
        for (command, data) in before {
            network.client.end.onion.send(*command, 0, data);
            network.settle().unwrap();
            assert!(network.exit().next_deadline().is_some());
        }
        network.client.end.onion.send(last.0, 0, last.1);
        assert!(network.settle().is_err());
    }
}

/// Whatever a peer with the keys sends, the other end gives a fault at worst.
#[test]
fn no_sequence_of_messages_panics_either_end() {
    let rng = &mut StdRng::seed_from_u64(2);
    let commands: Vec<u8> = (1..=15).chain(41..=44).chain(200..=206).collect();
    let mut survived = 0;
    for round in 0..400 {
        let mut network = Network::built(&[[Ours, Old][round % 2]], Suite::Ntor);
        let (ours, theirs) = network.connect();
        for _ in 0..20 {
            let sender =
                if rng.random() { &mut network.client.end } else { &mut network.exit().end };
            let data: Vec<u8> =
                (0..rng.random_range(0..40)).map(|_| rng.random_range(0..4)).collect();
            let command = RelayCommand(commands[rng.random_range(0..commands.len())]);
            sender.onion.send(command, rng.random_range(0..3), &data);
            if network.settle().is_err() {
                break;
            }
            survived += 1;
        }
        network.client.close();
        assert!(read(&mut network.client.end, ours).1.is_some());
        network.client.end.stream(ours).release(pqntor_cell::stream::EndReason::DONE);
        network.exit().close();
        network.exit().end.discard();
        assert!(read(&mut network.exit().end, theirs).1.is_some());
        assert_eq!(network.client.end.buffered() + network.exit().end.buffered(), 0);
    }
    assert!(survived > 100);
}
