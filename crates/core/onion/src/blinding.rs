//! A service's keys for one time period (rend-spec-v3, [KEYBLIND] and [SUBCRED]).
//!
//! A descriptor is stored under a key that changes each period. Whoever knows the address can
//! compute that key, but the relay that stores the descriptor cannot get the address back from it.

use std::fmt;
use std::str::FromStr;

use curve25519_dalek::Scalar;
use curve25519_dalek::scalar::clamp_integer;
use pqntor_identity::{Ed25519Id, Ed25519KeyPair};
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use crate::address::Address;
use crate::calendar::Period;
use crate::keys::IdentityKey;
use crate::symmetric::hash;

/// The name under which a descriptor is stored. Shown in base64 without padding, as in its URL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlindedKey(pub [u8; 32]);

/// What only those who know the address can compute. It keys descriptors and introductions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subcredential(pub [u8; 32]);

/// Tor hashes the base point as this text.
const BASE_POINT: &[u8] =
    b"(15112221349535400772501151409588531511454012693041857206046113283949847762202, \
    46316835694926478169428394003475163141307993866256225615783033603165251855960)";

impl Address {
    pub fn blinded_key(&self, period: Period) -> BlindedKey {
        BlindedKey((self.point() * self.blinding_factor(period)).compress().0)
    }

    pub fn subcredential(&self, period: Period) -> Subcredential {
        self.subcredential_for(&self.blinded_key(period))
    }

    pub(crate) fn subcredential_for(&self, blinded: &BlindedKey) -> Subcredential {
        let credential = hash(&[b"credential", self.key()]);
        Subcredential(hash(&[b"subcredential", &credential, &blinded.0]))
    }

    fn blinding_factor(&self, period: Period) -> Scalar {
        Scalar::from_bytes_mod_order(clamp_integer(hash(&[
            b"Derive temporary signing key\0",
            self.key(),
            BASE_POINT,
            b"key-blind",
            &period.number.to_be_bytes(),
            &period.minutes.to_be_bytes(),
        ])))
    }
}

impl IdentityKey {
    /// The secret half of [`Address::blinded_key`].
    pub(crate) fn blinded(&self, period: Period) -> Ed25519KeyPair {
        let scalar = Zeroizing::new(*self.scalar() * self.address().blinding_factor(period));
        let nonce_key = Sha512::new_with_prefix(b"Derive temporary signing key hash input")
            .chain_update(self.second_half());
        let mut expanded = Zeroizing::new(<[u8; 64]>::from(nonce_key.finalize()));
        expanded.copy_within(..32, 32);
        expanded[..32].copy_from_slice(scalar.as_bytes());
        Ed25519KeyPair::from_unclamped(&expanded)
    }
}

impl fmt::Display for BlindedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Ed25519Id(self.0), f)
    }
}

impl FromStr for BlindedKey {
    type Err = pqntor_identity::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(|Ed25519Id(key)| Self(key))
    }
}

// Either would confirm a guess at what was visited.
impl fmt::Debug for BlindedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BlindedKey").finish_non_exhaustive()
    }
}

impl fmt::Debug for Subcredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subcredential").finish_non_exhaustive()
    }
}
