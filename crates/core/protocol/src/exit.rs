//! What an exit decides about a request: what its host stands for, and where it may connect.

#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use pqntor_cell::stream::Begin;
use pqntor_directory::{ExitPolicy, NetDir, host_reached};

/// How many of a name's addresses are tried.
const MAX_ADDRESSES: usize = 3;

/// The host in a BEGIN or a RESOLVE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host<'a> {
    Address(IpAddr),
    /// A name that DNS may be asked about.
    Name(&'a str),
    /// A name under `in-addr.arpa` or `ip6.arpa`, which asks for the name of this address.
    Reverse(IpAddr),
    Malformed,
}

/// Where one relay connects to.
pub struct Rules {
    policy: ExitPolicy,
    is_exit: bool,
    authority_ports: Vec<SocketAddr>,
}

/// Why an exit tries none of a host's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// None is of an IP version that the client takes.
    NoAddress,
    /// The exit policy refuses all, of which the client would have liked this one best.
    Policy(IpAddr),
    /// The connection would lead back into the network.
    Reentry,
}

impl<'a> Host<'a> {
    pub fn parse(text: &'a str) -> Self {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Self::Address(address.to_canonical());
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label =
            |label: &str| (1..64).contains(&label.len()) && label.bytes().all(is_allowed);
        if !name.split('.').all(is_label) {
            return Self::Malformed;
        }
        let lowercase = name.to_ascii_lowercase();
        let reversed = match lowercase.rsplit('.').collect::<Vec<_>>()[..] {
            ["arpa", "in-addr", ref bytes @ ..] => bytes.join(".").parse().ok().map(IpAddr::V4),
            ["arpa", "ip6", ref digits @ ..] => from_hex_digits(digits).map(IpAddr::V6),
            _ => return Self::Name(name),
        };
        reversed.map_or(Self::Malformed, Self::Reverse)
    }
}

impl Rules {
    /// `authority_ports` are the ORPorts and DirPorts of the directory authorities.
    pub fn new(policy: ExitPolicy, authority_ports: Vec<SocketAddr>) -> Self {
        let is_exit = (1..=u16::MAX).any(|port| policy.may_allow_port(port));
        Self { policy, is_exit, authority_ports }
    }

    /// Whether the policy allows anything. A relay that is no exit looks up no names.
    pub fn is_exit(&self) -> bool {
        self.is_exit
    }

    /// Which of the addresses `found` for a request's host to try, in order. There is at least one.
    pub fn destinations(
        &self,
        begin: &Begin,
        found: &[IpAddr],
        netdir: Option<&NetDir>,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        let mut wanted: Vec<_> = found.iter().map(IpAddr::to_canonical).collect();
        // The flags choose among a name's addresses. A client that gives an address has chosen.
        if !matches!(Host::parse(&begin.host), Host::Address(_)) {
            wanted.retain(|address| if address.is_ipv4() { begin.ipv4 } else { begin.ipv6 });
        }
        wanted.sort_by_key(|address| address.is_ipv6() != begin.prefer_ipv6);
        let best = *wanted.first().ok_or(Refusal::NoAddress)?;

        let targets = wanted.into_iter().map(|address| SocketAddr::new(address, begin.port));
        let mut allowed: Vec<_> =
            targets.filter(|target| self.policy.allows(*target)).take(MAX_ADDRESSES).collect();
        if allowed.is_empty() {
            return Err(Refusal::Policy(best));
        }
        allowed.retain(|target| !self.is_forbidden_reentry(*target, netdir));
        if allowed.is_empty() { Err(Refusal::Reentry) } else { Ok(allowed) }
    }

    /// A circuit inside a stream could be of any length, and would let its owner load the network
    /// at no cost, or attack an authority unseen. Other ports of a relay's host stay open.
    fn is_forbidden_reentry(&self, target: SocketAddr, netdir: Option<&NetDir>) -> bool {
        if netdir.and_then(|it| it.param("allow-network-reentry")).is_some_and(|value| value > 0) {
            return false;
        }
        let or_ports = netdir.iter().flat_map(|it| it.relays()).flat_map(|relay| &relay.addresses);
        let host = host_reached(target.ip());
        (self.authority_ports.iter().chain(or_ports))
            .any(|known| known.port() == target.port() && known.ip() == host)
    }
}

/// An address from its 32 hexadecimal digits.
fn from_hex_digits(digits: &[&str]) -> Option<Ipv6Addr> {
    let is_whole = digits.len() == 32 && digits.iter().all(|digit| digit.len() == 1);
    u128::from_str_radix(&digits.concat(), 16).ok().filter(|_| is_whole).map(Ipv6Addr::from)
}
