//! The suites: their names, their numbers on the wire and what they promise.

use std::fmt;
use std::str::FromStr;

use crate::MlKem;

/// A choice of algorithms for one hop's handshake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Suite {
    /// X25519 and ML-KEM-768: safe while either is.
    #[default]
    Hybrid,
    /// ML-KEM-512 alone.
    Pq512,
    /// ML-KEM-768 alone.
    Pq768,
    /// ML-KEM-1024 alone.
    Pq1024,
    /// Tor's ntor-v3, which a quantum computer breaks.
    Ntor,
    /// ML-KEM-512 with no onion key. Anyone on the path can answer in the relay's place.
    Unauth512,
}

/// A name that is no [`Suite`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown suite {0:?}: use hybrid, pq512, pq768, pq1024, ntor or unauth512")]
pub struct UnknownSuite(String);

impl Suite {
    /// Every suite, the default first.
    pub const ALL: &[Self] =
        &[Self::Hybrid, Self::Pq512, Self::Pq768, Self::Pq1024, Self::Ntor, Self::Unauth512];

    /// The name that [`FromStr`] reads and [`Display`](fmt::Display) writes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Pq512 => "pq512",
            Self::Pq768 => "pq768",
            Self::Pq1024 => "pq1024",
            Self::Ntor => "ntor",
            Self::Unauth512 => "unauth512",
        }
    }

    /// The HTYPE of a request for one hop.
    pub const fn handshake_type(self) -> u16 {
        match self {
            Self::Ntor => 0x0003,
            Self::Hybrid => 0x5001,
            Self::Pq512 => 0x5002,
            Self::Pq768 => 0x5003,
            Self::Pq1024 => 0x5004,
            Self::Unauth512 => 0x5005,
        }
    }

    /// The inverse of [`Self::handshake_type`].
    pub fn from_handshake_type(htype: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|suite| suite.handshake_type() == htype)
    }

    /// The HTYPE of a one-pass onion; `None` unless the suite is post-quantum and authenticated.
    pub const fn one_pass_type(self) -> Option<u16> {
        if self.is_pq() && self.is_authenticated() {
            Some(self.handshake_type() + 0x0100)
        } else {
            None
        }
    }

    /// The inverse of [`Self::one_pass_type`].
    pub fn from_one_pass_type(htype: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|suite| suite.one_pass_type() == Some(htype))
    }

    /// The ML-KEM size that the suite uses.
    pub const fn ml_kem(self) -> Option<MlKem> {
        match self {
            Self::Pq512 | Self::Unauth512 => Some(MlKem::K512),
            Self::Hybrid | Self::Pq768 => Some(MlKem::K768),
            Self::Pq1024 => Some(MlKem::K1024),
            Self::Ntor => None,
        }
    }

    /// Whether recorded traffic stays secret from a quantum computer.
    pub const fn is_pq(self) -> bool {
        self.ml_kem().is_some()
    }

    /// Whether finishing proves that the relay holds its onion key.
    pub const fn is_authenticated(self) -> bool {
        !matches!(self, Self::Unauth512)
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Suite {
    type Err = UnknownSuite;

    /// Reads a name in any letter case.
    fn from_str(name: &str) -> Result<Self, UnknownSuite> {
        let found = Self::ALL.iter().find(|suite| suite.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownSuite(name.to_owned()))
    }
}
