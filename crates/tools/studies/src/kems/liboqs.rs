//! The KEMs of liboqs, which draws its own randomness.

use oqs::kem::{Algorithm, Kem, PublicKey, SecretKey};
use pqntor_handshake::CryptoRng;
use pqntor_handshake::kem::Secret;

use super::Library;

#[derive(Clone, Copy)]
pub struct Liboqs(&'static Kem);

impl Liboqs {
    pub fn new(algorithm: Algorithm) -> Self {
        oqs::init();
        Self(Box::leak(Box::new(Kem::new(algorithm).expect("its feature is enabled"))))
    }
}

impl Library for Liboqs {
    type Public = PublicKey;
    type Secret = SecretKey;

    fn lengths(self) -> [usize; 3] {
        [self.0.length_public_key(), self.0.length_secret_key(), self.0.length_ciphertext()]
    }

    fn generate(self, _: &mut dyn CryptoRng) -> Option<(Vec<u8>, SecretKey)> {
        self.0.keypair().ok().map(|(public, secret)| (public.into_vec(), secret))
    }

    fn parse(self, public_key: &[u8]) -> Option<PublicKey> {
        self.0.public_key_from_bytes(public_key).map(|key| key.to_owned())
    }

    fn encapsulate(self, key: &PublicKey, _: &mut dyn CryptoRng) -> Option<(Vec<u8>, Secret)> {
        let (ciphertext, secret) = self.0.encapsulate(key).ok()?;
        Some((ciphertext.into_vec(), Secret::new(secret.as_ref())))
    }

    fn decapsulate(self, key: &SecretKey, ciphertext: &[u8]) -> Option<Secret> {
        let secret = self.0.decapsulate(key, self.0.ciphertext_from_bytes(ciphertext)?).ok()?;
        Some(Secret::new(secret.as_ref()))
    }
}
