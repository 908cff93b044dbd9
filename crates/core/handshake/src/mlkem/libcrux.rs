//! Seeded ML-KEM from libcrux, in AVX2 or NEON.

use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::Backend;
use crate::kem_traits::{DecapsulationKey, EncapsulationKey, Kem};
use crate::secret::Secret;
use crate::{Error, MlKem};

/// The only way to the vector code, which doesn't check the CPU itself.
pub(super) fn backend() -> Option<&'static Backend> {
    static BACKEND: Backend = Backend {
        name: if cfg!(target_arch = "x86_64") { "avx2" } else { "neon" },
        sizes: [&mlkem512::Size, &mlkem768::Size, &mlkem1024::Size],
    };
    is_supported().then_some(&BACKEND)
}

/// All of x86-64-v3, for which `.cargo/rustc.sh` compiles the library.
#[cfg(target_arch = "x86_64")]
fn is_supported() -> bool {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    has!("cmpxchg16b", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3")
        && has!("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
}

#[cfg(target_arch = "aarch64")]
fn is_supported() -> bool {
    std::arch::is_aarch64_feature_detected!("neon")
}

macro_rules! size {
    ($module:ident, $size:ident, $public:ident, $pair:ident) => {
        mod $module {
            #[cfg(target_arch = "x86_64")]
            use libcrux_ml_kem::$module::avx2::{self as packed, unpacked};
            #[cfg(target_arch = "aarch64")]
            use libcrux_ml_kem::$module::neon::{self as packed, unpacked};

            use super::*;

            pub(super) struct Size;

            #[derive(Default)]
            struct Public(unpacked::$public);

            #[derive(Default)]
            struct Pair(unpacked::$pair);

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
                    let mut pair = Box::<Pair>::default();
                    unpacked::generate_key_pair_mut(*seed, &mut pair.0);
                    let encoded = unpacked::key_pair_serialized_public_key(&pair.0);
                    public_key.copy_from_slice(encoded.as_slice());
                    Ok(pair)
                }

                fn validate(&self, public_key: &[u8]) -> Result<(), Error> {
                    let key = public_key.try_into().map_err(|_| Error::InvalidKey)?;
                    packed::validate_public_key(&key).then_some(()).ok_or(Error::InvalidKey)
                }

                fn unpack(&self, public_key: &[u8]) -> Result<Box<dyn EncapsulationKey>, Error> {
                    let key = public_key.try_into().map_err(|_| Error::InvalidKey)?;
                    let mut public = Box::<Public>::default();
                    unpacked::unpacked_public_key(&key, &mut public.0);
                    Ok(public)
                }

                fn encapsulate(
                    &self,
                    public_key: &[u8],
                    rng: &mut dyn CryptoRng,
                    ciphertext: &mut [u8],
                ) -> Result<Secret, Error> {
                    let key = public_key.try_into().map_err(|_| Error::InvalidKey)?;
                    let (encoded, secret) = packed::encapsulate(&key, Secret::random(rng).0);
                    ciphertext.copy_from_slice(encoded.as_slice());
                    Ok(Secret(secret))
                }
            }

            impl EncapsulationKey for Public {
                fn encapsulate(
                    &self,
                    rng: &mut dyn CryptoRng,
                    ciphertext: &mut [u8],
                ) -> Result<Secret, Error> {
                    let (encoded, secret) = unpacked::encapsulate(&self.0, Secret::random(rng).0);
                    ciphertext.copy_from_slice(encoded.as_slice());
                    Ok(Secret(secret))
                }
            }

            impl DecapsulationKey for Pair {
                fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error> {
                    let ciphertext = ciphertext.try_into().map_err(|_| Error::Malformed)?;
                    Ok(Secret(unpacked::decapsulate(&self.0, &ciphertext)))
                }
            }

            impl Drop for Pair {
                /// libcrux doesn't wipe its keys, so a zero key is written over this one.
                fn drop(&mut self) {
                    self.0.private_key = unpacked::$pair::default().private_key;
                    zeroize::optimization_barrier(&self.0.private_key);
                }
            }
        }
    };
}

size!(mlkem512, K512, MlKem512PublicKeyUnpacked, MlKem512KeyPairUnpacked);
size!(mlkem768, K768, MlKem768PublicKeyUnpacked, MlKem768KeyPairUnpacked);
size!(mlkem1024, K1024, MlKem1024PublicKeyUnpacked, MlKem1024KeyPairUnpacked);
