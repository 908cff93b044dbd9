//! The data of the messages that open and close streams.

use std::net::IpAddr;

use crate::{Malformed, Reader};

/// Tor rounds lifetimes to one of two values, so that they say nothing of an exit's cache.
const TTL: [u8; 4] = 300_u32.to_be_bytes();
const IPV6_OK: u32 = 1;
const IPV4_NOT_OK: u32 = 2;
const IPV6_PREFERRED: u32 = 4;

/// The longest host name, in bytes.
pub const MAX_HOST_LEN: usize = 255;

/// Asks the exit for a TCP connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Begin {
    /// A name, or an address without brackets.
    pub host: String,
    pub port: u16,
    pub ipv4: bool,
    pub ipv6: bool,
    pub prefer_ipv6: bool,
}

/// Why a stream ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EndReason(pub u8);

named_values!(EndReason {
    MISC = 1,
    RESOLVEFAILED = 2,
    CONNECTREFUSED = 3,
    EXITPOLICY = 4,
    DESTROY = 5,
    DONE = 6,
    TIMEOUT = 7,
    NOROUTE = 8,
    HIBERNATING = 9,
    INTERNAL = 10,
    RESOURCELIMIT = 11,
    CONNRESET = 12,
    TORPROTOCOL = 13,
    NOTDIRECTORY = 14,
});

impl Begin {
    pub fn parse(data: &[u8]) -> Result<Self, Malformed> {
        let malformed = Malformed("BEGIN");
        let (target, rest) = text(data).ok_or(malformed)?;
        let (host, port) = target.rsplit_once(':').ok_or(malformed)?;
        let flags = rest.first_chunk().map_or(0, |flags| u32::from_be_bytes(*flags));
        Ok(Self {
            host: host.trim_matches(['[', ']']).into(),
            port: port.parse().map_err(|_| malformed)?,
            ipv4: flags & IPV4_NOT_OK == 0,
            ipv6: flags & IPV6_OK != 0,
            prefer_ipv6: flags & IPV6_PREFERRED != 0,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { host, port, .. } = self;
        let target = match host.contains(':') {
            true => format!("[{host}]:{port}\0"),
            false => format!("{host}:{port}\0"),
        };
        let flags = u32::from(self.ipv6) * IPV6_OK
            + u32::from(!self.ipv4) * IPV4_NOT_OK
            + u32::from(self.prefer_ipv6) * IPV6_PREFERRED;
        [target.as_bytes(), &flags.to_be_bytes()].concat()
    }
}

/// The data of CONNECTED.
pub fn encode_connected(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => [address.octets(), TTL].concat(),
        IpAddr::V6(address) => [&[0, 0, 0, 0, 6], &address.octets()[..], &TTL].concat(),
    }
}

/// The name in a RESOLVE.
pub fn parse_resolve(data: &[u8]) -> Result<&str, Malformed> {
    text(data).map(|(name, _)| name).ok_or(Malformed("RESOLVE"))
}

/// The data of RESOLVED: the first addresses, or an error if there are none.
pub fn encode_resolved(addresses: &[IpAddr]) -> Vec<u8> {
    let answer = |kind: u8, value: &[u8]| [&[kind, value.len() as u8], value, &TTL].concat();
    if addresses.is_empty() {
        return answer(0xf1, b"Error resolving hostname");
    }
    let answers = addresses.iter().take(16).flat_map(|address| match address {
        IpAddr::V4(address) => answer(4, &address.octets()),
        IpAddr::V6(address) => answer(6, &address.octets()),
    });
    answers.collect()
}

/// The addresses in a RESOLVED.
pub fn parse_resolved(data: &[u8]) -> Result<Vec<IpAddr>, Malformed> {
    let mut reader = Reader::new("RESOLVED", data);
    let mut addresses = Vec::new();
    while !reader.rest().is_empty() {
        let (kind, value, _ttl) = (reader.u8()?, reader.bytes8()?, reader.u32()?);
        let mut value = Reader::new("RESOLVED", value);
        match kind {
            4 => addresses.push(value.array::<4>()?.into()),
            6 => addresses.push(value.array::<16>()?.into()),
            _ => {}
        }
    }
    Ok(addresses)
}

/// The text before the first zero byte, and what follows that byte.
fn text(data: &[u8]) -> Option<(&str, &[u8])> {
    let text = std::ffi::CStr::from_bytes_until_nul(data).ok()?.to_str().ok()?;
    Some((text, &data[text.len() + 1..]))
}
