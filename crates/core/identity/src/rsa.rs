//! RSA keys with Tor's legacy signatures: PKCS#1 v1.5 padding around a bare digest.

use std::fmt;

use aws_lc_rs::encoding::AsDer;
use rand::CryptoRng;
use rsa::pkcs1::{
    DecodeRsaPrivateKey, DecodeRsaPublicKey, EncodeRsaPrivateKey, EncodeRsaPublicKey,
};
use rsa::pkcs8::DecodePrivateKey;
use rsa::traits::PublicKeyParts;
use rsa::{BoxedUint, Pkcs1v15Sign};
use sha1::{Digest, Sha1};
use zeroize::Zeroizing;

use crate::{Error, RsaId};

/// The modulus sizes that Tor's formats call for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RsaSize {
    /// Relay identities and TAP keys.
    Bits1024,
    /// TLS keys and the keys of an authority.
    Bits2048,
}

/// An RSA public key of 1,024 to 8,192 bits, with exponent 65537.
#[derive(Clone, PartialEq, Eq)]
pub struct RsaPublicKey {
    id: RsaId,
    der: Vec<u8>,
    key: rsa::PublicKey,
}

/// An RSA secret key, wiped on drop.
pub struct RsaKeyPair {
    key: rsa::PrivateKey,
    public: RsaPublicKey,
}

impl RsaPublicKey {
    /// Reads a PKCS#1 `RSAPublicKey`.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let key = rsa::PublicKey::from_pkcs1_der(der);
        Self::new(key.map_err(|_| Error::Malformed("RSA public key"))?)
    }

    /// The PKCS#1 encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    pub fn id(&self) -> RsaId {
        self.id
    }

    pub fn bits(&self) -> u32 {
        self.key.n().bit_width()
    }

    /// Checks that this key signed exactly `digest`.
    pub fn verify(&self, digest: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.key
            .verify(Pkcs1v15Sign::new_unprefixed(), digest, signature)
            .map_err(|_| Error::BadSignature("an RSA-signed message"))
    }

    fn new(key: rsa::PublicKey) -> Result<Self, Error> {
        if *key.e() != BoxedUint::from(65537u32) {
            return Err(Error::Malformed("RSA key, whose exponent must be 65537"));
        }
        let der = key.to_pkcs1_der().map_err(|_| Error::Malformed("RSA public key"))?.into_vec();
        Ok(Self { id: RsaId(Sha1::digest(&der).into()), der, key })
    }
}

impl RsaKeyPair {
    /// Makes a key. A 2,048-bit one comes from aws-lc, which is the quicker but takes no `rng`
    /// and makes no smaller size.
    pub fn generate(size: RsaSize, rng: &mut impl CryptoRng) -> Self {
        let key = match size {
            RsaSize::Bits1024 => rsa::PrivateKey::new(rng, 1024).ok(),
            RsaSize::Bits2048 => generate_2048(),
        };
        key.and_then(|key| Self::new(key).ok()).expect("RSA keys of this size can be made")
    }

    /// Reads a PKCS#1 `RSAPrivateKey`.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let key = rsa::PrivateKey::from_pkcs1_der(der);
        Self::new(key.map_err(|_| Error::Malformed("RSA secret key"))?)
    }

    /// The secret to store, in PKCS#1.
    pub fn to_der(&self) -> Zeroizing<Vec<u8>> {
        self.key.to_pkcs1_der().expect("a two-prime key has an encoding").to_bytes()
    }

    pub fn public(&self) -> &RsaPublicKey {
        &self.public
    }

    /// Signs a digest of at most 117 bytes. The `rsa` crate's timing may depend on its input, so
    /// never sign, on demand, bytes that a peer chose.
    pub fn sign(&self, digest: &[u8]) -> Vec<u8> {
        self.sign_padded(Pkcs1v15Sign::new_unprefixed(), digest)
    }

    pub(crate) fn sign_padded(&self, padding: Pkcs1v15Sign, digest: &[u8]) -> Vec<u8> {
        self.key.sign(padding, digest).expect("a digest fits the modulus")
    }

    fn new(key: rsa::PrivateKey) -> Result<Self, Error> {
        Ok(Self { public: RsaPublicKey::new(key.to_public_key())?, key })
    }
}

impl fmt::Debug for RsaPublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RsaPublicKey({})", self.id)
    }
}

impl fmt::Debug for RsaKeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RsaKeyPair").field("id", &self.public.id).finish_non_exhaustive()
    }
}

fn generate_2048() -> Option<rsa::PrivateKey> {
    let pair = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).ok()?;
    rsa::PrivateKey::from_pkcs8_der(pair.as_der().ok()?.as_ref()).ok()
}
