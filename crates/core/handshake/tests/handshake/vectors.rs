//! The published vectors, each reproduced by the crate and by the reference.
//!
//! The crate's half for telescoping is a unit test, since only its core is seeded throughout.

use hex::FromHex;
use pqntor_handshake::one_pass::{Hop, Received};
use pqntor_handshake::*;
use serde_json::Value;
use sha3::{Digest, Sha3_256};

use crate::reference::{self, Relay, dh, expand, fields};
use crate::tape::Tape;
use crate::{material, rng};

struct Vector(Value);

impl Vector {
    fn all(kind: &str) -> Vec<Self> {
        let file: Value = serde_json::from_str(include_str!("../vectors.json")).unwrap();
        Self(file).list(kind)
    }

    fn list(&self, name: &str) -> Vec<Self> {
        self.0[name].as_array().unwrap().iter().cloned().map(Self).collect()
    }

    fn get(&self, name: &str) -> Vec<u8> {
        hex::decode(self.0[name].as_str().unwrap()).unwrap()
    }

    fn word(&self, name: &str) -> [u8; 32] {
        FromHex::from_hex(self.0[name].as_str().unwrap()).unwrap()
    }

    fn suite(&self) -> Suite {
        self.0["suite"].as_str().unwrap().parse().unwrap()
    }

    fn relay(&self) -> ([u8; 32], OnionSecretKeys, Relay) {
        let (id, seed) = (self.word("id"), self.word("onion_seed"));
        (id, OnionSecretKeys::from_seed(&seed), Relay::new(id, &seed))
    }

    #[track_caller]
    fn check(&self, name: &str, values: &[&[u8]]) {
        for value in values {
            assert_eq!(self.0[name], hex::encode(value), "{name}");
        }
    }
}

#[test]
fn onion_keys() {
    for v in Vector::all("onion_keys") {
        let (_, keys, reference) = v.relay();
        v.check("x25519", &[keys.public().ntor(), &reference.x25519()]);
        for size in MlKem::ALL {
            let (ours, theirs) = (keys.public().ml_kem(size), reference.ml_kem(size).public());
            v.check(&format!("ml_kem_{}", size.size()), &[ours.unwrap(), &theirs]);
        }
    }
}

#[test]
fn telescoping() {
    let vectors = Vector::all("telescoping");
    assert!(vectors.iter().map(Vector::suite).eq(Suite::ALL.iter().copied().filter(|s| s.is_pq())));
    for v in vectors {
        let (suite, (id, keys, reference)) = (v.suite(), v.relay());
        let [cm, sm, client, relay] =
            ["cm", "sm", "client_random", "relay_random"].map(|n| v.get(n));
        let first = reference.request(suite, 0, &cm, &client);
        let second = first.reply(&sm, &relay);
        v.check("h1", &[&first.h1]);
        v.check("k1", &[&first.k1]);
        v.check("request", &[&first.message]);
        v.check("h2", &[&second.h2]);
        v.check("k2", &[&second.k2]);
        v.check("reply", &[&second.message]);
        v.check("key_material", &[&expand(&second.k2, b"circuit", 256)]);

        // The crate's relay, with randomness of its own, answers the reference's client.
        let answer = |message: &[u8]| (message == cm).then(|| sm.clone());
        let (reply, seed) =
            server_reply(suite, &id, [&keys], &first.message, &mut rng(1), answer).unwrap();
        let (k2, expected) = first.expect(&reply, &sm, &client);
        assert_eq!((reply, material(&seed).to_vec()), (expected, expand(&k2, b"circuit", 256)));
    }
}

#[test]
fn one_pass() {
    for v in Vector::all("one_pass") {
        let (suite, hops) = (v.suite(), v.list("hops"));
        let inputs: Vec<_> =
            hops.iter().map(|h| (h.relay(), h.get("cm"), h.get("next_hop"))).collect();
        let path = inputs.iter().map(|((id, keys, _), message, next_hop)| Hop {
            id,
            keys: keys.public(),
            message,
            next_hop,
        });
        let random: Vec<u8> = hops.iter().rev().flat_map(|hop| hop.get("client_random")).collect();
        let (state, onion) =
            one_pass::wrap(suite, &path.collect::<Vec<_>>(), &mut Tape(&random)).unwrap();

        let (mut inner, mut behind, mut k2s) = (vec![], vec![], vec![]);
        for (hop, ((_, _, reference), cm, next_hop)) in hops.iter().zip(&inputs).rev() {
            let plaintext = fields(&[cm, next_hop], &inner);
            let first = reference.request(suite, 1, &plaintext, &hop.get("client_random"));
            let second = first.reply(&fields(&[&hop.get("sm")], &behind), &hop.get("relay_random"));
            hop.check("h1", &[&first.h1]);
            (inner, behind) = (first.message, second.message);
            k2s.insert(0, second.k2);
        }
        v.check("onion", &[&onion, &inner]);

        let (reply, relay_seeds) = relay_onion(suite, &hops, onion);
        v.check("reply", &[&reply, &behind]);
        for (index, (message, client_seed)) in state.finish(&reply).unwrap().iter().enumerate() {
            assert_eq!(*message, hops[index].get("sm"));
            check_keys(&hops[index], &k2s[index], [client_seed, &relay_seeds[index]]);
        }
    }
}

#[test]
fn upgrade() {
    for v in Vector::all("upgrade") {
        let (size, (id, keys, reference)) = (v.suite().ml_kem().unwrap(), v.relay());
        let [cm, sm, client, relay] =
            ["cm", "sm", "client_random", "relay_random"].map(|n| v.get(n));
        let (client_rng, relay_rng) = (&mut Tape(&client), &mut Tape(&relay));
        let (state, request) =
            client_create(Suite::Ntor, &id, keys.public(), &cm, client_rng).unwrap();
        let (reply, relay_old) =
            server_reply(Suite::Ntor, &id, [&keys], &request, relay_rng, |_| Some(sm)).unwrap();
        let client_old = client_finish(state, &reply).unwrap().1;
        let offer = upgrade::Offer::new(size, relay_rng).unwrap();
        let epk = offer.message().to_vec();
        let answer = upgrade::answer(size, &client_old, keys.public(), &epk, client_rng).unwrap();
        let (tag, relay_seed) = offer.confirm(&relay_old, [&keys], &answer.message).unwrap();

        let key_seed = ntor_key_seed(&id, &client[..32], &reference.x25519(), &reply[..32]);
        let expected =
            reference.upgrade(size, [&key_seed, &reply[32..64]], &client[32..], &relay[32..]);
        v.check("ntor_request", &[&request]);
        v.check("ntor_reply", &[&reply]);
        v.check("ntor_key_seed", &[&key_seed]);
        v.check("offer", &[&epk, &expected.offer]);
        v.check("answer", &[&answer.message, &expected.answer]);
        v.check("confirmation", &[&tag, &expected.confirmation]);
        check_keys(&v, &expected.key, [&answer.seed, &relay_seed]);
    }
}

fn check_keys(v: &Vector, key: &[u8], [client, relay]: [&KeySeed; 2]) {
    v.check("key_material", &[&expand(key, b"circuit", 256), &material(client), &material(relay)]);
}

fn relay_onion(suite: Suite, hops: &[Vector], onion: Vec<u8>) -> (Vec<u8>, Vec<KeySeed>) {
    let (hop, (id, keys, _)) = (&hops[0], hops[0].relay());
    let received = Received::new(suite, &id, [&keys], onion).unwrap();
    hop.check("h1", &[received.replay_tag()]);
    let layer = received.open().unwrap();
    let forward = layer.forward.map(|forward| relay_onion(suite, &hops[1..], forward.onion));
    let (behind, seeds) = forward.unwrap_or_default();
    let reply = layer.responder.respond(&mut Tape(&hop.get("relay_random"))).unwrap();
    let (reply, seed) = reply.seal(&hop.get("sm"), &behind).unwrap();
    (reply, [seed].into_iter().chain(seeds).collect())
}

fn ntor_key_seed(id: &[u8], x: &[u8], b: &[u8], y: &[u8]) -> Vec<u8> {
    let encap = |text: &str| [&(text.len() as u64).to_be_bytes(), text.as_bytes()].concat();
    let protoid = "ntor3-curve25519-sha3_256-1";
    let (tweak, verification) = (encap(&format!("{protoid}:key_seed")), encap("circuit extend"));
    let (xy, xb, big_x) = (dh(x, y), dh(x, b), reference::public(x));
    let input: [&[u8]; 9] = [&tweak, &xy, &xb, id, b, &big_x, y, protoid.as_bytes(), &verification];
    Sha3_256::digest(input.concat()).to_vec()
}
