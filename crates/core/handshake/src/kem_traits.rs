//! What the handshake asks of a key-encapsulation mechanism. [`crate::kem`] makes it public.

use rand_core::CryptoRng;

use crate::Error;
use crate::secret::Secret;

/// An IND-CCA key-encapsulation mechanism whose keys and ciphertexts have fixed lengths.
///
/// The handshake passes slices of exactly those lengths. A library with no seeded interface may
/// ignore `rng`.
pub trait Kem: Send + Sync {
    /// The length of an encoded public key.
    fn public_key_len(&self) -> usize;

    /// The length of a ciphertext.
    fn ciphertext_len(&self) -> usize;

    /// Makes a key pair, and writes its public half to `public_key`.
    fn generate(
        &self,
        rng: &mut dyn CryptoRng,
        public_key: &mut [u8],
    ) -> Result<Box<dyn DecapsulationKey>, Error>;

    /// Makes the checks that the KEM's standard asks for before a peer's key is used.
    fn validate(&self, public_key: &[u8]) -> Result<(), Error>;

    /// Expands a validated key for repeated use.
    fn unpack(&self, public_key: &[u8]) -> Result<Box<dyn EncapsulationKey>, Error>;

    /// Encapsulates once to a validated key.
    fn encapsulate(
        &self,
        public_key: &[u8],
        rng: &mut dyn CryptoRng,
        ciphertext: &mut [u8],
    ) -> Result<Secret, Error> {
        self.unpack(public_key)?.encapsulate(rng, ciphertext)
    }
}

/// A public key that is ready for use.
pub trait EncapsulationKey: Send + Sync {
    /// Makes a fresh secret, and writes what carries it to `ciphertext`.
    fn encapsulate(&self, rng: &mut dyn CryptoRng, ciphertext: &mut [u8]) -> Result<Secret, Error>;
}

/// A secret key. It should wipe itself on drop.
pub trait DecapsulationKey: Send + Sync {
    /// Recovers the secret. A forged ciphertext gives an error or an unrelated secret.
    fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error>;
}
