//! A service's long-term secret keys, and the forms in which tor stores them.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use curve25519_dalek::{EdwardsPoint, Scalar};
use hkdf::Hkdf;
use pqntor_handshake::ServiceSecretKey;
use rand::CryptoRng;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::address::Address;
use crate::commitment::{PqKey, tweak};
use crate::symmetric::{random, same};

/// The 64 bytes that tor keeps as a service's key: the address's scalar, and 32 more.
///
/// Tor uses those only to make its signatures' nonces. In a committed key they are the seed from
/// which everything else is derived, so that whatever stores tor's keys stores ours.
#[derive(Clone)]
pub struct IdentityKey {
    bytes: Zeroizing<[u8; 64]>,
    address: Address,
}

/// All that a service keeps for good: its identity, and the ML-KEM key that it proves itself with.
#[derive(Clone, Debug)]
pub struct ServiceKeys {
    identity: IdentityKey,
    pq_secret: ServiceSecretKey,
    pq_key: PqKey,
}

/// Why a stored key was refused. No variant repeats any of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("it does not begin with \"{0}\", so it is not that kind of key")]
    Header(&'static str),
    #[error("it has {found} bytes and should have {expected}: it is cut short or was edited")]
    Length { found: usize, expected: usize },
    #[error("it is not 64 bytes in base64")]
    Base64,
    #[error("it is damaged: no address belongs to it")]
    Unusable,
}

const SECRET_HEADER: &str = "== ed25519v1-secret: type0 ==";
const PUBLIC_HEADER: &str = "== ed25519v1-public: type0 ==";
const HEADER_LEN: usize = 32;

impl IdentityKey {
    /// Takes the scalar as it is, unclamped, as tor does.
    pub fn from_bytes(bytes: &[u8; 64]) -> Result<Self, KeyError> {
        let point = EdwardsPoint::mul_base(&scalar(bytes));
        let address = Address::from_key(point.compress().0).map_err(|_| KeyError::Unusable)?;
        Ok(Self { bytes: Zeroizing::new(*bytes), address })
    }

    /// Reads the contents of `hs_ed25519_secret_key`.
    pub fn from_file(file: &[u8]) -> Result<Self, KeyError> {
        Self::from_bytes(untag(SECRET_HEADER, file)?)
    }

    /// Reads what follows `ED25519-V3:` in `ADD_ONION`, with or without its padding.
    pub fn from_base64(text: &str) -> Result<Self, KeyError> {
        let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('='));
        let bytes = Zeroizing::new(bytes.map_err(|_| KeyError::Base64)?);
        Self::from_bytes(bytes[..].try_into().map_err(|_| KeyError::Base64)?)
    }

    /// The contents of `hs_ed25519_secret_key`.
    pub fn to_file(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(tag(SECRET_HEADER, &*self.bytes))
    }

    /// What follows `ED25519-V3:` in `ADD_ONION`.
    pub fn to_base64(&self) -> Zeroizing<String> {
        Zeroizing::new(STANDARD.encode(&self.bytes[..]))
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub(crate) fn scalar(&self) -> Zeroizing<Scalar> {
        scalar(&self.bytes)
    }

    pub(crate) fn second_half(&self) -> &[u8; 32] {
        self.bytes.last_chunk().expect("32 of 64")
    }
}

impl Address {
    /// Reads the contents of `hs_ed25519_public_key`.
    pub fn from_key_file(file: &[u8]) -> Result<Self, KeyError> {
        Self::from_key(*untag(PUBLIC_HEADER, file)?).map_err(|_| KeyError::Unusable)
    }

    /// The contents of `hs_ed25519_public_key`.
    pub fn to_key_file(&self) -> Vec<u8> {
        tag(PUBLIC_HEADER, self.key())
    }
}

impl ServiceKeys {
    /// Makes a new service, whose address commits to its ML-KEM key.
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self::from_seed(&Zeroizing::new(random(rng)))
    }

    /// Derives a committed service. Every release derives the same one from a seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        // K1. The labels are the steps in `docs/onion-protocol.md`.
        let pq_secret = ServiceSecretKey::from_seed(seed);
        // K2
        let mut wide = Zeroizing::new([0; 64]);
        let kdf = Hkdf::<Sha256>::new(Some(b"pqntor-1 onion service"), seed);
        kdf.expand(b"base", &mut *wide).expect("64 bytes are far below HKDF's limit");
        let base_secret = Zeroizing::new(Scalar::from_bytes_mod_order_wide(&wide));
        let base = EdwardsPoint::mul_base(&base_secret).compress().0;
        // K3
        let secret = Zeroizing::new(*base_secret + tweak(&base, &pq_secret.public()));

        let mut bytes = Zeroizing::new([0; 64]);
        bytes[..32].copy_from_slice(secret.as_bytes());
        bytes[32..].copy_from_slice(seed);
        let identity = IdentityKey::from_bytes(&bytes).expect("a hash does not hit zero");
        let pq_key = PqKey::committed(&identity.address, pq_secret.public(), base);
        Self { identity, pq_secret, pq_key: pq_key.expect("the address was made so") }
    }

    /// Restores a committed service from its stored key.
    ///
    /// `None` means that tor made the key, or that it is damaged. Only a record kept beside the
    /// key can tell which, and a damaged key must not be passed to [`Self::imported`].
    pub fn committed(identity: &IdentityKey) -> Option<Self> {
        let keys = Self::from_seed(identity.second_half());
        same(&*keys.identity.bytes, &*identity.bytes).then_some(keys)
    }

    /// A service whose address commits to nothing. `pq_seed` is 32 random bytes, which the caller
    /// keeps as secret as the identity: the [pin](PqKey::pin) changes with them.
    pub fn imported(identity: IdentityKey, pq_seed: &[u8; 32]) -> Self {
        let pq_secret = ServiceSecretKey::from_seed(pq_seed);
        Self { identity, pq_key: PqKey::uncommitted(pq_secret.public()), pq_secret }
    }

    pub fn identity(&self) -> &IdentityKey {
        &self.identity
    }

    pub fn address(&self) -> Address {
        self.identity.address
    }

    /// What the descriptor publishes.
    pub fn pq_key(&self) -> &PqKey {
        &self.pq_key
    }

    /// What the upgrade needs.
    pub fn pq_secret(&self) -> &ServiceSecretKey {
        &self.pq_secret
    }
}

impl fmt::Debug for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdentityKey").finish_non_exhaustive()
    }
}

fn scalar(key: &[u8; 64]) -> Zeroizing<Scalar> {
    Zeroizing::new(Scalar::from_bytes_mod_order(*key.first_chunk().expect("32 of 64")))
}

/// A key file of tor's: the header, padded with zeros, and the key.
fn tag(header: &str, key: &[u8]) -> Vec<u8> {
    [header.as_bytes(), &[0; HEADER_LEN][header.len()..], key].concat()
}

fn untag<'a, const N: usize>(
    header: &'static str,
    file: &'a [u8],
) -> Result<&'a [u8; N], KeyError> {
    let length = KeyError::Length { found: file.len(), expected: HEADER_LEN + N };
    let (found, key) = file.split_at_checked(HEADER_LEN).ok_or(length)?;
    if found != tag(header, &[]) {
        return Err(KeyError::Header(header));
    }
    key.try_into().map_err(|_| length)
}
