//! The bodies of VERSIONS, AUTH_CHALLENGE and NETINFO cells.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use pqntor_cell::Command;

use super::proof::METHOD;
use super::{Error, Outcome, Peer, Session};

/// Versions 4 and 5 differ only in link padding, which a peer may always leave out.
pub(super) const VERSIONS: &[u8] = &[0, 4, 0, 5];

const IPV4: u8 = 4;
const IPV6: u8 = 6;

pub(super) fn check_versions(body: &[u8]) -> Result<(), Error> {
    let (theirs, []) = body.as_chunks::<2>() else {
        return Err(Error::Malformed(Command::VERSIONS));
    };
    let shared = VERSIONS.as_chunks().0.iter().any(|ours| theirs.contains(ours));
    shared.then_some(()).ok_or(Error::Incompatible("link protocol 4 or 5"))
}

pub(super) fn challenge(nonce: &[u8; 32]) -> Vec<u8> {
    [&nonce[..], &1u16.to_be_bytes(), &METHOD].concat()
}

pub(super) fn check_challenge(body: &[u8]) -> Result<(), Error> {
    let methods = body.get(32..).and_then(|rest| {
        let (count, rest) = rest.split_first_chunk()?;
        rest.as_chunks().0.get(..u16::from_be_bytes(*count).into())
    });
    let offered = methods.ok_or(Error::Malformed(Command::AUTH_CHALLENGE))?.contains(&METHOD);
    offered.then_some(()).ok_or(Error::Incompatible("link authentication method 3"))
}

pub(super) fn relay_netinfo(session: &Session, now: Timestamp) -> Vec<u8> {
    // Zero would mean that we keep the time to ourselves.
    let time = u32::try_from(now.as_second().max(1)).unwrap_or(u32::MAX);
    netinfo(time, session.remote, session.local)
}

/// A client tells neither its time nor its address.
pub(super) fn client_netinfo(session: &Session) -> Vec<u8> {
    netinfo(0, session.remote, None)
}

/// Reads the peer's NETINFO, and believes it only if the peer has authenticated.
pub(super) fn conclude(body: &[u8], peer: Option<Peer>, now: Timestamp) -> Result<Outcome, Error> {
    let (time, address) = parse_netinfo(body).ok_or(Error::Malformed(Command::NETINFO))?;
    let skew = (time != 0).then(|| SignedDuration::from_secs(now.as_second() - i64::from(time)));
    Ok(Outcome { peer, clock_skew: peer.and(skew), observed_address: peer.and(address) })
}

fn netinfo(time: u32, theirs: IpAddr, ours: Option<IpAddr>) -> Vec<u8> {
    let encode = |address: IpAddr| match address.to_canonical() {
        IpAddr::V4(address) => [&[IPV4, 4][..], &address.octets()].concat(),
        IpAddr::V6(address) => [&[IPV6, 16][..], &address.octets()].concat(),
    };
    let mut body = time.to_be_bytes().to_vec();
    body.extend(encode(theirs));
    body.push(ours.is_some().into());
    body.extend(ours.into_iter().flat_map(encode));
    body
}

fn parse_netinfo(body: &[u8]) -> Option<(u32, Option<IpAddr>)> {
    let (time, rest) = body.split_first_chunk()?;
    let (&[kind, len], rest) = rest.split_first_chunk()?;
    let octets = rest.get(..len.into())?;
    let address = match kind {
        IPV4 => <[u8; 4]>::try_from(octets).ok().map(IpAddr::from),
        IPV6 => <[u8; 16]>::try_from(octets).ok().map(IpAddr::from),
        _ => None,
    };
    Some((u32::from_be_bytes(*time), address))
}
