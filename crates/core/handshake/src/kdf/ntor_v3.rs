//! The key stream in which Tor's ntor-v3 handshake ends.

use sha3::digest::{ExtendableOutput, Update, XofReader};
use shake::Shake256;

use crate::secret::Secret;

pub(crate) const PROTOID: &[u8] = b"ntor3-curve25519-sha3_256-1";

/// What a finished handshake leaves.
pub(crate) struct Seed {
    pub(crate) key_seed: Secret,
    /// AUTH, a hash over both messages whole.
    pub(crate) transcript: Secret,
}

impl Seed {
    pub(crate) fn fill(&self, out: &mut [u8]) {
        keystream(&self.key_seed).1.read(out);
    }
}

/// ENC_KEY, and the key material behind it.
pub(crate) fn keystream(key_seed: &Secret) -> (Secret, impl XofReader + use<>) {
    let mut stream = tweaked::<Shake256>(":kdf_final", &[key_seed.as_ref()]).finalize_xof();
    (Secret::filled(|key| stream.read(key)), stream)
}

/// A hash of `input` that `tweak` sets apart from the protocol's other hashes.
pub(crate) fn tweaked<H: Default + Update>(tweak: &str, input: &[&[u8]]) -> H {
    let len = (PROTOID.len() + tweak.len()) as u64;
    let hash = H::default().chain(len.to_be_bytes()).chain(PROTOID).chain(tweak);
    input.iter().fold(hash, H::chain)
}
