//! The bytes of test transfers: the same on every host, and made without holding them in memory.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use sha2::{Digest, Sha256};

/// A prime, so that a lost, doubled or swapped cell or buffer changes the digest.
pub const PERIOD: usize = 262_139;

/// The SHA-256 digests of the 32-bit big-endian numbers from 0, cut to the period.
static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| {
    (0_u32..).flat_map(|counter| Sha256::digest(counter.to_be_bytes())).take(PERIOD).collect()
});

/// An HTTP body that repeats the block.
pub struct Pattern {
    left: u64,
}

impl Pattern {
    pub fn new(length: u64) -> Self {
        Self { left: length }
    }

    /// Computes the block now, so that the first transfer's time does not include that.
    pub fn prepare() {
        LazyLock::force(&BLOCK);
    }
}

impl Body for Pattern {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let length = self.left.min(PERIOD as u64);
        self.left -= length;
        let data = Bytes::from_static(&BLOCK[..length as usize]);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
