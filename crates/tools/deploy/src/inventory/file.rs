//! The inventory as it is written.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::num::NonZeroU16;
use std::str::FromStr;

use pqntor_handshake::Suite;
use pqntor_launch::Role;
use pqntor_paths::Build;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct InventoryFile {
    /// Judged before the rest is read.
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    pub name: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "word")]
    pub suite: Suite,
    #[serde(default, deserialize_with = "word")]
    pub build: Build,
    #[serde(default)]
    pub testing: bool,
    pub ssh_user: Option<Spanned<String>>,
    /// Private destinations that the exits may reach.
    #[serde(default)]
    pub exit_to: Vec<Spanned<String>>,
    /// Who may read the metrics, besides the dashboards.
    #[serde(default)]
    pub metrics_from: Vec<Spanned<String>>,
    #[serde(default)]
    pub torrc: Vec<Spanned<String>>,
    #[serde(default)]
    pub ports: Ports,
    #[serde(default, rename = "host")]
    pub hosts: Vec<HostEntry>,
}

/// One `[[host]]` table. `Spanned` keeps the place of a value, for errors.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HostEntry {
    pub name: Spanned<String>,
    pub address: Spanned<Address>,
    pub roles: Spanned<Vec<Duty>>,
    pub altitude_km: Option<Spanned<f64>>,
    pub ssh_user: Option<Spanned<String>>,
    pub ssh_host: Option<Spanned<String>>,
    pub ssh_port: Option<NonZeroU16>,
    #[serde(default)]
    pub relay_torrc: Vec<Spanned<String>>,
    #[serde(default)]
    pub client_torrc: Vec<Spanned<String>>,
    #[serde(default)]
    pub service_torrc: Vec<Spanned<String>>,
    /// Each is the value of a `HiddenServicePort` line.
    #[serde(default)]
    pub service_ports: Vec<Spanned<String>>,
}

/// Where the other hosts reach a host.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address(pub Ipv4Addr);

/// One of a host's `roles`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Duty {
    Authority,
    Guard,
    Middle,
    Exit,
    Client,
    Service,
    Origin,
    Dashboard,
}

/// The same on every host.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Ports {
    pub or: NonZeroU16,
    pub dir: NonZeroU16,
    pub socks: NonZeroU16,
    pub client_control: NonZeroU16,
    pub relay_control: NonZeroU16,
    pub relay_metrics: NonZeroU16,
    pub client_metrics: NonZeroU16,
    pub service_control: NonZeroU16,
    pub service_metrics: NonZeroU16,
    pub origin: NonZeroU16,
    pub dashboard: NonZeroU16,
}

impl Duty {
    pub fn relay_role(self) -> Option<Role> {
        match self {
            Self::Authority => Some(Role::Authority),
            Self::Guard => Some(Role::Guard),
            Self::Middle => Some(Role::Middle),
            Self::Exit => Some(Role::Exit),
            Self::Client | Self::Service | Self::Origin | Self::Dashboard => None,
        }
    }
}

impl Ports {
    pub fn named(&self) -> [(&'static str, NonZeroU16); 9] {
        [
            ("or", self.or),
            ("dir", self.dir),
            ("socks", self.socks),
            ("client_control", self.client_control),
            ("relay_control", self.relay_control),
            ("relay_metrics", self.relay_metrics),
            ("client_metrics", self.client_metrics),
            ("origin", self.origin),
            ("dashboard", self.dashboard),
        ]
    }

    /// A network without an onion service may use these numbers for something else.
    pub fn of_services(&self) -> [(&'static str, NonZeroU16); 2] {
        [("service_control", self.service_control), ("service_metrics", self.service_metrics)]
    }
}

impl Default for Ports {
    fn default() -> Self {
        let port = |number| NonZeroU16::new(number).expect("none is zero");
        Self {
            or: port(9001),
            dir: port(9030),
            socks: port(9050),
            client_control: port(9051),
            relay_control: port(9052),
            relay_metrics: port(9035),
            client_metrics: port(9036),
            service_control: port(9053),
            service_metrics: port(9037),
            origin: port(8080),
            dashboard: port(8088),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_a_host =
            |ip: &Ipv4Addr| !(ip.is_unspecified() || ip.is_broadcast() || ip.is_multicast());
        text.parse().ok().filter(is_a_host).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a host's IPv4 address, such as \"192.168.5.11\"; \
                 a name to log in at goes in ssh_host"
            )
        })
    }
}

/// Reads a value by its `FromStr`, in any case.
fn word<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    String::deserialize(input)?.to_ascii_lowercase().parse().map_err(D::Error::custom)
}
