//! How a client asks a service to meet it (rend-spec-v3, [FMT_INTRO1] and [PROCESS_INTRO2]).

use std::fmt;

use pqntor_cell::{Malformed, Reader};
use pqntor_handshake::Suite;
use pqntor_identity::Ed25519Id;

use super::error::MessageError;
use super::fields::{Extensions, read_auth_key, read_key, write_auth_key, write_key};
use super::rendezvous::Cookie;
use crate::contact::{Contact, LinkSpecifiers};
use crate::symmetric::hash;

/// INTRODUCE1 or INTRODUCE2, as far as the introduction point can read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Introduce<'a> {
    /// Names the circuit on which the service waits.
    pub auth_key: Ed25519Id,
    pub(crate) encrypted: &'a [u8],
}

/// What an introduction tells the service alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IntroRequest {
    pub cookie: Cookie,
    /// The relay at which the client waits.
    pub rendezvous: Contact,
    /// Extension 1. Otherwise both ends use fixed windows.
    pub congestion_control: bool,
    /// Extension 201: the client will go on only with the PQ upgrade. It implies congestion control.
    pub upgrade: bool,
}

/// The introduction point's answer to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntroduceAck(pub u16);

/// Where version 2 had its key's digest.
const LEGACY_KEY_ID: [u8; 20] = [0; 20];
const NTOR_KEY: u8 = 1;
const CONGESTION_CONTROL: u8 = 1;
const UPGRADE: u8 = 201;
const UPGRADE_SUITE: u16 = Suite::Hybrid.handshake_type();

impl<'a> Introduce<'a> {
    /// The most that fits a cell in every format, and so on the service's circuit too.
    pub const MAX_LEN: usize = 490;

    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("INTRODUCE", body);
        if body.len() > Self::MAX_LEN || reader.array()? != LEGACY_KEY_ID {
            return Err(reader.malformed());
        }
        let auth_key = read_auth_key(&mut reader)?;
        Extensions::read(&mut reader)?;
        if reader.rest().is_empty() {
            return Err(reader.malformed());
        }
        Ok(Self { auth_key, encrypted: reader.rest() })
    }

    /// What a service remembers to know a replay. Nobody on the way can change it unnoticed.
    pub fn replay_tag(&self) -> [u8; 32] {
        hash(&[self.encrypted])
    }

    /// Everything before the encrypted part.
    pub(crate) fn header(auth_key: &Ed25519Id) -> Vec<u8> {
        let mut header = LEGACY_KEY_ID.to_vec();
        write_auth_key(auth_key, &mut header);
        Extensions::write(&[], &mut header);
        header
    }
}

impl IntroRequest {
    /// Whatever follows the request is padding.
    pub fn parse(plaintext: &[u8]) -> Result<Self, MessageError> {
        let mut reader = Reader::new("introduction", plaintext);
        let cookie = Cookie(reader.array()?);
        let extensions = Extensions::read(&mut reader)?;
        let onion_key = read_key(&mut reader, NTOR_KEY)?;
        let links = LinkSpecifiers::read(&mut reader)?;
        let upgrade = match extensions.get(UPGRADE) {
            None => false,
            Some(&[high, low]) => match u16::from_be_bytes([high, low]) {
                UPGRADE_SUITE => true,
                other => return Err(MessageError::UnknownUpgrade(other)),
            },
            Some(_) => return Err(reader.malformed().into()),
        };
        let congestion_control = upgrade || extensions.get(CONGESTION_CONTROL).is_some();
        Ok(Self { cookie, rendezvous: Contact { links, onion_key }, congestion_control, upgrade })
    }

    /// Without padding.
    pub fn encode(&self) -> Vec<u8> {
        let mut plaintext = self.cookie.0.to_vec();
        let suite = UPGRADE_SUITE.to_be_bytes();
        let extensions = [
            self.congestion_control.then_some((CONGESTION_CONTROL, &[][..])),
            self.upgrade.then_some((UPGRADE, &suite[..])),
        ];
        Extensions::write(&extensions, &mut plaintext);
        write_key(NTOR_KEY, &self.rendezvous.onion_key, &mut plaintext);
        plaintext.extend(self.rendezvous.links.as_bytes());
        plaintext
    }
}

impl IntroduceAck {
    /// Passed on to the service.
    pub const SUCCESS: Self = Self(0);
    /// No service waits here under that key. Tor also says this when over the rate limit.
    pub const UNKNOWN_ID: Self = Self(1);
    pub const BAD_FORMAT: Self = Self(2);
    pub const CANNOT_RELAY: Self = Self(3);

    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("INTRODUCE_ACK", body);
        let status = reader.u16()?;
        Extensions::read(&mut reader)?;
        Ok(Self(status))
    }

    pub fn encode(self) -> Vec<u8> {
        let mut body = self.0.to_be_bytes().to_vec();
        Extensions::write(&[], &mut body);
        body
    }
}

impl fmt::Display for IntroduceAck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SUCCESS => f.write_str("passed on"),
            Self::UNKNOWN_ID => f.write_str("the service is not there, or is over its rate limit"),
            Self::BAD_FORMAT => f.write_str("the introduction is malformed"),
            Self::CANNOT_RELAY => f.write_str("the introduction could not be passed on"),
            Self(other) => write!(f, "status {other}"),
        }
    }
}
