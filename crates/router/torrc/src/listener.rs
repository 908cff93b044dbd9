//! The `…Port` options, and the policy on who may connect.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use pqntor_transport::AddressPolicy;

use super::Config;
use super::values::{Parsed, ip_address, items};

/// SOCKS flags that ask for what happens anyway, or only tune caches that we don't keep.
const IDLE_SOCKS_FLAGS: &str = "IsolateSOCKSAuth IsolateClientAddr IsolateClientProtocol \
    KeepAliveIsolateSOCKSAuth IPv4Traffic IPv6Traffic PreferIPv6 NoPreferIPv6 DNSRequest \
    NoOnionTraffic ExtendedErrors CacheDNS NoCacheDNS CacheIPv4DNS NoCacheIPv4DNS CacheIPv6DNS \
    NoCacheIPv6DNS UseDNSCache NoUseDNSCache UseIPv4Cache NoUseIPv4Cache UseIPv6Cache \
    NoUseIPv6Cache PreferIPv6Automap NoPreferIPv6Automap";

const PRIVATE_RANGES: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.168.0.0/16 ::/127 fc00::/7 fe80::/10 fec0::/10";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// Port 0 stands for `auto`: any free port.
    pub address: SocketAddr,
    pub listen: bool,
    pub advertise: bool,
    /// Streams to different hosts get different circuits.
    pub isolate_address: bool,
    /// Streams to different ports get different circuits.
    pub isolate_port: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    /// The ORPort or the DirPort, which other nodes must reach.
    Public,
    Socks,
    Control,
    Metrics,
}

/// Reads rules such as `accept 10.0.0.0/8, reject *`.
pub(super) fn extend_policy(policy: &mut AddressPolicy, text: &str) -> Parsed<()> {
    for rule in items(text) {
        let (action, pattern) = rule.split_once(char::is_whitespace).unwrap_or((rule, ""));
        let accept = match &*action.to_ascii_lowercase() {
            "accept" | "accept6" => true,
            "reject" | "reject6" => false,
            _ => return Err(format!("{rule:?} must begin with accept or reject")),
        };
        let ranges = match pattern.trim().trim_end_matches(":*") {
            "*" if action.ends_with('6') => "::/0",
            "*" => "0.0.0.0/0 ::/0",
            "*4" => "0.0.0.0/0",
            "*6" => "::/0",
            "private" => PRIVATE_RANGES,
            "" => return Err(format!("{rule:?} lacks an address")),
            range => range,
        };
        for text in ranges.split_whitespace() {
            let range = text.replace(['[', ']'], "").parse();
            policy.push(range.or_else(|_| ip_address(text).map(IpNet::from))?, accept);
        }
    }
    Ok(())
}

/// Reads `[ADDRESS:]PORT|auto [FLAG…]`. Port 0 turns the listener off.
pub(super) fn port(config: &Config, service: Service, text: &str) -> Parsed<Option<Port>> {
    let mut words = text.split_whitespace();
    let place = words.next().unwrap_or_default();
    if place.starts_with("unix:") {
        return Err("Unix sockets are not supported; give a TCP port".into());
    }
    let (host, number) = place.rsplit_once(':').map_or((None, place), |(h, n)| (Some(h), n));
    let number = match number.parse() {
        Ok(0) => return Ok(None),
        Ok(number) => number,
        Err(_) if number.eq_ignore_ascii_case("auto") => 0,
        Err(_) => return Err(format!("expected [ADDRESS:]PORT, auto or 0, not {place:?}")),
    };
    let (mut listen, mut advertise, mut ipv6) = (true, true, false);
    let (mut isolate_address, mut isolate_port) = (false, false);
    for flag in words {
        let idle = IDLE_SOCKS_FLAGS.split(' ').any(|idle| idle.eq_ignore_ascii_case(flag));
        match (service, &*flag.to_ascii_lowercase()) {
            (Service::Public, "nolisten") => listen = false,
            (Service::Public, "noadvertise") => advertise = false,
            (Service::Public, "ipv4only") => ipv6 = false,
            (Service::Public, "ipv6only") => ipv6 = true,
            (Service::Socks, "isolatedestaddr") => isolate_address = true,
            (Service::Socks, "isolatedestport") => isolate_port = true,
            (Service::Socks, _) if idle => {}
            (Service::Metrics, "prometheus") => {}
            _ => return Err(format!("the flag {flag:?} is not supported here; remove it")),
        }
    }
    if !listen && (!advertise || number == 0) {
        return Err("NoListen goes with neither NoAdvertise nor auto".into());
    }
    let ip = match host {
        Some(host) if host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
        Some(host) => ip_address(host)?,
        None => default_ip(config, service, ipv6),
    };
    let address = SocketAddr::new(ip, number);
    Ok(Some(Port { address, listen, advertise, isolate_address, isolate_port }))
}

/// Loopback, unless the relay's `Address` says that it is to be reached from elsewhere.
fn default_ip(config: &Config, service: Service, ipv6: bool) -> IpAddr {
    let (loopback, any) = match ipv6 {
        true => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::UNSPECIFIED.into()),
        false => (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into()),
    };
    match config.addresses.iter().find(|address| address.is_ipv6() == ipv6) {
        Some(&own) if service == Service::Public => {
            Some(own).filter(IpAddr::is_loopback).unwrap_or(any)
        }
        _ => loopback,
    }
}
