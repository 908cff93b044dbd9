//! Onion layers: the cipher state that a client shares with one hop.

mod cgo;
#[cfg(test)]
mod tests;
mod tor1;

use aes::{Aes128, Aes128Enc, Aes256, Aes256Enc};
use sha1::Sha1;
use sha3::Sha3_256;
use subtle::ConstantTimeEq;

use self::tor1::Tor1;
use crate::relay::Format;
use crate::{Body, Command};

/// One end of a layer. `command` is that of the cell which carries `body`.
pub trait Layer: Send {
    /// Authenticates and encrypts a message that starts here.
    fn seal(&mut self, command: Command, body: &mut Body) -> Tag;

    /// Encrypts a cell that was sealed for, or by, a later hop.
    fn wrap(&mut self, command: Command, body: &mut Body);

    /// Decrypts a cell, and gives its tag if the other end of this layer sealed it.
    fn peel(&mut self, command: Command, body: &mut Body) -> Option<Tag>;
}

/// How a layer encrypts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cipher {
    /// AES-128 in counter mode with a running SHA-1. It permits tagging.
    Tor1,
    /// The same with AES-256 and SHA3-256, between an onion service and its visitor.
    Tor1Wide,
    /// Counter Galois Onion, as stock tor has it.
    Cgo128,
    /// Counter Galois Onion with AES-256.
    Cgo256,
}

/// Which end of a layer one holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    Client,
    Relay,
}

/// What a SENDME quotes to prove that a cell arrived.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    bytes: [u8; 20],
    len: u8,
}

impl Cipher {
    /// The most key material that any cipher takes.
    pub const MAX_KEY_LEN: usize = 224;

    /// Keys a layer with the first bytes of `keys`.
    pub fn layer(self, party: Party, keys: &[u8; Self::MAX_KEY_LEN]) -> Box<dyn Layer> {
        match self {
            Self::Tor1 => Box::new(Tor1::<Aes128Enc, Sha1>::new(party, keys)),
            Self::Tor1Wide => Box::new(Tor1::<Aes256Enc, Sha3_256>::new(party, keys)),
            Self::Cgo128 => cgo::layer::<Aes128, Aes128Enc>(party, keys),
            Self::Cgo256 => cgo::layer::<Aes256, Aes256Enc>(party, keys),
        }
    }

    /// How much key material it takes.
    pub fn key_len(self) -> usize {
        match self {
            Self::Tor1 => 72,
            Self::Tor1Wide => 128,
            Self::Cgo128 => 160,
            Self::Cgo256 => Self::MAX_KEY_LEN,
        }
    }

    pub fn format(self) -> Format {
        if matches!(self, Self::Tor1 | Self::Tor1Wide) { Format::V0 } else { Format::V1 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tor1 => "tor1",
            Self::Tor1Wide => "tor1-aes256",
            Self::Cgo128 => "cgo-aes128",
            Self::Cgo256 => "cgo-aes256",
        }
    }
}

impl Tag {
    fn new<const N: usize>(value: [u8; N]) -> Self {
        let mut bytes = [0; 20];
        bytes[..N].copy_from_slice(&value);
        Self { bytes, len: N as u8 }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub fn matches(&self, quoted: &[u8]) -> bool {
        self.as_bytes().ct_eq(quoted).into()
    }
}
