//! How two circuits find each other at the rendezvous point (rend-spec-v3, section 4).

use std::fmt;

use pqntor_cell::{Malformed, Reader};
use rand::CryptoRng;

use crate::symmetric::random;

/// The client's random name for one meeting, and the body of its ESTABLISH_RENDEZVOUS.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cookie(pub [u8; 20]);

/// The service's arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rendezvous1<'a> {
    pub cookie: Cookie,
    /// The body of RENDEZVOUS2: the service's half of the handshake, with its padding.
    pub handshake: &'a [u8],
}

/// Tor pads to the length that version 2 had.
const PADDED_LEN: usize = 168;

impl Cookie {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self(random(rng))
    }

    /// Reads ESTABLISH_RENDEZVOUS, which must be the cookie and no more.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        body.try_into().map(Self).map_err(|_| Malformed("ESTABLISH_RENDEZVOUS"))
    }
}

impl<'a> Rendezvous1<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("RENDEZVOUS1", body);
        Ok(Self { cookie: Cookie(reader.array()?), handshake: reader.rest() })
    }

    /// Adds random padding, as tor does.
    pub fn encode(&self, rng: &mut impl CryptoRng) -> Vec<u8> {
        let mut body = [&self.cookie.0, self.handshake].concat();
        let len = body.len();
        body.resize(len.max(PADDED_LEN), 0);
        rng.fill_bytes(&mut body[len..]);
        body
    }
}

impl fmt::Debug for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cookie").finish_non_exhaustive()
    }
}
