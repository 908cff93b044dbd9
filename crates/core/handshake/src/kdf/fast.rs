//! KDF-TOR, the chain of SHA-1 blocks from which CREATE_FAST takes its keys.

use sha1::{Digest, Sha1};
use zeroize::Zeroizing;

/// The length of a SHA-1 digest, and of each side's random value.
pub(crate) const LEN: usize = 20;

/// X and Y, the input of KDF-TOR.
pub(crate) struct Seed(pub(crate) Zeroizing<[[u8; LEN]; 2]>);

impl Seed {
    /// Starts behind block 0, which the reply has shown.
    pub(crate) fn fill(&self, out: &mut [u8]) {
        for (chunk, index) in out.chunks_mut(LEN).zip(1..=u8::MAX) {
            chunk.copy_from_slice(&self.block(index)[..chunk.len()]);
        }
    }

    pub(crate) fn block(&self, index: u8) -> Zeroizing<[u8; LEN]> {
        let hash = Sha1::new_with_prefix(self.0.as_flattened()).chain_update([index]);
        Zeroizing::new(hash.finalize().into())
    }
}
