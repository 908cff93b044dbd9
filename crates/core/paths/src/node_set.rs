//! The lists of relays that `EntryNodes` and its kin take.

use std::net::SocketAddr;
use std::str::FromStr;

use ipnet::IpNet;
use pqntor_directory::{Relay, parse_network};
use pqntor_identity::RsaId;

/// Relays named by nickname, fingerprint or network, or all of them by `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSet(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry {
    All,
    Fingerprint(RsaId),
    Nickname(String),
    Network(IpNet),
}

impl NodeSet {
    /// Adds the relays of a later line for the same option.
    pub fn append(&mut self, mut later: Self) {
        self.0.append(&mut later.0);
    }

    /// Whether the set has the relay that is known by these.
    pub fn contains(&self, id: &RsaId, nickname: &str, addresses: &[SocketAddr]) -> bool {
        self.0.iter().any(|entry| match entry {
            Entry::All => true,
            Entry::Fingerprint(named) => named == id,
            Entry::Nickname(named) => named.eq_ignore_ascii_case(nickname),
            Entry::Network(network) => addresses.iter().any(|it| network.contains(&it.ip())),
        })
    }

    pub fn includes(&self, relay: &Relay) -> bool {
        self.contains(&relay.rsa_id, &relay.nickname, &relay.addresses)
    }
}

impl FromStr for NodeSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(Entry::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Entry {
    fn parse(name: &str) -> Result<Self, String> {
        let fingerprint = name.split(['~', '=']).next().unwrap_or(name);
        let network = match name.trim_end_matches(":*") {
            "*4" => "0.0.0.0/0",
            "*6" => "::/0",
            // A port behind brackets is no part of the address.
            network => network.split_once("]:").map_or(network, |(address, _)| address),
        };
        if network == "*" {
            Ok(Self::All)
        } else if let Ok(id) = fingerprint.parse() {
            Ok(Self::Fingerprint(id))
        } else if name.len() <= 19 && name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            Ok(Self::Nickname(name.into()))
        } else if let Some(network) = parse_network(network) {
            Ok(Self::Network(network))
        } else if name.starts_with('{') {
            Err(format!("{name} is a country, and pqntor has no GeoIP data; list the relays"))
        } else {
            Err(format!("{name:?} is not a nickname, a fingerprint or a network"))
        }
    }
}
