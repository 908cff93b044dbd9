//! The source of secret keys.

use rand::CryptoRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;

/// The kernel's generator. The thread's own keeps a state from which past keys can be worked out,
/// which would undo their erasure.
pub(crate) fn for_keys() -> impl CryptoRng {
    UnwrapErr(SysRng)
}
