//! Tor's salted, iterated hash of a control password (the S2K of RFC 2440).

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use rand::{CryptoRng, RngExt};
use subtle::ConstantTimeEq;

/// The value of a `HashedControlPassword` line.
#[derive(Clone)]
pub struct PasswordHash {
    salt: [u8; 8],
    /// Encodes how many bytes are hashed.
    cost: u8,
    digest: [u8; 20],
}

impl PasswordHash {
    /// Hashes a password with a fresh salt, at tor's cost of 64 KiB.
    pub fn new(password: &[u8], rng: &mut impl CryptoRng) -> Self {
        let (salt, cost) = (rng.random(), 96);
        Self { salt, cost, digest: stretch(&salt, cost, password) }
    }

    pub fn matches(&self, password: &[u8]) -> bool {
        stretch(&self.salt, self.cost, password).ct_eq(&self.digest).into()
    }
}

impl FromStr for PasswordHash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let bytes = hex::decode(text.strip_prefix("16:")?).ok()?;
            let (&salt, rest) = bytes.split_first_chunk()?;
            let (&cost, digest) = rest.split_first()?;
            Some(Self { salt, cost, digest: digest.try_into().ok()? })
        };
        parse().ok_or("expected 16: and 58 hex digits, as `pqntor node --hash-password` prints")
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = [&self.salt[..], &[self.cost], &self.digest].concat();
        write!(f, "16:{}", hex::encode_upper(bytes))
    }
}

fn stretch(salt: &[u8; 8], cost: u8, password: &[u8]) -> [u8; 20] {
    let input = zeroize::Zeroizing::new([salt, password].concat());
    let mut left = (16 + usize::from(cost & 15)) << ((cost >> 4) + 6);
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    while left > 0 {
        let part = &input[..left.min(input.len())];
        hash.update(part);
        left -= part.len();
    }
    let mut digest = [0; 20];
    digest.copy_from_slice(hash.finish().as_ref());
    digest
}
