//! The lists that client and relay exchange inside a handshake: CM and SM.

use crate::create::list;
use crate::{Malformed, Reader};

const CC_REQUEST: u8 = 1;
const CC_RESPONSE: u8 = 2;
const SUBPROTOCOLS: u8 = 3;
const HALF_CLOSE: u8 = 200;
const UPGRADE: u8 = 201;
const VALID_AFTER: u8 = 202;
const FOLLOWS_STOCK: u8 = 203;
/// The subprotocol Relay=6.
const CGO: [u8; 2] = [2, 6];

/// Either list. Unknown entries are skipped, but an unknown subprotocol is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extensions {
    /// The client asks for FlowCtrl=2.
    pub congestion_control: bool,
    /// The relay grants it: a SENDME follows this many cells.
    pub sendme_increment: Option<u8>,
    /// The client asks for Tor's CGO.
    pub cgo: bool,
    /// The sender understands FIN.
    pub half_close: bool,
    /// The handshake type of the suite to upgrade to, asked for and echoed.
    pub upgrade: Option<u16>,
    /// In a one-pass request, the valid-after of the client's consensus, in Unix seconds.
    pub valid_after: Option<i64>,
    /// The client says that stock tor, which queues little, is on the way to this hop.
    pub follows_stock: bool,
}

impl Extensions {
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("handshake extensions", bytes);
        let mut found = Self::default();
        let count = if bytes.is_empty() { 0 } else { reader.u8()? };
        for _ in 0..count {
            let kind = reader.u8()?;
            let mut value = Reader::new("handshake extension", reader.bytes8()?);
            match kind {
                CC_REQUEST => found.congestion_control = true,
                CC_RESPONSE => found.sendme_increment = Some(value.u8()?),
                SUBPROTOCOLS if value.rest() == CGO => found.cgo = true,
                SUBPROTOCOLS if !value.rest().is_empty() => return Err(value.malformed()),
                HALF_CLOSE => found.half_close = true,
                UPGRADE => found.upgrade = Some(value.u16()?),
                VALID_AFTER => found.valid_after = Some(i64::from_be_bytes(value.array()?)),
                FOLLOWS_STOCK => found.follows_stock = true,
                _ => {}
            }
        }
        Ok(found)
    }

    pub fn encode(&self) -> Vec<u8> {
        let entry = |kind, value: &[u8]| [&[kind, value.len() as u8], value].concat();
        list([
            self.congestion_control.then(|| entry(CC_REQUEST, &[])),
            self.sendme_increment.map(|increment| entry(CC_RESPONSE, &[increment])),
            self.cgo.then(|| entry(SUBPROTOCOLS, &CGO)),
            self.half_close.then(|| entry(HALF_CLOSE, &[])),
            self.upgrade.map(|suite| entry(UPGRADE, &suite.to_be_bytes())),
            self.valid_after.map(|time| entry(VALID_AFTER, &time.to_be_bytes())),
            self.follows_stock.then(|| entry(FOLLOWS_STOCK, &[])),
        ])
    }
}
