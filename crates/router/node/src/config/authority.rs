//! The options about directory authorities: whom a node trusts, and whom an authority admits.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use pqntor_identity::{Ed25519Id, PqId, RsaId};
use pqntor_protocol::path::NodeSet;

use super::values::{Parsed, nickname, number, parsed};

/// A `DirAuthority` line, with the key that `PQAuthority` pins for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    pub nickname: String,
    pub dir_address: SocketAddr,
    pub or_address: Option<SocketAddr>,
    pub ipv6_address: Option<SocketAddr>,
    /// The identity of the authority as a relay.
    pub fingerprint: RsaId,
    /// The identity that certifies its consensus-signing key.
    pub v3_identity: RsaId,
    pub pq_id: Option<PqId>,
}

/// Which signatures make a consensus acceptable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// That of a pinned ML-DSA + Ed25519 key.
    #[default]
    Pq,
    /// The RSA signatures of a majority of the authorities.
    Classical,
}

/// An identity on an authority's allow-list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllowedRelay {
    Pq(PqId),
    Stock(Ed25519Id),
}

/// The relays that a test network's authority gives a flag, whatever their merits.
#[derive(Clone, Debug, Default)]
pub struct Vote {
    pub(super) relays: Option<NodeSet>,
    pub(super) strict: bool,
}

impl Vote {
    /// Whether the relay gets the flag, or `None` where its merits decide.
    pub fn decide(&self, id: &RsaId, nickname: &str) -> Option<bool> {
        let listed = self.relays.as_ref().is_some_and(|relays| relays.contains(id, nickname));
        (listed || self.strict).then_some(listed)
    }
}

/// Reads `[NICKNAME] [FLAG…] ADDRESS:DIRPORT FINGERPRINT`.
impl FromStr for Authority {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut words = text.split_whitespace().peekable();
        let name = words.next_if(|word| nickname(word).is_ok()).unwrap_or("Unnamed");
        let (mut or_port, mut ipv6_address, mut v3_identity) = (None, None, None);
        while let Some(flag) = words.next_if(|word| word.starts_with(char::is_alphabetic)) {
            let (key, value) = flag.split_once('=').unwrap_or((flag, ""));
            match &*key.to_ascii_lowercase() {
                "orport" => or_port = Some(number(value)?),
                "ipv6" => ipv6_address = Some(socket_address(value)?),
                "v3ident" => v3_identity = Some(parsed(value)?),
                "no-v2" | "hs" | "no-hs" | "weight" | "upload" | "download" | "vote" => {}
                "bridge" => return Err("bridge authorities are not supported".into()),
                _ => return Err(format!("{flag:?} is neither a known flag nor an IP address")),
            }
        }
        let dir_address = socket_address(words.next().ok_or("ADDRESS:DIRPORT is missing")?)?;
        let fingerprint: String = words.collect();
        if fingerprint.is_empty() {
            return Err("the fingerprint is missing after the address".into());
        }
        Ok(Self {
            nickname: name.into(),
            dir_address,
            or_address: or_port.map(|port| SocketAddr::new(dir_address.ip(), port)),
            ipv6_address,
            fingerprint: parsed(&fingerprint)?,
            v3_identity: v3_identity
                .ok_or("v3ident= is missing, so no signature can be checked")?,
            pq_id: None,
        })
    }
}

/// Writes the value of the `DirAuthority` line.
impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.nickname)?;
        if let Some(address) = self.or_address {
            write!(f, " orport={}", address.port())?;
        }
        if let Some(address) = self.ipv6_address {
            write!(f, " ipv6={address}")?;
        }
        write!(f, " no-v2 v3ident={} {} {}", self.v3_identity, self.dir_address, self.fingerprint)
    }
}

impl FromStr for Trust {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        match &*text.to_ascii_lowercase() {
            "pq" => Ok(Self::Pq),
            "classical" => Ok(Self::Classical),
            _ => Err(format!("expected pq or classical, not {text:?}")),
        }
    }
}

impl FromStr for AllowedRelay {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        text.parse().map(Self::Pq).or_else(|_| text.parse().map(Self::Stock)).map_err(|_| {
            format!(
                "{text:?} is neither a pq1: identity nor an Ed25519 identity \
                 (the last word of tor's fingerprint-ed25519 file)"
            )
        })
    }
}

impl fmt::Display for AllowedRelay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pq(id) => id.fmt(f),
            Self::Stock(id) => id.fmt(f),
        }
    }
}

/// Reads the `NAME KEY` of a `PQAuthority` line.
pub(super) fn pin(text: &str) -> Parsed<(String, PqId)> {
    let (name, key) = text.split_once(char::is_whitespace).ok_or("expected NAME KEY")?;
    Ok((nickname(name)?, parsed(key.trim())?))
}

fn socket_address(text: &str) -> Parsed<SocketAddr> {
    text.parse().map_err(|_| format!("expected an IP address and a port, not {text:?}"))
}
