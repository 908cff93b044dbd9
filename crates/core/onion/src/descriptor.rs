//! A service's descriptor, which lists its introduction points (rend-spec-v3, sections 2.4, 2.5).
//!
//! It has three layers. The *outer* one is signed, and is all that the relay storing it can read.
//! The *middle* one opens to whoever knows the address, and holds the key to the *inner* one, once
//! for each authorized client. If the service takes all comers, the address opens that too.
//!
//! The labels D1 and O1 are steps in `docs/onion-protocol.md`.

mod cipher;
mod error;
mod inner;
mod middle;
mod outer;

use jiff::Timestamp;
use pqntor_identity::Ed25519KeyPair;
use rand::CryptoRng;

use self::cipher::Keying;
pub use self::error::DescriptorError;
pub use self::inner::{Descriptor, MAX_INTRO_POINTS};
pub use self::middle::MiddleLayer;
pub use self::outer::{MAX_DESCRIPTOR_LEN, SealedDescriptor};
use crate::address::Address;
use crate::blinding::BlindedKey;
use crate::calendar::Period;
use crate::client_auth::{ClientPublicKey, ClientSecretKey};
use crate::keys::IdentityKey;
use crate::symmetric::kdf;

/// Who publishes a descriptor, when, and for whom.
#[derive(Clone, Copy, Debug)]
pub struct Publication<'a> {
    pub identity: &'a IdentityKey,
    pub period: Period,
    /// Must be above that of every earlier descriptor for the period.
    pub revision: u64,
    /// The authorized clients. With none, everyone who knows the address may read it.
    pub clients: &'a [ClientPublicKey],
    pub now: Timestamp,
}

impl Descriptor {
    /// D1. Encrypts and signs. The text is what is uploaded.
    ///
    /// The only error is [`DescriptorError::TooLarge`].
    pub fn seal(
        &self,
        publication: &Publication,
        rng: &mut impl CryptoRng,
    ) -> Result<String, DescriptorError> {
        if self.intro_points.len() > MAX_INTRO_POINTS {
            return Err(DescriptorError::TooLarge);
        }
        seal(publication, |signer| self.write(signer, publication.now), rng)
    }
}

impl SealedDescriptor {
    /// O1. Decrypts what was fetched for `address` in `period`, and checks its commitment.
    ///
    /// A `key` that the service does not ask for does no harm.
    pub fn open(
        &self,
        address: &Address,
        period: Period,
        key: Option<&ClientSecretKey>,
        now: Timestamp,
    ) -> Result<Descriptor, DescriptorError> {
        let blinded = address.blinded_key(period);
        if blinded != self.blinded_key() {
            return Err(DescriptorError::WrongService);
        }
        let keying = Keying::new(address, blinded, self.revision());
        let inner = middle::open(&self.superencrypted, &keying, key)?;
        Descriptor::parse_inner(&inner, address, &self.signing_key, now)
    }
}

/// Wraps the inner layer, which `write` makes with the descriptor's signing key.
fn seal(
    publication: &Publication,
    write: impl FnOnce(&Ed25519KeyPair) -> String,
    rng: &mut impl CryptoRng,
) -> Result<String, DescriptorError> {
    let &Publication { identity, period, revision, clients, now } = publication;
    let blinded = identity.blinded(period);
    // Tor keeps one signing key for a period. Deriving ours does the same, with nothing to store.
    let signer = Ed25519KeyPair::from_seed(&kdf(&[b"pqntor-1 descriptor key", blinded.secret()]));
    let keying = Keying::new(&identity.address(), BlindedKey(blinded.id().0), revision);
    let superencrypted = middle::seal(&write(&signer), &keying, clients, rng);
    outer::write(&blinded, &signer, revision, &superencrypted, now)
}

#[cfg(test)]
mod tests;
