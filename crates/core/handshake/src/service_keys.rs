//! An onion service's long-term ML-KEM-768 key, by which it proves itself in an [upgrade].
//!
//! [upgrade]: crate::upgrade

use std::sync::Arc;

use hkdf::Hkdf;
use sha2::Sha256;

use crate::keys::{Derived, KemPair, KemPublic};
use crate::{Error, MlKem};

/// The key that an onion service publishes in its descriptor. Clones share it.
#[derive(Clone, PartialEq, Eq)]
pub struct ServicePublicKey(pub(crate) Arc<KemPublic>);

/// An onion service's key pair. Clones share it, and the last one to be dropped wipes it.
#[derive(Clone)]
pub struct ServiceSecretKey(pub(crate) Arc<KemPair>);

impl ServicePublicKey {
    /// The size of every service's key, and so of the [`Offer`](crate::upgrade::Offer) it makes.
    pub const SIZE: MlKem = MlKem::K768;

    /// Takes an encoded key, once it has passed the checks of FIPS 203, section 7.2.
    pub fn from_bytes(key: &[u8]) -> Result<Self, Error> {
        Self::SIZE.kem().validate(key)?;
        Ok(Self(Arc::new(KemPublic::new(key.into()))))
    }

    /// The encoded key.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.encoded
    }

    /// The SHA-256 of the encoded key.
    pub fn digest(&self) -> &[u8; 32] {
        &self.0.digest
    }
}

impl ServiceSecretKey {
    /// Derives the key from a secret seed. Every release derives the same key from it.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let kdf = Hkdf::<Sha256>::new(Some(b"pqntor-1 onion service"), seed);
        let pair =
            KemPair::generate(ServicePublicKey::SIZE.kem(), &mut Derived(&kdf, "ML-KEM-768"));
        Self(Arc::new(pair.expect("ML-KEM takes any seed")))
    }

    /// The key to publish.
    pub fn public(&self) -> ServicePublicKey {
        ServicePublicKey(self.0.public.clone())
    }
}

// The public key too, which would tell a log's reader what service was visited.
opaque_debug!(ServicePublicKey, ServiceSecretKey);
