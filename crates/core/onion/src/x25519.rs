//! X25519 from AWS-LC, with keys drawn from the caller's random source.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use rand::CryptoRng;
use zeroize::Zeroizing;

use crate::symmetric::random;

/// Clones share the secret, and the last one to be dropped wipes it.
#[derive(Clone)]
pub(crate) struct KeyPair {
    secret: Arc<PrivateKey>,
    pub public: [u8; 32],
}

impl KeyPair {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self::from_secret(&Zeroizing::new(random(rng)))
    }

    pub fn from_secret(secret: &[u8; 32]) -> Self {
        let secret = PrivateKey::from_private_key(&X25519, secret).expect("any 32 bytes will do");
        let public = secret.compute_public_key().expect("an X25519 key has a public half");
        Self { public: public.as_ref().try_into().expect("32 bytes"), secret: Arc::new(secret) }
    }

    /// The shared secret, unless `peer` is of low order, which would make it all zero.
    pub fn agree(&self, peer: &[u8; 32]) -> Option<Zeroizing<[u8; 32]>> {
        let copy = |shared: &[u8]| shared.try_into().map(Zeroizing::new).map_err(drop);
        agree(&self.secret, UnparsedPublicKey::new(&X25519, peer), (), copy).ok()
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPair").finish_non_exhaustive()
    }
}
