//! NTRU and NewHope from PQClean, as liboqs has dropped both.

use pqcrypto_newhope::newhope512cca;
use pqcrypto_ntru::ntruhps2048509;
use pqcrypto_traits::kem::{Ciphertext, PublicKey, SharedSecret};
use pqntor_handshake::CryptoRng;
use pqntor_handshake::kem::Secret;

use super::Library;

macro_rules! pqclean {
    ($name:ident, $kem:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Library for $name {
            type Public = $kem::PublicKey;
            type Secret = $kem::SecretKey;

            fn lengths(self) -> [usize; 3] {
                [$kem::public_key_bytes(), $kem::secret_key_bytes(), $kem::ciphertext_bytes()]
            }

            fn generate(self, _: &mut dyn CryptoRng) -> Option<(Vec<u8>, Self::Secret)> {
                let (public, secret) = $kem::keypair();
                Some((public.as_bytes().to_vec(), secret))
            }

            fn parse(self, public_key: &[u8]) -> Option<Self::Public> {
                PublicKey::from_bytes(public_key).ok()
            }

            fn encapsulate(
                self,
                key: &Self::Public,
                _: &mut dyn CryptoRng,
            ) -> Option<(Vec<u8>, Secret)> {
                let (secret, ciphertext) = $kem::encapsulate(key);
                Some((ciphertext.as_bytes().to_vec(), Secret::new(secret.as_bytes())))
            }

            fn decapsulate(self, key: &Self::Secret, ciphertext: &[u8]) -> Option<Secret> {
                let ciphertext = Ciphertext::from_bytes(ciphertext).ok()?;
                Some(Secret::new($kem::decapsulate(&ciphertext, key).as_bytes()))
            }
        }
    };
}

pqclean!(Ntru, ntruhps2048509);
pqclean!(NewHope, newhope512cca);
