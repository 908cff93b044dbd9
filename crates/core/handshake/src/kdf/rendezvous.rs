//! The key stream in which hs-ntor, Tor's handshake with an onion service, ends.

use sha3::digest::{ExtendableOutput, Update};
use shake::Shake256;

use crate::secret::Secret;

/// What a finished rendezvous leaves.
pub(crate) struct Seed {
    /// NTOR_KEY_SEED.
    pub(crate) key_seed: Secret,
    /// A hash over the address and both messages whole.
    pub(crate) transcript: Secret,
}

impl Seed {
    pub(crate) fn fill(&self, out: &mut [u8]) {
        let label = b"tor-hs-ntor-curve25519-sha3-256-1:hs_key_expand";
        Shake256::default().chain(&self.key_seed).chain(label).finalize_xof_into(out);
    }
}
