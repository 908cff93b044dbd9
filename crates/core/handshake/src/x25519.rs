//! X25519 from AWS-LC, with keys drawn from the caller's random source.

use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use rand_core::CryptoRng;

use crate::Error;
use crate::secret::Secret;

pub(crate) struct KeyPair {
    secret: PrivateKey,
    pub(crate) public: [u8; 32],
}

impl KeyPair {
    pub(crate) fn generate(rng: &mut dyn CryptoRng) -> Self {
        Self::from_secret(&Secret::random(rng))
    }

    pub(crate) fn from_secret(secret: &Secret) -> Self {
        let secret = PrivateKey::from_private_key(&X25519, secret.expose())
            .expect("any 32 bytes are an X25519 key");
        let public = secret.compute_public_key().expect("an X25519 key has a public half");
        Self { public: public.as_ref().try_into().expect("X25519 keys have 32 bytes"), secret }
    }

    /// Fails where the result is all zero, as it is for a point of low order.
    pub(crate) fn agree(&self, peer: &[u8]) -> Result<Secret, Error> {
        let peer = UnparsedPublicKey::new(&X25519, peer);
        agree(&self.secret, peer, Error::InvalidKey, |shared| Ok(Secret::new(shared)))
    }
}
