//! The messages that create, extend and destroy circuits.

use std::net::{IpAddr, SocketAddr};

use crate::{BODY_LEN, Malformed, Reader};

/// The body of CREATE2 or CREATE_WIDE, and the end of an EXTEND.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Create {
    pub handshake_type: u16,
    pub request: Vec<u8>,
}

/// Where a circuit goes next: Tor's link specifiers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NextHop {
    pub addresses: Vec<SocketAddr>,
    pub rsa_id: [u8; 20],
    pub ed25519_id: Option<[u8; 32]>,
}

/// The data of EXTEND2 or EXTEND_WIDE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extend {
    pub next: NextHop,
    pub create: Create,
}

/// Why a circuit ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DestroyReason(pub u8);

named_values!(DestroyReason {
    NONE = 0,
    TORPROTOCOL = 1,
    INTERNAL = 2,
    REQUESTED = 3,
    HIBERNATING = 4,
    RESOURCELIMIT = 5,
    CONNECTFAILED = 6,
    OR_IDENTITY = 7,
    CHANNEL_CLOSED = 8,
    FINISHED = 9,
    TIMEOUT = 10,
    DESTROYED = 11,
});

impl Create {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("CREATE", body);
        Ok(Self { handshake_type: reader.u16()?, request: reader.bytes16()?.into() })
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.handshake_type.to_be_bytes()[..], &encode_reply(&self.request)].concat()
    }

    /// Whether it fits a CREATE2.
    pub fn is_narrow(&self) -> bool {
        4 + self.request.len() <= BODY_LEN
    }
}

/// The body of CREATED2 or CREATED_WIDE, and the data of EXTENDED2 or EXTENDED_WIDE.
pub fn encode_reply(reply: &[u8]) -> Vec<u8> {
    [&(reply.len() as u16).to_be_bytes(), reply].concat()
}

pub fn parse_reply(body: &[u8]) -> Result<&[u8], Malformed> {
    Reader::new("CREATED", body).bytes16()
}

impl NextHop {
    /// Takes the specifiers off the front of `reader`, keeping one address of each family.
    pub fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let (mut v4, mut v6, mut rsa_id, mut ed25519_id) = (None, None, None, None);
        for _ in 0..reader.u8()? {
            let kind = reader.u8()?;
            let value = &mut Reader::new("link specifier", reader.bytes8()?);
            match kind {
                0 => v4 = v4.or(Some(SocketAddr::from((value.array::<4>()?, value.u16()?)))),
                1 => v6 = v6.or(Some(SocketAddr::from((value.array::<16>()?, value.u16()?)))),
                2 if rsa_id.is_none() => rsa_id = Some(value.array()?),
                3 if ed25519_id.is_none() => ed25519_id = Some(value.array()?),
                2 | 3 => return Err(value.malformed()),
                _ => {}
            }
        }
        let addresses = v4.into_iter().chain(v6).collect();
        Ok(Self { addresses, rsa_id: rsa_id.ok_or(reader.malformed())?, ed25519_id })
    }

    /// In the order that tor uses: IPv4, RSA identity, Ed25519 identity, IPv6.
    pub fn encode(&self) -> Vec<u8> {
        let address = |ipv4| {
            let address = self.addresses.iter().find(|address| address.is_ipv4() == ipv4)?;
            let port = address.port().to_be_bytes();
            Some(match address.ip() {
                IpAddr::V4(ip) => [&[0, 6], &ip.octets()[..], &port].concat(),
                IpAddr::V6(ip) => [&[1, 18], &ip.octets()[..], &port].concat(),
            })
        };
        let rsa_id = Some([&[2, 20], &self.rsa_id[..]].concat());
        let ed25519_id = self.ed25519_id.map(|id| [&[3, 32], &id[..]].concat());
        list([address(true), rsa_id, ed25519_id, address(false)])
    }
}

impl Extend {
    pub fn parse(data: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new("EXTEND", data);
        Ok(Self { next: NextHop::read(&mut reader)?, create: Create::parse(reader.rest())? })
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.next.encode(), self.create.encode()].concat()
    }
}

/// The items that are present, after their count.
pub(crate) fn list<const N: usize>(items: [Option<Vec<u8>>; N]) -> Vec<u8> {
    let count = items.iter().flatten().count() as u8;
    std::iter::once(count).chain(items.into_iter().flatten().flatten()).collect()
}
