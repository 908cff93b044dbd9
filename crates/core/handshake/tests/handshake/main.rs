//! Tests of the public interface.

mod classical;
mod one_pass;
mod reference;
mod steps;
mod tape;
mod upgrade;
mod vectors;

use pqntor_handshake::{KeySeed, OnionSecretKeys};
use proptest::test_runner::{Config, RngSeed};
use rand::{SeedableRng, rngs::ChaCha8Rng};

const ID: [u8; 32] = [9; 32];

fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn onion_keys(seed: u8) -> OnionSecretKeys {
    OnionSecretKeys::from_seed(&[seed; 32])
}

fn material(seed: &KeySeed) -> [u8; 256] {
    let mut out = [0; 256];
    seed.fill(&mut out);
    out
}

/// Copies of `message` with one bit flipped: at both ends, and in every stretch of 16 bytes, which
/// no field of the framing is shorter than.
fn flips(message: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..message.len()).step_by(15).chain([message.len() - 1]).map(|at| {
        let mut copy = message.to_vec();
        copy[at] ^= 1 << (at % 8);
        copy
    })
}

/// Sets the first coefficient of an encoded ML-KEM key to q = 3329, the least that is out of range.
fn put_out_of_range(key: &mut [u8]) {
    (key[0], key[1]) = (0x01, key[1] & 0xf0 | 0x0d);
}

fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
