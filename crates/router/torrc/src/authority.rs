//! The options about directory authorities that a node trusts.

use std::net::SocketAddr;

use pqntor_dirsync::{Authority, Trust};
use pqntor_identity::PqId;

use super::values::{Parsed, nickname, number, parsed};

/// Reads `[NICKNAME] [FLAG…] ADDRESS:DIRPORT FINGERPRINT`.
pub(super) fn line(text: &str) -> Parsed<Authority> {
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
    Ok(Authority {
        nickname: name.into(),
        dir_address,
        or_address: or_port.map(|port| SocketAddr::new(dir_address.ip(), port)),
        ipv6_address,
        fingerprint: parsed(&fingerprint)?,
        v3_identity: v3_identity.ok_or("v3ident= is missing, so no signature can be checked")?,
        pq_id: None,
    })
}

pub(super) fn trust(text: &str) -> Parsed<Trust> {
    match &*text.to_ascii_lowercase() {
        "pq" => Ok(Trust::Pq),
        "classical" => Ok(Trust::Classical),
        _ => Err(format!("expected pq or classical, not {text:?}")),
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
