//! The lists of relays that `EntryNodes` and its kin take.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use pqntor_directory::Relay;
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
    /// Whether the set names this relay, leaving its addresses aside.
    pub fn contains(&self, id: &RsaId, nickname: &str) -> bool {
        self.0.iter().any(|entry| match entry {
            Entry::All => true,
            Entry::Fingerprint(named) => named == id,
            Entry::Nickname(named) => named.eq_ignore_ascii_case(nickname),
            Entry::Network(_) => false,
        })
    }

    pub fn includes(&self, relay: &Relay) -> bool {
        let hosts = |entry: &Entry| {
            matches!(entry, Entry::Network(network)
                if relay.addresses.iter().any(|address| network.contains(&address.ip())))
        };
        self.contains(&relay.rsa_id, &relay.nickname) || self.0.iter().any(hosts)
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
        let network = name.replace(['[', ']'], "");
        if name == "*" {
            Ok(Self::All)
        } else if let Ok(id) = fingerprint.parse() {
            Ok(Self::Fingerprint(id))
        } else if name.len() <= 19 && name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            Ok(Self::Nickname(name.into()))
        } else if let Ok(network) = network.parse().or(network.parse::<IpAddr>().map(IpNet::from)) {
            Ok(Self::Network(network))
        } else if name.starts_with('{') {
            Err(format!("{name} is a country, and pqntor has no GeoIP data; list the relays"))
        } else {
            Err(format!("{name:?} is not a nickname, a fingerprint or a network"))
        }
    }
}
