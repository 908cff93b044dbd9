//! The X25519 keys by which a service lets only some clients read its descriptor, and tor's files
//! for them (rend-spec-v3, [CLIENT-AUTH-MGMT]).

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use data_encoding::BASE32_NOPAD_NOCASE;
use rand::CryptoRng;
use zeroize::Zeroizing;

use crate::address::{Address, AddressError};
use crate::symmetric::{random, same};
use crate::x25519::KeyPair;

/// The key that a service holds for a client. Shown as 52 characters of base32.
///
/// `Debug` hides it: with it and the address, a quantum computer reads the descriptor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientPublicKey([u8; 32]);

/// The key that a client holds for a service. It is wiped on drop.
#[derive(Clone)]
pub struct ClientSecretKey {
    bytes: Zeroizing<[u8; 32]>,
    pair: KeyPair,
}

/// Why a client's key was refused. No variant repeats any of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientKeyError {
    #[error("expected one line of the form {0}")]
    Form(&'static str),
    #[error("the key is not 32 bytes in base32, which are 52 letters and digits from 2 to 7")]
    Base32,
    #[error("the key is not 32 bytes in base64")]
    Base64,
    #[error("the key is a trivial one, such as all zeros; make a new one")]
    Trivial,
    #[error(transparent)]
    Address(#[from] AddressError),
}

const PUBLIC_FORM: &str = "descriptor:x25519:KEY";
const SECRET_FORM: &str = "ADDRESS:descriptor:x25519:KEY";

impl ClientPublicKey {
    pub fn from_bytes(key: [u8; 32]) -> Result<Self, ClientKeyError> {
        // A point of low order fails with every secret, so any one will find it.
        let shared = KeyPair::from_secret(&[1; 32]).agree(&key);
        shared.map(|_| Self(key)).ok_or(ClientKeyError::Trivial)
    }

    /// Reads a `.auth` file from a service's `authorized_clients`.
    pub fn from_file(text: &str) -> Result<Self, ClientKeyError> {
        match fields(text)[..] {
            [purpose, kind, key] if is_known(purpose, kind) => key.parse(),
            _ => Err(ClientKeyError::Form(PUBLIC_FORM)),
        }
    }

    /// The text of a `.auth` file.
    pub fn to_file(&self) -> String {
        format!("descriptor:x25519:{self}\n")
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl ClientSecretKey {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        let bytes = Zeroizing::new(random(rng));
        Self { pair: KeyPair::from_secret(&bytes), bytes }
    }

    pub fn from_bytes(key: &[u8; 32]) -> Result<Self, ClientKeyError> {
        if same(key, &[0; 32]) {
            return Err(ClientKeyError::Trivial);
        }
        Ok(Self { bytes: Zeroizing::new(*key), pair: KeyPair::from_secret(key) })
    }

    /// Reads a `.auth_private` file from `ClientOnionAuthDir`, which also names the service.
    pub fn from_file(text: &str) -> Result<(Address, Self), ClientKeyError> {
        match fields(text)[..] {
            [address, purpose, kind, key] if is_known(purpose, kind) => {
                Ok((address.parse()?, Self::from_bytes(&*from_base32(key)?)?))
            }
            _ => Err(ClientKeyError::Form(SECRET_FORM)),
        }
    }

    /// Reads what follows `x25519:` in `ONION_CLIENT_AUTH_ADD`, with or without its padding.
    pub fn from_base64(text: &str) -> Result<Self, ClientKeyError> {
        let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('='));
        let bytes = Zeroizing::new(bytes.map_err(|_| ClientKeyError::Base64)?);
        Self::from_bytes(bytes[..].try_into().map_err(|_| ClientKeyError::Base64)?)
    }

    /// The text of a `.auth_private` file.
    pub fn to_file(&self, service: &Address) -> Zeroizing<String> {
        let key = Zeroizing::new(BASE32_NOPAD_NOCASE.encode(&*self.bytes));
        Zeroizing::new([&service.service_id(), ":descriptor:x25519:", &key, "\n"].concat())
    }

    pub fn to_base64(&self) -> Zeroizing<String> {
        Zeroizing::new(STANDARD.encode(&self.bytes[..]))
    }

    pub fn public(&self) -> ClientPublicKey {
        ClientPublicKey(self.pair.public)
    }

    pub(crate) fn pair(&self) -> &KeyPair {
        &self.pair
    }
}

impl FromStr for ClientPublicKey {
    type Err = ClientKeyError;

    /// Reads the bare key, as in `ClientAuthV3=`, in either letter case.
    fn from_str(text: &str) -> Result<Self, ClientKeyError> {
        Self::from_bytes(*from_base32(text)?)
    }
}

impl fmt::Display for ClientPublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BASE32_NOPAD_NOCASE.encode(&self.0))
    }
}

impl PartialEq for ClientSecretKey {
    fn eq(&self, other: &Self) -> bool {
        self.public() == other.public()
    }
}

impl Eq for ClientSecretKey {}

impl fmt::Debug for ClientPublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ClientPublicKey").finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientSecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSecretKey").finish_non_exhaustive()
    }
}

/// A file's fields, without the byte order mark, spaces and line ends that editors add.
fn fields(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').split(':').map(str::trim).collect()
}

fn is_known(purpose: &str, kind: &str) -> bool {
    purpose.eq_ignore_ascii_case("descriptor") && kind.eq_ignore_ascii_case("x25519")
}

fn from_base32(text: &str) -> Result<Zeroizing<[u8; 32]>, ClientKeyError> {
    let bytes = BASE32_NOPAD_NOCASE.decode(text.trim_end_matches('=').as_bytes());
    let bytes = Zeroizing::new(bytes.map_err(|_| ClientKeyError::Base32)?);
    bytes[..].try_into().map(Zeroizing::new).map_err(|_| ClientKeyError::Base32)
}
