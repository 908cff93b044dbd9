//! The `…Port` options.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use pqntor_client::SocksFlags;

use super::Config;
use super::values::{Parsed, ip_address};

/// SOCKS flags that ask for what happens anyway.
const SOCKS_FLAGS_THAT_HOLD: &str = "IsolateSOCKSAuth IsolateClientAddr IPv4Traffic IPv6Traffic \
    DNSRequest NoCacheDNS NoCacheIPv4DNS NoCacheIPv6DNS NoUseDNSCache \
    NoUseIPv4Cache NoUseIPv6Cache";

/// SOCKS flags that we lack, and that are harmless to ignore.
const SOCKS_FLAGS_THAT_WE_LACK: &str = "KeepAliveIsolateSOCKSAuth CacheDNS \
    CacheIPv4DNS CacheIPv6DNS UseDNSCache UseIPv4Cache UseIPv6Cache PreferIPv6Automap \
    NoPreferIPv6Automap";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    /// Port 0 stands for `auto`: any free port.
    pub address: SocketAddr,
    pub listen: bool,
    pub advertise: bool,
    pub socks: SocksFlags,
    /// Whether the line gives an IP address.
    pub(crate) names_address: bool,
    /// Whether the line says `IPv4Only` or `IPv6Only`.
    pub(crate) names_family: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    /// The ORPort or the DirPort, which other nodes must reach.
    Public,
    Socks,
    Control,
    Metrics,
}

/// What follows the port on its line.
#[derive(Default)]
struct Flags {
    no_listen: bool,
    no_advertise: bool,
    family: Option<Family>,
    socks: SocksFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    IPv4,
    IPv6,
}

/// Reads `[ADDRESS:]PORT|auto [FLAG…]`. Port 0 turns the listener off.
pub(super) fn port(config: &mut Config, service: Service, text: &str) -> Parsed<Option<Port>> {
    if is_off(text) {
        return Ok(None);
    }
    let mut words = text.split_whitespace();
    let place = words.next().unwrap_or_default();
    if place.starts_with("unix:") {
        return Err("Unix sockets are not supported; give a TCP port".into());
    }
    let (host, number) = place.rsplit_once(':').map_or((None, place), |(h, n)| (Some(h), n));
    let number = match number.parse() {
        Ok(number) => number,
        Err(_) if number.eq_ignore_ascii_case("auto") => 0,
        Err(_) => return Err(format!("expected [ADDRESS:]PORT, auto or 0, not {place:?}")),
    };
    let mut flags = Flags::default();
    words.try_for_each(|flag| flags.add(service, flag, &mut config.source.remarks))?;
    if flags.no_listen && (flags.no_advertise || number == 0) {
        return Err("NoListen goes with neither NoAdvertise nor auto".into());
    }
    if flags.socks.refuses_onions && flags.socks.serves_only_onions {
        return Err("NoOnionTraffic and OnionTrafficOnly leave nothing to serve; remove one".into());
    }
    let family = flags.family.unwrap_or(Family::IPv4);
    let ip = match host {
        Some(host) if host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
        Some(host) => ip_address(host)?,
        None if service == Service::Public => public_ip(config, family),
        None => family.loopback(),
    };
    if flags.family.is_some_and(|family| family != Family::of(ip)) {
        config.source.remarks.push(format!("{family:?}Only has no effect on the address {ip}"));
    }
    Ok(Some(Port {
        address: SocketAddr::new(ip, number),
        listen: !flags.no_listen,
        advertise: !flags.no_advertise,
        socks: flags.socks,
        names_address: host.is_some(),
        names_family: flags.family.is_some(),
    }))
}

/// Whether a line gives port 0.
pub(super) fn is_off(text: &str) -> bool {
    let place = text.split_whitespace().next().filter(|place| !place.starts_with("unix:"));
    place.and_then(|place| place.rsplit(':').next()?.parse().ok()) == Some(0_u16)
}

/// Loopback, unless the relay's `Address` says that it is to be reached from elsewhere.
pub(super) fn public_ip(config: &Config, family: Family) -> IpAddr {
    match config.addresses.iter().find(|own| Family::of(**own) == family) {
        Some(own) if own.is_loopback() => *own,
        Some(_) if family == Family::IPv4 => Ipv4Addr::UNSPECIFIED.into(),
        Some(_) => Ipv6Addr::UNSPECIFIED.into(),
        None => family.loopback(),
    }
}

impl Flags {
    fn add(&mut self, service: Service, flag: &str, remarks: &mut Vec<String>) -> Parsed<()> {
        let is_among = |flags: &str| flags.split(' ').any(|it| it.eq_ignore_ascii_case(flag));
        match (service, &*flag.to_ascii_lowercase()) {
            (Service::Public, "nolisten") => self.no_listen = true,
            (Service::Public, "noadvertise") => self.no_advertise = true,
            (Service::Public, "ipv4only") => self.limit_to(Family::IPv4, remarks),
            (Service::Public, "ipv6only") => self.limit_to(Family::IPv6, remarks),
            (Service::Socks, "isolatedestaddr") => self.socks.isolates_hosts = true,
            (Service::Socks, "isolatedestport") => self.socks.isolates_ports = true,
            (Service::Socks, "isolateclientprotocol") => self.socks.isolates_versions = true,
            (Service::Socks, "preferipv6") => self.socks.prefers_ipv6 = true,
            (Service::Socks, "nopreferipv6") => self.socks.prefers_ipv6 = false,
            (Service::Socks, "extendederrors") => self.socks.has_extended_errors = true,
            (Service::Socks, "noextendederrors") => self.socks.has_extended_errors = false,
            (Service::Socks, "oniontraffic") => self.socks.refuses_onions = false,
            (Service::Socks, "nooniontraffic") => self.socks.refuses_onions = true,
            (Service::Socks, "oniontrafficonly") => self.socks.serves_only_onions = true,
            (Service::Socks, _) if is_among(SOCKS_FLAGS_THAT_HOLD) => {}
            (Service::Socks, _) if is_among(SOCKS_FLAGS_THAT_WE_LACK) => {
                remarks.push(format!("the flag {flag} has no effect in pqntor"));
            }
            (Service::Metrics, "prometheus") => {}
            _ => return Err(format!("the flag {flag:?} is not supported here; remove it")),
        }
        Ok(())
    }

    fn limit_to(&mut self, family: Family, remarks: &mut Vec<String>) {
        if let Some(earlier) = self.family.replace(family).filter(|earlier| *earlier != family) {
            remarks.push(format!("{earlier:?}Only has no effect before {family:?}Only"));
        }
    }
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }

    fn loopback(self) -> IpAddr {
        match self {
            Self::IPv4 => Ipv4Addr::LOCALHOST.into(),
            Self::IPv6 => Ipv6Addr::LOCALHOST.into(),
        }
    }
}
