//! The sizes of ML-KEM (FIPS 203), and the libraries behind them.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod libcrux;
mod mixed;
pub(crate) mod portable;

use std::fmt;

use crate::kem_traits::Kem;

/// An ML-KEM parameter set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MlKem {
    /// ML-KEM-512, NIST level 1.
    K512,
    /// ML-KEM-768, NIST level 3.
    K768,
    /// ML-KEM-1024, NIST level 5.
    K1024,
}

/// The name of the ML-KEM code path in use on this CPU: `avx2`, `neon` or `portable`.
pub fn backend() -> &'static str {
    Backend::best().name
}

/// One library's code for each of [`MlKem::ALL`].
pub(crate) struct Backend {
    pub(crate) name: &'static str,
    pub(crate) sizes: [&'static dyn Kem; 3],
}

impl Backend {
    pub(crate) fn best() -> &'static Self {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(vector) = libcrux::backend() {
            return vector;
        }
        &portable::BACKEND
    }
}

impl MlKem {
    /// Every size, the smallest first.
    pub const ALL: [Self; 3] = [Self::K512, Self::K768, Self::K1024];

    /// The number in the name: 512, 768 or 1024.
    pub const fn size(self) -> u16 {
        match self {
            Self::K512 => 512,
            Self::K768 => 768,
            Self::K1024 => 1024,
        }
    }

    /// The inverse of [`Self::size`].
    pub fn from_size(size: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|kem| kem.size() == size)
    }

    /// The length of an encoded public key.
    pub const fn public_key_len(self) -> usize {
        self.kem_lens().0
    }

    /// The length of a ciphertext.
    pub const fn ciphertext_len(self) -> usize {
        self.kem_lens().1
    }

    /// This size behind the interface that other KEMs implement too. It uses the given `rng`.
    pub fn kem(self) -> &'static dyn Kem {
        Backend::best().sizes[self as usize]
    }

    /// Quicker than [`Self::kem`] for keys that are used once, but not reproducible from a seed.
    pub(crate) fn fastest(self) -> &'static dyn Kem {
        &mixed::SIZES[self as usize]
    }

    const fn kem_lens(self) -> (usize, usize) {
        match self {
            Self::K512 => (800, 768),
            Self::K768 => (1184, 1088),
            Self::K1024 => (1568, 1568),
        }
    }
}

impl fmt::Display for MlKem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ML-KEM-{}", self.size())
    }
}
