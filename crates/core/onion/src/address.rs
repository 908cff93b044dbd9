//! Onion addresses, and the host names that end in one (rend-spec-v3, [ONIONADDRESS]).

use std::fmt;
use std::str::FromStr;

use curve25519_dalek::EdwardsPoint;
use curve25519_dalek::edwards::CompressedEdwardsY;
use data_encoding::BASE32_NOPAD_NOCASE;

use crate::symmetric::hash;

/// A version 3 onion address: a service's Ed25519 public key, which is known to be sound.
///
/// `Display` ends in `.onion`. `Debug` shows nothing, so that no log tells what was visited.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address([u8; 32]);

/// A host name under `.onion`, as a program asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    pub address: Address,
    /// One of the labels before the address is `pq`: nothing less than PQ authentication will do.
    pub demands_pq: bool,
}

/// Why a name is no onion address. No variant repeats the name, so all are safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("the name does not end in .onion")]
    NotOnion,
    #[error(
        "the onion address is of version 2, which Tor retired in 2021; ask for the service's new one"
    )]
    Retired,
    #[error("the onion address is mistyped: it has {0} characters before .onion, and needs 56")]
    Length(usize),
    #[error("the onion address is mistyped: it may have only letters and the digits 2 to 7")]
    Character,
    #[error("the onion address is mistyped: its checksum is wrong; copy it again")]
    Checksum,
    #[error("the onion address is of version {0}, and only version 3 is known")]
    Version(u8),
    #[error("the onion address holds no usable key, so no service can have it")]
    Key,
}

const SUFFIX: &str = ".onion";
const VERSION: u8 = 3;
const LABEL_LEN: usize = 56;
const RETIRED_LABEL_LEN: usize = 16;

impl Address {
    /// Refuses a key with a torsion component, which would give one service eight addresses.
    pub fn from_key(key: [u8; 32]) -> Result<Self, AddressError> {
        let point = CompressedEdwardsY(key).decompress().ok_or(AddressError::Key)?;
        let is_sound =
            point.compress().0 == key && point.is_torsion_free() && !point.is_small_order();
        is_sound.then_some(Self(key)).ok_or(AddressError::Key)
    }

    pub fn key(&self) -> &[u8; 32] {
        &self.0
    }

    /// The 56 characters without `.onion`, which the control port calls the service ID.
    pub fn service_id(&self) -> String {
        let bytes = [&self.0[..], &checksum(&self.0, VERSION), &[VERSION]].concat();
        BASE32_NOPAD_NOCASE.encode(&bytes).to_ascii_lowercase()
    }

    pub(crate) fn point(&self) -> EdwardsPoint {
        CompressedEdwardsY(self.0).decompress().expect("checked when the address was made")
    }

    fn from_label(label: &str) -> Result<Self, AddressError> {
        if !label.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'2'..=b'7')) {
            return Err(AddressError::Character);
        }
        match label.len() {
            LABEL_LEN => {}
            RETIRED_LABEL_LEN => return Err(AddressError::Retired),
            other => return Err(AddressError::Length(other)),
        }
        let bytes = BASE32_NOPAD_NOCASE.decode(label.as_bytes()).unwrap_or_default();
        let Some((&key, &[high, low, version])) = bytes.split_first_chunk() else {
            return Err(AddressError::Character);
        };
        if checksum(&key, version) != [high, low] {
            return Err(AddressError::Checksum);
        }
        if version != VERSION {
            return Err(AddressError::Version(version));
        }
        Self::from_key(key)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// Takes either letter case, with or without `.onion`. For more labels, see [`Host`].
    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::from_label(strip_onion(text).unwrap_or(text))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&(self.service_id() + SUFFIX))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").finish_non_exhaustive()
    }
}

impl Host {
    /// Whether `name` ends in `.onion`. Such a name must never reach an exit, even if mistyped.
    pub fn is_onion(name: &str) -> bool {
        strip_onion(name).is_some()
    }
}

impl FromStr for Host {
    type Err = AddressError;

    /// Takes either letter case, and a final dot.
    fn from_str(name: &str) -> Result<Self, AddressError> {
        let mut labels = strip_onion(name).ok_or(AddressError::NotOnion)?.rsplit('.');
        let address = Address::from_label(labels.next().unwrap_or_default())?;
        Ok(Self { address, demands_pq: labels.any(|label| label.eq_ignore_ascii_case("pq")) })
    }
}

fn strip_onion(name: &str) -> Option<&str> {
    let name = name.trim_end_matches('.');
    let (labels, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX.len())?)?;
    suffix.eq_ignore_ascii_case(SUFFIX).then_some(labels)
}

fn checksum(key: &[u8; 32], version: u8) -> [u8; 2] {
    let [high, low, ..] = hash(&[b".onion checksum", key, &[version]]);
    [high, low]
}
