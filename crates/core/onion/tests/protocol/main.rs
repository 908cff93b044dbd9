//! Tests of addresses, keys, descriptors and messages, through the public interface.

mod addresses;
mod client_keys;
mod descriptors;
mod messages;
mod rendezvous;
mod service_keys;
mod stock;
mod vectors;

use jiff::Timestamp;
use pqntor_cell::create::NextHop;
use pqntor_handshake::KeySeed;
use pqntor_onion::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

const PERIOD: Period = Period { number: 20_000, minutes: 1_440 };
/// An hour into that period.
const NOW: Timestamp = Timestamp::constant(20_000 * 86_400 + 13 * 3_600, 0);

fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn service(seed: u8) -> ServiceKeys {
    ServiceKeys::from_seed(&[seed; 32])
}

/// A relay with one address, and both identities.
fn relay(number: u8) -> Contact {
    let addresses = vec![([192, 0, 2, number], 9001).into()];
    let next_hop = NextHop { addresses, rsa_id: [number; 20], ed25519_id: Some([number; 32]) };
    Contact::new(&next_hop, [number; 32])
}

/// What `keys` would publish, with this many introduction points.
fn contents(keys: &ServiceKeys, points: u8) -> Descriptor {
    let point =
        |number: u8| IntroKeys::generate(&mut rng(number.into())).intro_point(relay(number));
    Descriptor {
        intro_points: (1..=points).map(point).collect(),
        sendme_increment: Some(31),
        single_onion: false,
        pq_key: Some(keys.pq_key().clone()),
    }
}

fn publication<'a>(keys: &'a ServiceKeys, clients: &'a [ClientPublicKey]) -> Publication<'a> {
    Publication { identity: keys.identity(), period: PERIOD, revision: 7, clients, now: NOW }
}

fn material<const N: usize>(seed: &KeySeed) -> [u8; N] {
    let mut out = [0; N];
    seed.fill(&mut out);
    out
}

/// Copies of `message`, each with one bit flipped in another byte.
fn flips(message: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..message.len()).map(|at| {
        let mut copy = message.to_vec();
        copy[at] ^= 1 << (at % 8);
        copy
    })
}

/// `good` with a few bytes overwritten, and perhaps cut short. That gets further into a parser
/// than random bytes do.
fn damaged(good: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec(any::<(Index, u8)>(), 1..4);
    (edits, any::<Option<Index>>()).prop_map(move |(edits, cut)| {
        let mut bytes = good.clone();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        bytes.truncate(cut.map_or(good.len(), |cut| cut.index(good.len())));
        bytes
    })
}

fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
