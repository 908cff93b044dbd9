use aes::{Aes128, Aes128Enc};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};
use serde_json::Value;

use super::cgo::{AtClient, AtRelay, Cgo, State, Uiv};
use super::{Cipher, Layer, Party};
use crate::{BODY_LEN, Body, Command};

const CIPHERS: [Cipher; 3] = [Cipher::Tor1, Cipher::Cgo128, Cipher::Cgo256];

struct Path {
    client: Vec<Box<dyn Layer>>,
    relays: Vec<Box<dyn Layer>>,
}

impl Path {
    fn new(ciphers: [Cipher; 3], rng: &mut StdRng) -> Self {
        let ends = ciphers.map(|cipher| {
            let keys = rng.random();
            (cipher.layer(Party::Client, &keys), cipher.layer(Party::Relay, &keys))
        });
        let (client, relays) = ends.into_iter().unzip();
        Self { client, relays }
    }

    /// The hop that recognises a message for `hop`, if `tamper` has its way before each relay.
    fn forward(
        &mut self,
        hop: usize,
        body: &mut Body,
        tamper: impl Fn(usize, &mut Body),
    ) -> Option<usize> {
        let sent = self.client[hop].seal(Command::RELAY, body);
        self.client[..hop].iter_mut().rev().for_each(|layer| layer.wrap(Command::RELAY, body));
        self.relays.iter_mut().enumerate().position(|(index, relay)| {
            tamper(index, body);
            let tag = relay.peel(Command::RELAY, body);
            tag.inspect(|tag| assert!(tag.matches(sent.as_bytes()))).is_some()
        })
    }

    fn backward(&mut self, hop: usize, body: &mut Body) -> Option<usize> {
        let sent = self.relays[hop].seal(Command::RELAY, body);
        self.relays[..hop].iter_mut().rev().for_each(|layer| layer.wrap(Command::RELAY, body));
        self.client.iter_mut().position(|layer| {
            let tag = layer.peel(Command::RELAY, body);
            tag.inspect(|tag| assert!(tag.matches(sent.as_bytes()))).is_some()
        })
    }
}

fn message(rng: &mut StdRng) -> Body {
    let mut body = [0; BODY_LEN];
    rng.fill_bytes(&mut body[16..]);
    body
}

#[test]
fn any_mix_of_ciphers_carries_messages_to_and_from_each_hop() {
    let rng = &mut StdRng::seed_from_u64(1);
    for mix in 0..27 {
        let mut path = Path::new([mix % 3, mix / 3 % 3, mix / 9].map(|i| CIPHERS[i]), rng);
        for _ in 0..30 {
            let (hop, sent) = (rng.random_range(0..3), message(rng));
            let mut body = sent;
            let recognised = match rng.random() {
                true => path.forward(hop, &mut body, |_, _| {}),
                false => path.backward(hop, &mut body),
            };
            assert_eq!((recognised, &body[16..]), (Some(hop), &sent[16..]));
        }
    }
}

#[test]
fn a_flipped_bit_is_recognised_by_no_hop() {
    let rng = &mut StdRng::seed_from_u64(2);
    for cipher in CIPHERS {
        for byte in 0..BODY_LEN {
            let flip = |hop, body: &mut Body| body[byte] ^= u8::from(hop == byte % 3) << (byte % 8);
            assert_eq!(Path::new([cipher; 3], rng).forward(2, &mut message(rng), flip), None);
        }
    }
}

#[test]
fn a_tag_can_be_undone_under_tor1_but_destroys_a_cgo_stream() {
    let rng = &mut StdRng::seed_from_u64(3);
    let tag_and_untag = |hop, body: &mut Body| body[100] ^= u8::from(hop > 0);
    for (cipher, outcome) in [(Cipher::Tor1, Some(2)), (Cipher::Cgo256, None)] {
        let mut path = Path::new([cipher; 3], rng);
        assert_eq!(path.forward(2, &mut message(rng), tag_and_untag), outcome);
        assert_eq!(path.forward(2, &mut message(rng), |_, _| {}), outcome);
    }
}

#[test]
fn cgo_authenticates_the_cell_command() {
    let rng = &mut StdRng::seed_from_u64(4);
    let (mut path, mut body) = (Path::new([Cipher::Cgo256; 3], rng), message(rng));
    path.client[0].seal(Command::RELAY, &mut body);
    assert!(path.relays[0].peel(Command::RELAY_EARLY, &mut body).is_none());
}

fn bytes(value: &Value) -> Vec<u8> {
    match value {
        Value::Array(parts) => parts.iter().flat_map(bytes).collect(),
        _ => hex::decode(value.as_str().unwrap()).unwrap(),
    }
}

fn body(left: &Value, right: &Value) -> Body {
    [bytes(left), bytes(right)].concat().try_into().unwrap()
}

fn state<T: super::cgo::Aes>(value: &Value) -> State<T, Aes128Enc> {
    let all = bytes(value);
    let mut state = State::new(&all);
    state.chain = all
        .get(80..)
        .filter(|rest| !rest.is_empty())
        .map_or([0; 16], |rest| rest.try_into().unwrap());
    state
}

/// Keys can't be read back, so states are compared by what they do to a cell.
fn assert_state<T: super::cgo::Aes>(actual: &mut State<T, Aes128Enc>, expected: &Value) {
    let behaviour = |state: &mut State<T, Aes128Enc>| {
        let mut body = [7; BODY_LEN];
        state.uiv.encrypt(&[1; 16], 2, &mut body);
        (body, state.nonce, state.chain)
    };
    assert_eq!(behaviour(actual), behaviour(&mut state(expected)));
}

#[test]
#[ignore = "reads the Tor Project's vectors from outside the repository"]
#[expect(clippy::disallowed_methods, reason = "the vectors are in a file")]
fn outside_data_published_cgo_vectors() {
    let shared = std::env::var("PQNTOR_SHARED").unwrap_or("../../../../shared".into());
    let text = std::fs::read_to_string(shared + "/data/tor-vectors/cgo.json");
    let vectors: Value = serde_json::from_str(&text.unwrap()).unwrap();
    let cases = |name: &str| {
        let cases = vectors[name]["cases"].as_array().unwrap();
        assert!(!cases.is_empty());
        cases
    };
    let command = |value| Command(bytes(value)[0]);
    let blank = Value::from("00".repeat(16));

    for case in cases("uiv") {
        let mut uiv = Uiv::<Aes128, Aes128Enc>::new(&bytes(&case[1]));
        let (tweak, mut cell) = (bytes(&case[2]), body(&case[3], &case[4]));
        let run = if case[0] == true { Uiv::encrypt } else { Uiv::decrypt };
        run(&mut uiv, tweak.first_chunk().unwrap(), tweak[16], &mut cell);
        assert_eq!(cell[..], bytes(&case[5]));
    }
    for case in cases("uiv_update") {
        let mut state = state::<Aes128>(&Value::from(&case.as_array().unwrap()[..2]));
        state.update();
        assert_state(&mut state, &case[2]);
    }
    for case in cases("cgo_relay") {
        let mut relay = AtRelay(Cgo { forward: state(&case[1]), backward: state(&case[1]) });
        let mut cell = body(&case[3], &case[4]);
        if case[0] == true {
            relay.wrap(command(&case[2]), &mut cell);
            assert_state(&mut relay.0.backward, &case[5][0]);
        } else {
            relay.peel(command(&case[2]), &mut cell);
            assert_state(&mut relay.0.forward, &case[5][0]);
        }
        assert_eq!(cell[..], bytes(&case[5][1]));
    }
    for case in cases("cgo_relay_originate") {
        let mut relay = AtRelay(Cgo { forward: state(&case[0]), backward: state(&case[0]) });
        let mut cell = body(&blank, &case[2]);
        relay.seal(command(&case[1]), &mut cell);
        assert_state(&mut relay.0.backward, &case[3][0]);
        assert_eq!(cell[..], bytes(&case[3][1]));
    }
    for case in cases("cgo_client_originate") {
        let end =
            |hop: usize| Cgo { forward: state(&case[0][hop]), backward: state(&case[0][hop]) };
        let mut layers = [0, 1, 2].map(|hop| AtClient::<Aes128, _>(end(hop)));
        let (hop, mut cell) = (case[1].as_u64().unwrap() as usize - 1, body(&blank, &case[3]));
        layers[hop].seal(command(&case[2]), &mut cell);
        layers[..hop].iter_mut().rev().for_each(|layer| layer.wrap(command(&case[2]), &mut cell));
        for (hop, layer) in layers.iter_mut().enumerate() {
            assert_state(&mut layer.0.forward, &case[4][0][hop]);
        }
        assert_eq!(cell[..], bytes(&case[4][1]));
    }
    for case in cases("et") {
        let (tweak, keys) = (bytes(&case[2]), [bytes(&case[1]), vec![0; 32]].concat());
        let mut uiv = Uiv::<Aes128, Aes128Enc>::new(&keys);
        let (plain, cipher) =
            if case[0] == true { (&case[3], &case[4]) } else { (&case[4], &case[3]) };
        let mut cell: Body = [&bytes(plain), &tweak[17..]].concat().try_into().unwrap();
        uiv.encrypt(tweak.first_chunk().unwrap(), tweak[16], &mut cell);
        assert_eq!(cell[..16], bytes(cipher));
    }
    for case in cases("prf") {
        let mut uiv = Uiv::<Aes128, Aes128Enc>::new(&[vec![0; 32], bytes(&case[0])].concat());
        let offset = if case[1] == 0 { 0 } else { 31 };
        let stream = uiv.key_stream::<32>(bytes(&case[2]).first_chunk().unwrap(), offset).concat();
        assert!(stream.starts_with(&bytes(&case[3])));
    }
}
