//! A relay's circuit, under any messages from a client that holds the keys.

#![no_main]

use std::time::Instant;

use pqntor_cell::{BODY_LEN, Cell, Cipher, Command, Format, Message, Party, Reader, RelayCommand};
use pqntor_handshake::fast;
use pqntor_identity::{Ed25519Id, RsaId};
use pqntor_protocol::circuit::{Answerer, RelayCircuit, RelayEvent, Side};
use pqntor_protocol::{Parameters, Settings};
use rand::SeedableRng;
use rand::rngs::StdRng;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let rng = &mut StdRng::seed_from_u64(0);
    let answerer = Answerer {
        rsa_id: RsaId([1; 20]),
        ed25519_id: Ed25519Id([1; 32]),
        onion_keys: &[],
        allow_unauthenticated: false,
        parameters: Parameters::default(),
        admit: &|_| false,
    };
    let ((state, request), mut relay) =
        (fast::client_create(rng), RelayCircuit::new(1, Settings::default(), rng));
    relay
        .accept(answerer.answer(Command::CREATE_FAST, &request, rng).unwrap(), Instant::now())
        .unwrap();
    let (created, mut keys) = (relay.take_output(Side::Inward), [0; Cipher::MAX_KEY_LEN]);
    fast::client_finish(state, Cell::parse(&created).unwrap().0.body).unwrap().fill(&mut keys);
    let mut layer = Cipher::Tor1.layer(Party::Client, &keys);

    let mut script = Reader::new("script", data);
    while let (Ok([early, command, stream]), Ok(data)) = (script.array(), script.bytes8()) {
        let carrier = if early % 2 == 1 { Command::RELAY_EARLY } else { Command::RELAY };
        let mut body = [0; BODY_LEN];
        Message { command: RelayCommand(command), stream: stream.into(), data }.encode(
            Format::V0,
            &mut body,
            rng,
        );
        layer.seal(carrier, &mut body);
        let cell = Cell { circuit: 1, command: carrier, body: &body };
        if relay.receive(Side::Inward, cell, Instant::now()).is_err() {
            break;
        }
        if matches!(relay.next_event(), Some(RelayEvent::Extend(_))) {
            relay.attach(2).unwrap();
        }
    }
    relay.close();
    relay.endpoint().discard();
    assert_eq!(relay.endpoint().buffered(), 0);
});
