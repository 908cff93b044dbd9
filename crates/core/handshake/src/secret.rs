//! A 32-byte secret that is wiped on drop and hidden from `Debug`.

use rand_core::CryptoRng;
use sha2::{Digest, Sha256};
use zeroize::Zeroize;

/// A 32-byte secret, wiped on drop and hidden from `Debug`.
#[derive(Clone)]
pub struct Secret(pub(crate) [u8; 32]);

impl Secret {
    /// Copies a secret of 32 bytes, and hashes one of any other length with SHA-256.
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.try_into().unwrap_or_else(|_| Sha256::digest(bytes).into()))
    }

    /// The bytes. Don't compare them with `==`, whose time depends on them.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn random(rng: &mut dyn CryptoRng) -> Self {
        Self::filled(|bytes| rng.fill_bytes(bytes))
    }

    pub(crate) fn filled(fill: impl FnOnce(&mut [u8; 32])) -> Self {
        let mut secret = Self([0; 32]);
        fill(&mut secret.0);
        secret
    }
}

impl AsRef<[u8]> for Secret {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

opaque_debug!(Secret);
