//! Seeded ML-KEM from RustCrypto, for a CPU that can't run libcrux's vector code.

use ml_kem::{Decapsulate, KeyExport};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::Backend;
use crate::kem_traits::{DecapsulationKey, EncapsulationKey, Kem};
use crate::secret::Secret;
use crate::{Error, MlKem};

pub(crate) static BACKEND: Backend =
    Backend { name: "portable", sizes: [&mlkem512::Size, &mlkem768::Size, &mlkem1024::Size] };

macro_rules! size {
    ($module:ident, $size:ident, $params:ident) => {
        mod $module {
            use super::*;

            pub(super) struct Size;

            type Public = ml_kem::EncapsulationKey<ml_kem::$params>;
            type Pair = ml_kem::DecapsulationKey<ml_kem::$params>;

            impl Kem for Size {
                fn public_key_len(&self) -> usize {
                    MlKem::$size.public_key_len()
                }

                fn ciphertext_len(&self) -> usize {
                    MlKem::$size.ciphertext_len()
                }

                fn generate(
                    &self,
                    rng: &mut dyn CryptoRng,
                    public_key: &mut [u8],
                ) -> Result<Box<dyn DecapsulationKey>, Error> {
                    let mut seed = Zeroizing::new([0; 64]);
                    rng.fill_bytes(&mut *seed);
                    let pair = Box::new(Pair::from_seed((*seed).into()));
                    public_key.copy_from_slice(&pair.encapsulation_key().to_bytes());
                    Ok(pair)
                }

                fn validate(&self, public_key: &[u8]) -> Result<(), Error> {
                    self.unpack(public_key).map(drop)
                }

                fn unpack(&self, public_key: &[u8]) -> Result<Box<dyn EncapsulationKey>, Error> {
                    let key = public_key.try_into().map_err(|_| Error::InvalidKey)?;
                    Ok(Box::new(Public::new(key).map_err(|_| Error::InvalidKey)?))
                }
            }

            impl EncapsulationKey for Public {
                fn encapsulate(
                    &self,
                    rng: &mut dyn CryptoRng,
                    ciphertext: &mut [u8],
                ) -> Result<Secret, Error> {
                    let randomness = Secret::random(rng);
                    let (encoded, secret) = self.encapsulate_deterministic((&randomness.0).into());
                    ciphertext.copy_from_slice(&encoded);
                    Ok(Secret(secret.into()))
                }
            }

            impl DecapsulationKey for Pair {
                fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error> {
                    let ciphertext = ciphertext.try_into().map_err(|_| Error::Malformed)?;
                    Ok(Secret(Decapsulate::decapsulate(self, ciphertext).into()))
                }
            }
        }
    };
}

size!(mlkem512, K512, MlKem512);
size!(mlkem768, K768, MlKem768);
size!(mlkem1024, K1024, MlKem1024);
