//! The three names of a node, and their text forms.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::Error;

/// Tor's fingerprint: the SHA-1 of an RSA key's PKCS#1 encoding. Shown as 40 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RsaId(pub [u8; 20]);

/// An Ed25519 public key. Shown in base64 without padding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ed25519Id(pub [u8; 32]);

/// The SHA-256 of a [`HybridPublicKey`](crate::HybridPublicKey). Shown as `pq1:` and 43
/// characters of URL-safe base64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PqId(pub [u8; 32]);

const PQ_PREFIX: &str = "pq1:";

impl fmt::Display for RsaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode_upper(self.0))
    }
}

impl fmt::Display for Ed25519Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&STANDARD_NO_PAD.encode(self.0))
    }
}

impl fmt::Display for PqId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{PQ_PREFIX}{}", URL_SAFE_NO_PAD.encode(self.0)))
    }
}

impl FromStr for RsaId {
    type Err = Error;

    /// Takes the forms that tor does: either letter case, a leading `$`, digits in groups.
    fn from_str(text: &str) -> Result<Self, Error> {
        let digits = text.strip_prefix('$').unwrap_or(text).replace(' ', "");
        exact(hex::decode(digits).ok(), "a fingerprint of 40 hex digits").map(Self)
    }
}

impl FromStr for Ed25519Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = STANDARD_NO_PAD.decode(text.strip_suffix('=').unwrap_or(text));
        exact(bytes.ok(), "an Ed25519 identity of 43 base64 characters").map(Self)
    }
}

impl FromStr for PqId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = text.strip_prefix(PQ_PREFIX).and_then(|rest| URL_SAFE_NO_PAD.decode(rest).ok());
        exact(bytes, "a post-quantum identity, `pq1:` and 43 more characters").map(Self)
    }
}

macro_rules! impl_bytes_and_debug {
    ($($id:ident: $len:literal),*) => {$(
        impl $id {
            pub const fn as_bytes(&self) -> &[u8; $len] {
                &self.0
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($id))
            }
        }
    )*};
}

impl_bytes_and_debug!(RsaId: 20, Ed25519Id: 32, PqId: 32);

fn exact<const N: usize>(bytes: Option<Vec<u8>>, expected: &'static str) -> Result<[u8; N], Error> {
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or(Error::BadId(expected))
}
