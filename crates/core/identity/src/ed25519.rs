//! Ed25519 keys and signatures.

use std::fmt;

use aws_lc_rs::signature::{self, ED25519, KeyPair, UnparsedPublicKey};
use curve25519_dalek::Scalar;
use ed25519_dalek::VerifyingKey;
use ed25519_dalek::hazmat::{ExpandedSecretKey, raw_sign};
use rand::CryptoRng;
use sha2::Sha512;
use zeroize::Zeroizing;

use crate::{Ed25519Id, Error};

/// An Ed25519 secret key, wiped on drop.
pub struct Ed25519KeyPair {
    secret: Zeroizing<Vec<u8>>,
    signer: Signer,
    id: Ed25519Id,
}

enum Signer {
    Seeded(signature::Ed25519KeyPair),
    /// aws-lc, the quicker, cannot sign without the seed.
    Expanded(Box<(ExpandedSecretKey, VerifyingKey)>),
}

impl Ed25519KeyPair {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self::from_seed(&random_seed(rng))
    }

    /// Expands an RFC 8032 private key.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = signature::Ed25519KeyPair::from_seed_unchecked(seed)
            .expect("any 32 bytes are an Ed25519 seed");
        let id = Ed25519Id(pair.public_key().as_ref().try_into().expect("a 32-byte public key"));
        Self { secret: Zeroizing::new(seed.into()), signer: Signer::Seeded(pair), id }
    }

    /// Takes the scalar and the nonce key, the form in which tor keeps its keys.
    pub fn from_expanded(expanded: &[u8; 64]) -> Self {
        Self::from_parts(expanded, ExpandedSecretKey::from_bytes(expanded))
    }

    /// Like [`Self::from_expanded`], but leaves the scalar unclamped, as a blinded key needs.
    ///
    /// Such a key is not for storing: [`Self::from_secret`] would clamp it.
    pub fn from_unclamped(expanded: &[u8; 64]) -> Self {
        let mut secret = ExpandedSecretKey::from_bytes(expanded);
        secret.scalar = Scalar::from_bytes_mod_order(*expanded.first_chunk().expect("32 of 64"));
        Self::from_parts(expanded, secret)
    }

    fn from_parts(expanded: &[u8; 64], secret: ExpandedSecretKey) -> Self {
        let public = VerifyingKey::from(&secret);
        let signer = Signer::Expanded(Box::new((secret, public)));
        Self { secret: Zeroizing::new(expanded.into()), signer, id: Ed25519Id(public.to_bytes()) }
    }

    /// Reads what [`Self::secret`] gave.
    pub fn from_secret(secret: &[u8]) -> Result<Self, Error> {
        let seeded = secret.try_into().map(Self::from_seed);
        let key = seeded.or_else(|_| secret.try_into().map(Self::from_expanded));
        key.map_err(|_| Error::Malformed("Ed25519 secret key"))
    }

    /// The secret to store: the seed, or the expanded key if that is all we have.
    pub fn secret(&self) -> &[u8] {
        &self.secret
    }

    /// The public key.
    pub fn id(&self) -> Ed25519Id {
        self.id
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        match &self.signer {
            Signer::Seeded(pair) => pair.sign(message).as_ref().try_into().expect("64 bytes"),
            Signer::Expanded(pair) => raw_sign::<Sha512>(&pair.0, message, &pair.1).to_bytes(),
        }
    }
}

impl Ed25519Id {
    /// Checks that this key made `signature` over `message`.
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        UnparsedPublicKey::new(&ED25519, &self.0)
            .verify(message, signature)
            .map_err(|_| Error::BadSignature("an Ed25519-signed message"))
    }
}

impl fmt::Debug for Ed25519KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ed25519KeyPair").field("id", &self.id).finish_non_exhaustive()
    }
}

pub(crate) fn random_seed(rng: &mut impl CryptoRng) -> Zeroizing<[u8; 32]> {
    let mut seed = Zeroizing::new([0; 32]);
    rng.fill_bytes(&mut *seed);
    seed
}
