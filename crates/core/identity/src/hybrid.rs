//! ML-DSA-65 + Ed25519 signatures, which hold while either scheme does.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::signature::{
    KeyPair, ML_DSA_65, ML_DSA_65_SIGNING, PqdsaKeyPair, UnparsedPublicKey,
};
use rand::CryptoRng;
use sha2::{Digest, Sha256, Sha512};
use zeroize::Zeroizing;

use crate::ed25519::random_seed;
use crate::{Ed25519Id, Ed25519KeyPair, Error, PqId};

/// An ML-DSA-65 public key followed by an Ed25519 one. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct HybridPublicKey {
    id: PqId,
    ed25519: Ed25519Id,
    bytes: Arc<[u8]>,
}

/// The secret halves of a [`HybridPublicKey`], wiped on drop.
pub struct HybridKeyPair {
    ml_dsa_seed: Zeroizing<[u8; 32]>,
    ml_dsa: PqdsaKeyPair,
    ed25519: Ed25519KeyPair,
    public: HybridPublicKey,
}

const ML_DSA_KEY_LEN: usize = 1952;
const ML_DSA_SIGNATURE_LEN: usize = 3309;

impl HybridPublicKey {
    pub const LEN: usize = ML_DSA_KEY_LEN + 32;
    pub const SIGNATURE_LEN: usize = ML_DSA_SIGNATURE_LEN + 64;

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let ed25519 = bytes.get(ML_DSA_KEY_LEN..).and_then(|rest| rest.try_into().ok());
        let ed25519 = Ed25519Id(ed25519.ok_or(Error::Malformed("ML-DSA-65 + Ed25519 key"))?);
        Ok(Self { id: PqId(Sha256::digest(bytes).into()), ed25519, bytes: bytes.into() })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn id(&self) -> PqId {
        self.id
    }

    /// The classical half. For a relay it is the Ed25519 identity that stock tor sees.
    pub fn ed25519(&self) -> Ed25519Id {
        self.ed25519
    }

    /// Checks both halves of a signature that was made with the same `context`.
    pub fn verify(&self, context: &str, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        let refused = Error::BadSignature("an ML-DSA-65 + Ed25519-signed message");
        let (ml_dsa, ed25519) =
            signature.split_at_checked(ML_DSA_SIGNATURE_LEN).ok_or(refused.clone())?;
        let signed = self.signed_bytes(context, message);
        let key = UnparsedPublicKey::new(&ML_DSA_65, &self.bytes[..ML_DSA_KEY_LEN]);
        let valid =
            self.ed25519.verify(&signed, ed25519).is_ok() && key.verify(&signed, ml_dsa).is_ok();
        valid.then_some(()).ok_or(refused)
    }

    /// Naming the whole key keeps either half from being reused alone or beside another key.
    fn signed_bytes(&self, context: &str, message: &[u8]) -> Vec<u8> {
        let label = b"pqntor hybrid signature v1\0";
        [&label[..], &self.id.0, &Sha512::digest(message), context.as_bytes()].concat()
    }
}

impl HybridKeyPair {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self::from_seeds(&random_seed(rng), &random_seed(rng))
    }

    /// Expands a FIPS 204 seed and an RFC 8032 private key.
    pub fn from_seeds(ml_dsa_seed: &[u8; 32], ed25519_seed: &[u8; 32]) -> Self {
        Self::from_parts(ml_dsa_seed, Ed25519KeyPair::from_seed(ed25519_seed))
    }

    /// Puts an ML-DSA key beside an Ed25519 one that exists already.
    pub fn from_parts(ml_dsa_seed: &[u8; 32], ed25519: Ed25519KeyPair) -> Self {
        let ml_dsa = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, ml_dsa_seed)
            .expect("any 32 bytes are an ML-DSA seed");
        let bytes = [ml_dsa.public_key().as_ref(), &ed25519.id().0].concat();
        let public = HybridPublicKey::from_bytes(&bytes).expect("both halves have fixed lengths");
        Self { ml_dsa_seed: Zeroizing::new(*ml_dsa_seed), ml_dsa, ed25519, public }
    }

    /// The secret to store, beside that of [`Self::ed25519`].
    pub fn ml_dsa_seed(&self) -> &[u8; 32] {
        &self.ml_dsa_seed
    }

    /// The classical half, which also signs a relay's Tor certificates.
    pub fn ed25519(&self) -> &Ed25519KeyPair {
        &self.ed25519
    }

    pub fn public(&self) -> &HybridPublicKey {
        &self.public
    }

    /// Signs `message` for the one purpose that `context` names. ML-DSA is hedged with the back
    /// end's own randomness, so no two signatures are alike.
    pub fn sign(&self, context: &str, message: &[u8]) -> Vec<u8> {
        let signed = self.public.signed_bytes(context, message);
        let mut signature = vec![0; ML_DSA_SIGNATURE_LEN];
        self.ml_dsa.sign(&signed, &mut signature).expect("the buffer fits an ML-DSA-65 signature");
        signature.extend(self.ed25519.sign(&signed));
        signature
    }
}

impl fmt::Debug for HybridPublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HybridPublicKey({})", self.id)
    }
}

impl fmt::Debug for HybridKeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HybridKeyPair").field("id", &self.public.id).finish_non_exhaustive()
    }
}
