//! RSA-OAEP as a KEM. The public key is the modulus, and the secret key the private exponent.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, OaepPublicEncryptingKey,
    PrivateDecryptingKey, PublicKeyComponents,
};
use pqntor_handshake::CryptoRng;
use pqntor_handshake::kem::Secret;
use rsa::BoxedUint;
use rsa::pkcs8::DecodePublicKey;
use rsa::traits::PublicKeyParts;
use sha2::Sha256;

use super::Library;

/// 65537.
const EXPONENT: &[u8] = &[1, 0, 1];

#[derive(Clone, Copy)]
pub struct Rsa(pub KeySize);

/// AWS-LC refuses keys this short.
#[derive(Clone, Copy)]
pub struct Rsa1024;

impl Library for Rsa {
    type Public = OaepPublicEncryptingKey;
    type Secret = OaepPrivateDecryptingKey;

    fn lengths(self) -> [usize; 3] {
        [self.0.len(); 3]
    }

    fn generate(self, _: &mut dyn CryptoRng) -> Option<(Vec<u8>, Self::Secret)> {
        let secret = PrivateDecryptingKey::generate(self.0).ok()?;
        let public = secret.public_key().as_der().ok()?;
        let public = rsa::PublicKey::from_public_key_der(public.as_ref()).ok()?;
        Some((public.n_bytes().into(), OaepPrivateDecryptingKey::new(secret).ok()?))
    }

    fn parse(self, public_key: &[u8]) -> Option<Self::Public> {
        let key = PublicKeyComponents { n: public_key, e: EXPONENT }.try_into().ok()?;
        OaepPublicEncryptingKey::new(key).ok()
    }

    fn encapsulate(self, key: &Self::Public, rng: &mut dyn CryptoRng) -> Option<(Vec<u8>, Secret)> {
        let (secret, mut ciphertext) = (draw(rng), vec![0; self.0.len()]);
        key.encrypt(&OAEP_SHA256_MGF1SHA256, secret.expose(), &mut ciphertext, None).ok()?;
        Some((ciphertext, secret))
    }

    fn decapsulate(self, key: &Self::Secret, ciphertext: &[u8]) -> Option<Secret> {
        let room = &mut vec![0; self.0.len()];
        Some(Secret::new(key.decrypt(&OAEP_SHA256_MGF1SHA256, ciphertext, room, None).ok()?))
    }
}

impl Library for Rsa1024 {
    type Public = rsa::PublicKey;
    type Secret = rsa::PrivateKey;

    fn lengths(self) -> [usize; 3] {
        [128; 3]
    }

    fn generate(self, rng: &mut dyn CryptoRng) -> Option<(Vec<u8>, Self::Secret)> {
        let secret = rsa::PrivateKey::new(rng, 1024).ok()?;
        Some((secret.n_bytes().into(), secret))
    }

    fn parse(self, public_key: &[u8]) -> Option<Self::Public> {
        let [modulus, exponent] = [public_key, EXPONENT].map(BoxedUint::from_be_slice_vartime);
        Some(rsa::PublicKey::new_unchecked(modulus, exponent))
    }

    fn encapsulate(self, key: &Self::Public, rng: &mut dyn CryptoRng) -> Option<(Vec<u8>, Secret)> {
        let secret = draw(rng);
        Some((key.oaep_encrypt_with_rng::<Sha256, _>(rng, secret.expose()).ok()?, secret))
    }

    fn decapsulate(self, key: &Self::Secret, ciphertext: &[u8]) -> Option<Secret> {
        Some(Secret::new(&key.oaep_decrypt::<Sha256>(ciphertext).ok()?))
    }
}

fn draw(rng: &mut dyn CryptoRng) -> Secret {
    let mut bytes = [0; 32];
    rng.fill_bytes(&mut bytes);
    Secret::new(&bytes)
}
