//! X25519 as a KEM, whose ciphertext is a fresh public key.

use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey};
use pqntor_handshake::CryptoRng;
use pqntor_handshake::kem::Secret;

use super::Library;

#[derive(Clone, Copy)]
pub struct X25519;

impl Library for X25519 {
    type Public = [u8; 32];
    type Secret = PrivateKey;

    fn lengths(self) -> [usize; 3] {
        [32; 3]
    }

    fn generate(self, _: &mut dyn CryptoRng) -> Option<(Vec<u8>, PrivateKey)> {
        let secret = PrivateKey::generate(&agreement::X25519).ok()?;
        Some((secret.compute_public_key().ok()?.as_ref().to_vec(), secret))
    }

    fn parse(self, public_key: &[u8]) -> Option<[u8; 32]> {
        public_key.try_into().ok()
    }

    fn encapsulate(self, key: &[u8; 32], rng: &mut dyn CryptoRng) -> Option<(Vec<u8>, Secret)> {
        let (public, secret) = self.generate(rng)?;
        Some((public, self.decapsulate(&secret, key)?))
    }

    fn decapsulate(self, key: &PrivateKey, ciphertext: &[u8]) -> Option<Secret> {
        let peer = UnparsedPublicKey::new(&agreement::X25519, ciphertext);
        agreement::agree(key, peer, (), |secret| Ok(Secret::new(secret))).ok()
    }
}
