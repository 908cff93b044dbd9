//! A relay's medium-term onion keys: one X25519 key, and one ML-KEM key of each size.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hkdf::Hkdf;
use rand_core::{CryptoRng, TryCryptoRng, TryRng};
use sha2::{Digest, Sha256};

use crate::kem_traits::{DecapsulationKey, EncapsulationKey, Kem};
use crate::secret::Secret;
use crate::{Error, MlKem, Suite, x25519};

/// The onion keys that a relay publishes.
///
/// Clones share their ML-KEM keys. Each is held as its encoding, and unpacked when first used.
#[derive(Clone, PartialEq, Eq)]
pub struct OnionPublicKeys {
    ntor: [u8; 32],
    ml_kem: [Option<Arc<KemPublic>>; 3],
}

/// The secret halves of a relay's onion keys, all derived from one seed.
///
/// Clones share the keys, and the last one to be dropped wipes them.
#[derive(Clone)]
pub struct OnionSecretKeys(Arc<SecretKeys>);

impl OnionPublicKeys {
    /// The keys of a relay that has only Tor's X25519 `ntor-onion-key`.
    pub fn new(ntor: [u8; 32]) -> Self {
        Self { ntor, ml_kem: Default::default() }
    }

    /// Adds an encoded ML-KEM key, once it has passed the checks of FIPS 203, section 7.2.
    pub fn with_ml_kem(mut self, size: MlKem, key: &[u8]) -> Result<Self, Error> {
        size.kem().validate(key)?;
        self.ml_kem[size as usize] = Some(Arc::new(KemPublic::new(key.into())));
        Ok(self)
    }

    /// The X25519 key.
    pub fn ntor(&self) -> &[u8; 32] {
        &self.ntor
    }

    /// The encoded ML-KEM key of one size.
    pub fn ml_kem(&self, size: MlKem) -> Option<&[u8]> {
        self.kem_key(size).ok().map(|key| &*key.encoded)
    }

    /// Whether every key that `suite` needs is here.
    pub fn supports(&self, suite: Suite) -> bool {
        !suite.is_authenticated() || suite.ml_kem().is_none_or(|size| self.kem_key(size).is_ok())
    }

    pub(crate) fn kem_key(&self, size: MlKem) -> Result<&KemPublic, Error> {
        self.ml_kem[size as usize].as_deref().ok_or(Error::MissingOnionKey)
    }
}

impl OnionSecretKeys {
    /// Makes new keys.
    pub fn generate(rng: &mut dyn CryptoRng) -> Self {
        Self::from_seed(Secret::random(rng).expose())
    }

    /// Restores keys from their [`seed`](Self::seed). Every release derives the same keys from it.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let kdf = Hkdf::<Sha256>::new(Some(b"pqntor-1 onion keys"), seed);
        let mut ntor_secret = Secret::random(&mut Derived(&kdf, "X25519"));
        ntor_secret.0[0] &= 0xf8;
        ntor_secret.0[31] = ntor_secret.0[31] & 0x7f | 0x40;
        let ntor = x25519::KeyPair::from_secret(&ntor_secret);
        let ml_kem = MlKem::ALL.map(|size| {
            KemPair::generate(size.kem(), &mut Derived(&kdf, &size.to_string()))
                .expect("ML-KEM takes any seed")
        });
        let public = OnionPublicKeys {
            ntor: ntor.public,
            ml_kem: ml_kem.each_ref().map(|pair| Some(pair.public.clone())),
        };
        Self(Arc::new(SecretKeys { seed: Secret(*seed), ntor_secret, ntor, ml_kem, public }))
    }

    /// The secret to store.
    pub fn seed(&self) -> &[u8; 32] {
        self.0.seed.expose()
    }

    /// The keys to publish.
    pub fn public(&self) -> &OnionPublicKeys {
        &self.0.public
    }

    /// The clamped X25519 scalar, which signs a Tor descriptor's `ntor-onion-key-crosscert`.
    pub fn ntor_secret(&self) -> &[u8; 32] {
        self.0.ntor_secret.expose()
    }

    pub(crate) fn ntor(&self) -> &x25519::KeyPair {
        &self.0.ntor
    }

    pub(crate) fn kem_pair(&self, size: MlKem) -> &KemPair {
        &self.0.ml_kem[size as usize]
    }
}

impl fmt::Debug for OnionPublicKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = MlKem::ALL.into_iter().filter(|&s| self.kem_key(s).is_ok()).collect();
        f.debug_struct("OnionPublicKeys").field("ntor", &self.ntor).field("ml_kem", &sizes).finish()
    }
}

impl fmt::Debug for OnionSecretKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnionSecretKeys").field("public", self.public()).finish_non_exhaustive()
    }
}

/// A validated onion key of any KEM.
pub(crate) struct KemPublic {
    pub(crate) encoded: Box<[u8]>,
    pub(crate) digest: [u8; 32],
    unpacked: OnceLock<Result<Box<dyn EncapsulationKey>, Error>>,
}

/// Both halves of an onion key of any KEM.
pub(crate) struct KemPair {
    pub(crate) public: Arc<KemPublic>,
    pub(crate) secret: Box<dyn DecapsulationKey>,
}

impl KemPublic {
    pub(crate) fn new(encoded: Box<[u8]>) -> Self {
        Self { digest: Sha256::digest(&encoded).into(), encoded, unpacked: OnceLock::new() }
    }

    /// `kem` must be the one that this key belongs to.
    pub(crate) fn unpacked(&self, kem: &dyn Kem) -> Result<&dyn EncapsulationKey, Error> {
        self.unpacked.get_or_init(|| kem.unpack(&self.encoded)).as_deref().map_err(|error| *error)
    }
}

impl PartialEq for KemPublic {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for KemPublic {}

impl KemPair {
    pub(crate) fn generate(kem: &dyn Kem, rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        let mut encoded = vec![0; kem.public_key_len()];
        let secret = kem.generate(rng, &mut encoded)?;
        Ok(Self { public: Arc::new(KemPublic::new(encoded.into())), secret })
    }
}

struct SecretKeys {
    seed: Secret,
    ntor_secret: Secret,
    ntor: x25519::KeyPair,
    ml_kem: [KemPair; 3],
    public: OnionPublicKeys,
}

/// Answers a key generation's one draw with HKDF output under a label.
pub(crate) struct Derived<'a>(pub(crate) &'a Hkdf<Sha256>, pub(crate) &'a str);

impl TryRng for Derived<'_> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        let label = std::mem::take(&mut self.1);
        assert!(!label.is_empty(), "a second draw would repeat the first");
        self.0.expand(label.as_bytes(), out).expect("a seed is far below HKDF's limit");
        Ok(())
    }
}

impl TryCryptoRng for Derived<'_> {}
