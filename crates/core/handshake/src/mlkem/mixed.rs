//! ML-KEM whose encapsulation to a key that is used once goes to AWS-LC.
//!
//! libcrux gains by keeping a key unpacked, which such a key can't repay. AWS-LC has no seeded
//! interface, so it draws from its own generator.

use aws_lc_rs::kem::{self as aws, Algorithm};
use rand_core::CryptoRng;

use crate::kem_traits::{DecapsulationKey, EncapsulationKey, Kem};
use crate::secret::Secret;
use crate::{Error, MlKem};

pub(super) static SIZES: [Mixed; 3] = [
    Mixed(MlKem::K512, &aws::ML_KEM_512),
    Mixed(MlKem::K768, &aws::ML_KEM_768),
    Mixed(MlKem::K1024, &aws::ML_KEM_1024),
];

pub(super) struct Mixed(MlKem, &'static Algorithm);

impl Kem for Mixed {
    fn public_key_len(&self) -> usize {
        self.0.public_key_len()
    }

    fn ciphertext_len(&self) -> usize {
        self.0.ciphertext_len()
    }

    fn generate(
        &self,
        rng: &mut dyn CryptoRng,
        public_key: &mut [u8],
    ) -> Result<Box<dyn DecapsulationKey>, Error> {
        self.0.kem().generate(rng, public_key)
    }

    fn validate(&self, public_key: &[u8]) -> Result<(), Error> {
        self.0.kem().validate(public_key)
    }

    fn unpack(&self, public_key: &[u8]) -> Result<Box<dyn EncapsulationKey>, Error> {
        self.0.kem().unpack(public_key)
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        _: &mut dyn CryptoRng,
        ciphertext: &mut [u8],
    ) -> Result<Secret, Error> {
        let key = aws::EncapsulationKey::new(self.1, public_key).map_err(|_| Error::InvalidKey)?;
        let (encoded, secret) = key.encapsulate().map_err(|_| Error::Backend)?;
        ciphertext.copy_from_slice(encoded.as_ref());
        Ok(Secret::new(secret.as_ref()))
    }
}
