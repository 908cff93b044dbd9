//! How an address vouches for a service's ML-KEM key S (`docs/onion-protocol.md`).
//!
//! A *committed* address is the point A = P + t·G, where G is Ed25519's base point and t is a hash
//! of P and S. Whoever is shown P and S can check that. To show another S, he would have to defeat
//! the hash: knowing logarithms, as a quantum computer does, is not enough.

use std::fmt;
use std::str::FromStr;

use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::{EdwardsPoint, Scalar};
use pqntor_handshake::ServicePublicKey;
use sha2::{Digest, Sha512};

use crate::address::Address;

/// A service's ML-KEM key, with the proof that its address commits to it, if there is one.
#[derive(Clone, PartialEq, Eq)]
pub struct PqKey {
    key: ServicePublicKey,
    base: Option<[u8; 32]>,
}

/// The SHA-256 of a service's ML-KEM key, which `PQOnionPin` takes. Shown as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pin(pub [u8; 32]);

/// Text that is no [`Pin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected the SHA-256 of the service's ML-KEM key, as 64 hex digits")]
pub struct BadPin;

impl PqKey {
    /// Succeeds if `base`, which is P, proves that `address` commits to `key`.
    pub fn committed(address: &Address, key: ServicePublicKey, base: [u8; 32]) -> Option<Self> {
        let point = CompressedEdwardsY(base).decompress()?;
        let opened = point + EdwardsPoint::mul_base(&tweak(&base, &key));
        (opened.compress().0 == *address.key()).then_some(Self { key, base: Some(base) })
    }

    /// A key for which only the descriptor's Ed25519 signature vouches, unless it is pinned.
    pub fn uncommitted(key: ServicePublicKey) -> Self {
        Self { key, base: None }
    }

    pub fn key(&self) -> &ServicePublicKey {
        &self.key
    }

    /// P, if the key is committed.
    pub fn base(&self) -> Option<&[u8; 32]> {
        self.base.as_ref()
    }

    pub fn is_committed(&self) -> bool {
        self.base.is_some()
    }

    pub fn pin(&self) -> Pin {
        Pin(*self.key.digest())
    }
}

/// The scalar t. P must be in the hash: otherwise A − t′·G would open the address to any other key.
pub(crate) fn tweak(base: &[u8; 32], key: &ServicePublicKey) -> Scalar {
    let hash = Sha512::new_with_prefix(b"pqntor-1 onion address")
        .chain_update(base)
        .chain_update(key.as_bytes());
    Scalar::from_bytes_mod_order_wide(&hash.finalize().into())
}

impl fmt::Debug for PqKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PqKey").field("is_committed", &self.is_committed()).finish_non_exhaustive()
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for Pin {
    type Err = BadPin;

    fn from_str(text: &str) -> Result<Self, BadPin> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| BadPin)
    }
}
