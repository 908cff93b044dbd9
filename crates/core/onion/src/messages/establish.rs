//! How a service makes a relay its introduction point (rend-spec-v3, [EST_INTRO]).

use pqntor_cell::{Malformed, Reader};
use pqntor_identity::{Ed25519Id, Ed25519KeyPair};

use super::error::MessageError;
use super::fields::{Extensions, read_auth_key, write_auth_key};
use crate::symmetric::{mac, same};

/// An ESTABLISH_INTRO whose sender holds `auth_key`, and made it for this very circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EstablishIntro {
    pub auth_key: Ed25519Id,
    /// `None` leaves the limit to the consensus. So does a limit that is out of range.
    pub limit: Option<RateLimit>,
}

/// How many introductions a service wants passed on (rend-spec-v3, [EST_INTRO_DOS_EXT]).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub per_second: u32,
    pub burst: u32,
}

/// The relay's answer, which says nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntroEstablished;

const NAME: &str = "ESTABLISH_INTRO";
const SIGNATURE_PREFIX: &[u8] = b"Tor establish-intro cell v1";
const RATE_LIMIT: u8 = 1;
const PER_SECOND: u8 = 1;
const BURST: u8 = 2;

impl EstablishIntro {
    /// `binding` is the 20 bytes that follow the hop's key material, which both its ends know.
    pub fn encode(key: &Ed25519KeyPair, limit: Option<RateLimit>, binding: &[u8; 20]) -> Vec<u8> {
        let mut body = Vec::new();
        write_auth_key(&key.id(), &mut body);
        let limit = limit.map(RateLimit::encode);
        Extensions::write(&[limit.as_deref().map(|limit| (RATE_LIMIT, limit))], &mut body);
        body.extend(mac(binding, &[&body]));
        let signature = key.sign(&[SIGNATURE_PREFIX, &body].concat());
        body.extend((signature.len() as u16).to_be_bytes());
        body.extend(signature);
        body
    }

    /// Parses, and checks the MAC and the signature.
    pub fn verify(body: &[u8], binding: &[u8; 20]) -> Result<Self, MessageError> {
        let mut reader = Reader::new(NAME, body);
        let so_far = |reader: &Reader| &body[..body.len() - reader.rest().len()];
        let auth_key = read_auth_key(&mut reader)?;
        let extensions = Extensions::read(&mut reader)?;
        let expected = mac(binding, &[so_far(&reader)]);
        let tag = reader.array::<32>()?;
        let signed = [SIGNATURE_PREFIX, so_far(&reader)].concat();
        let signature = reader.bytes16()?;
        if !same(&expected, &tag) || auth_key.verify(&signed, signature).is_err() {
            return Err(MessageError::Authentication(NAME));
        }
        Ok(Self { auth_key, limit: extensions.get(RATE_LIMIT).and_then(RateLimit::parse) })
    }
}

impl RateLimit {
    /// The most that either number may be.
    pub const MAX: u32 = i32::MAX as u32;

    /// Whether the service asks for no limit at all, whatever the consensus says.
    pub fn is_off(&self) -> bool {
        self.per_second == 0 || self.burst == 0
    }

    fn parse(value: &[u8]) -> Option<Self> {
        let mut reader = Reader::new("rate limit", value);
        let mut limit = Self { per_second: 0, burst: 0 };
        for _ in 0..reader.u8().ok()? {
            let field = match reader.u8().ok()? {
                PER_SECOND => &mut limit.per_second,
                BURST => &mut limit.burst,
                _ => return None,
            };
            let number = u64::from_be_bytes(reader.array().ok()?);
            *field = u32::try_from(number).ok().filter(|&number| number <= Self::MAX)?;
        }
        (limit.is_off() || limit.burst >= limit.per_second).then_some(limit)
    }

    fn encode(self) -> Vec<u8> {
        let [per_second, burst] = [self.per_second, self.burst].map(|n| u64::from(n).to_be_bytes());
        [&[2, PER_SECOND][..], &per_second, &[BURST], &burst].concat()
    }
}

impl IntroEstablished {
    /// Also takes the empty body that old relays send.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        if !body.is_empty() {
            Extensions::read(&mut Reader::new("INTRO_ESTABLISHED", body))?;
        }
        Ok(Self)
    }

    pub fn encode(self) -> Vec<u8> {
        vec![0]
    }
}
