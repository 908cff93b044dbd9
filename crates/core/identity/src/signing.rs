//! A relay's medium-term signing key.

use jiff::Timestamp;
use rand::CryptoRng;

use crate::{CertKind, Ed25519Cert, Ed25519KeyPair};

/// The key that signs a relay's descriptors and link certificates, and the identity's word for it.
#[derive(Debug)]
pub struct SigningKey {
    pub key: Ed25519KeyPair,
    pub cert: Ed25519Cert,
}

impl SigningKey {
    pub fn generate(
        identity: &Ed25519KeyPair,
        expires: Timestamp,
        rng: &mut impl CryptoRng,
    ) -> Self {
        let key = Ed25519KeyPair::generate(rng);
        Self { cert: Ed25519Cert::new(CertKind::Signing, &key.id().0, expires, identity), key }
    }
}
