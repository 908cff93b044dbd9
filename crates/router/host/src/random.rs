//! A node's source of randomness.

use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use rand::rand_core::{TryCryptoRng, TryRng, UnwrapErr};
use rand::rngs::{StdRng, SysRng};
use rand::{CryptoRng, Rng, SeedableRng};

/// The system's randomness, or in a test one stream that follows from a seed.
#[derive(Clone)]
pub struct Random(Option<Arc<Mutex<StdRng>>>);

impl Random {
    pub fn system() -> Self {
        Self(None)
    }

    /// For tests alone: every key that a node makes follows from `seed`.
    pub fn seeded(seed: u64) -> Self {
        Self(Some(Arc::new(Mutex::new(StdRng::seed_from_u64(seed)))))
    }

    /// For choices, ids and padding.
    pub fn rng(&self) -> impl CryptoRng + Send + use<> {
        self.0.clone().map_or(Source::Thread, Source::Seeded)
    }

    /// For secret keys. The thread's generator keeps a state from which past keys can be worked
    /// out, which would undo their erasure, so these come from the kernel.
    pub fn for_keys(&self) -> impl CryptoRng + Send + use<> {
        self.0.clone().map_or(Source::Kernel, Source::Seeded)
    }
}

enum Source {
    Thread,
    Kernel,
    Seeded(Arc<Mutex<StdRng>>),
}

impl Source {
    #[allow(clippy::disallowed_methods, reason = "this is the seam")]
    fn draw<T>(&self, draw: impl FnOnce(&mut dyn Rng) -> T) -> Result<T, Infallible> {
        Ok(match self {
            Self::Thread => draw(&mut rand::rng()),
            Self::Kernel => draw(&mut UnwrapErr(SysRng)),
            Self::Seeded(rng) => draw(&mut *rng.lock()),
        })
    }
}

impl TryRng for Source {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.draw(|rng| rng.next_u32())
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.draw(|rng| rng.next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.draw(|rng| rng.fill_bytes(bytes))
    }
}

impl TryCryptoRng for Source {}
