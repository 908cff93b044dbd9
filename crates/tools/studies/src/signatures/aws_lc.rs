//! The classical signatures, from AWS-LC, in the encodings of TLS 1.3.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    self as aws, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair as _, RsaKeyPair,
    UnparsedPublicKey,
};

use super::{KeyPair, Scheme};

pub const P256: Ecdsa = Ecdsa(&aws::ECDSA_P256_SHA256_ASN1_SIGNING, [65, 32, 72]);
pub const P384: Ecdsa = Ecdsa(&aws::ECDSA_P384_SHA384_ASN1_SIGNING, [97, 48, 104]);
pub const P521: Ecdsa = Ecdsa(&aws::ECDSA_P521_SHA512_ASN1_SIGNING, [133, 66, 139]);
/// What PKCS #1 adds to a modulus: the exponent and DER's framing.
const RSA_KEY_FRAMING: usize = 14;

pub struct Ed25519;

/// With its [`Scheme::lengths`]: an uncompressed point, a scalar, and two scalars in DER.
pub struct Ecdsa(&'static EcdsaSigningAlgorithm, [usize; 3]);

/// With PSS and SHA-256.
pub struct Rsa(pub KeySize);

impl Scheme for Ed25519 {
    fn lengths(&self) -> [usize; 3] {
        [32, 32, 64]
    }

    fn generate(&self) -> anyhow::Result<KeyPair> {
        let secret = Ed25519KeyPair::generate()?;
        let public = secret.public_key().as_ref().to_vec();
        Ok(KeyPair::new(public, move |message| Ok(secret.sign(message).as_ref().to_vec())))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&aws::ED25519, public_key).verify(message, signature).is_ok()
    }
}

impl Scheme for Ecdsa {
    fn lengths(&self) -> [usize; 3] {
        self.1
    }

    fn generate(&self) -> anyhow::Result<KeyPair> {
        let secret = EcdsaKeyPair::generate(self.0)?;
        Ok(KeyPair::new(secret.public_key().as_ref().to_vec(), move |message| {
            Ok(secret.sign(&SystemRandom::new(), message)?.as_ref().to_vec())
        }))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&**self.0, public_key).verify(message, signature).is_ok()
    }
}

impl Scheme for Rsa {
    fn lengths(&self) -> [usize; 3] {
        [self.0.len() + RSA_KEY_FRAMING, self.0.len(), self.0.len()]
    }

    fn generate(&self) -> anyhow::Result<KeyPair> {
        let secret = RsaKeyPair::generate(self.0)?;
        Ok(KeyPair::new(secret.public_key().as_ref().to_vec(), move |message| {
            let mut signature = vec![0; secret.public_modulus_len()];
            secret.sign(&aws::RSA_PSS_SHA256, &SystemRandom::new(), message, &mut signature)?;
            Ok(signature)
        }))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&aws::RSA_PSS_2048_8192_SHA256, public_key);
        key.verify(message, signature).is_ok()
    }
}
