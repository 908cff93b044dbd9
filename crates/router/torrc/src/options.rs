//! The table of the options that we implement.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::time::Duration;

use pqntor_handshake::Suite;
use pqntor_paths::NodeSet;

use super::dialect::{Dialect, Verbosity};
use super::error::Place;
use super::foreign::{self, Verdict};
use super::listener::{Port, Service, port};
use super::values::{
    Parsed, interval, ip_address, items, lenient_switch, nickname, number, one_line, parsed, path,
    size, switch, switch_or_auto,
};
use super::{Config, access, authority, log, visits};

/// Options are applied in this order, so each may depend on those above it.
#[rustfmt::skip]
pub(super) const OPTIONS: &[Setting] = &[
    one("TestingTorNetwork", "0", |c, v| set(&mut c.testing_network, switch(v))),
    one("DataDirectory", "~/.pqntor", |c, v| set(&mut c.data_directory, path(v)))
        .in_tors_place(|_| Some("~/.tor")),
    one("RunAsDaemon", "0", |c, v| set(&mut c.runs_as_daemon, lenient_switch(v, &mut c.source.remarks))),
    one("PidFile", "", |c, v| some(&mut c.pid_file, path(v))),
    one("Nickname", "Unnamed", |c, v| set(&mut c.nickname, nickname(v))),
    list("Address", |c, v| add(&mut c.addresses, ip_address(v))),
    one("ContactInfo", "", |c, v| some(&mut c.contact_info, one_line(v))).live(),
    one("NumCPUs", "0", |c, v| set(&mut c.threads, threads(v))),
    one("MaxMemInQueues", "0", |c, v| set(&mut c.max_mem_in_queues, queue_memory(v))),
    one("MaxHSDirCacheBytes", "0", |c, v| set(&mut c.max_hsdir_cache_bytes, hsdir_memory(v, c.max_mem_in_queues))),
    one("DoSRefuseSingleHopClientRendezvous", "auto", |c, v| set(&mut c.refuse_one_hop_rendezvous, switch_or_auto(v))),
    one("StallTimeout", "120", |c, v| set(&mut c.stall_timeout, stall_timeout(v))),
    one("TCPCongestionControl", "", |c, v| some(&mut c.tcp_congestion_control, one_line(v))),
    list("Log", |c, v| add(&mut c.logs, log::sink(v, c.source.origin.dialect, &mut c.source.remarks)))
        .when(|_| true, "notice stderr").in_tors_place(tors_log).live(),
    one("SafeLogging", "1", |c, v| set(&mut c.safe_logging, safe_logging(v))).live(),
    one("__ReloadTorrcOnSIGHUP", "1", |c, v| set(&mut c.rereads_torrc, lenient_switch(v, &mut c.source.remarks))).live(),

    one("ClientOnly", "0", |c, v| set(&mut c.source.client_only, switch(v))),
    list("ORPort", |c, v| listen(port(c, Service::Public, v), &mut c.or_ports)),
    list("DirPort", |c, v| listen(port(c, Service::Public, v), &mut c.dir_ports)),
    list("SocksPort", |c, v| listen(port(c, Service::Socks, v), &mut c.socks_ports))
        .when(|c| c.source.client_only || !c.is_relay(), "9050"),
    list("SocksPolicy", |c, v| access::extend(&mut c.socks_policy, v, &mut c.source.remarks)).live(),
    list("MetricsPort", |c, v| listen(port(c, Service::Metrics, v), &mut c.metrics_ports)),
    list("MetricsPortPolicy", |c, v| access::extend(&mut c.metrics_policy, v, &mut c.source.remarks))
        .when(|_| true, "accept 127.0.0.0/8, accept [::1]").live(),

    list("ControlPort", |c, v| listen(port(c, Service::Control, v), &mut c.control_ports)),
    one("ControlPortWriteToFile", "", |c, v| some(&mut c.control_port_file, path(v))),
    one("CookieAuthentication", "0", |c, v| set(&mut c.cookie_authentication, switch(v))),
    one("CookieAuthFile", "", |c, v| some(&mut c.cookie_file, path(v))),
    list("HashedControlPassword", |c, v| add(&mut c.control_passwords, parsed(v))).live(),
    one("__OwningControllerProcess", "", |c, v| some(&mut c.owning_process, number(v))).live(),

    list("DirAuthority", |c, v| add(&mut c.authorities, authority::line(v, &mut c.source.remarks))),
    list("PQAuthority", |c, v| add(&mut c.source.pins, authority::pin(v))),
    one("FetchDirInfoEarly", "0", |c, v| set(&mut c.fetch_dir_info_early, lenient_switch(v, &mut c.source.remarks))),

    one("AuthoritativeDirectory", "0", |c, v| set(&mut c.is_authority, switch(v))),
    one("V3AuthoritativeDirectory", "0", |c, v| set(&mut c.source.v3_authority, switch(v))),
    list("PQAllowRelay", |c, v| add(&mut c.allowed_relays, parsed(v))).live(),
    one("PQAllowAnyRelay", "0", |c, v| set(&mut c.allow_any_relay, switch(v))).live(),
    one("AssumeReachable", "0", |c, v| set(&mut c.assume_reachable, switch(v))),
    one("PQProbeInterval", "30", |c, v| set(&mut c.probe_interval, timeout(v, 30)))
        .when(|c| c.testing_network, "10"),
    one("V3AuthNIntervalsValid", "", |c, v| some(&mut c.intervals_valid, authority::intervals_valid(v, c.testing_network, &mut c.source.remarks))).live(),
    nodes("TestingDirAuthVoteGuard", |c, v| add_nodes(&mut c.vote_guard.relays, v)).live(),
    one("TestingDirAuthVoteGuardIsStrict", "0", |c, v| set(&mut c.vote_guard.strict, switch(v))).live(),
    nodes("TestingDirAuthVoteExit", |c, v| add_nodes(&mut c.vote_exit.relays, v)).live(),
    one("TestingDirAuthVoteExitIsStrict", "0", |c, v| set(&mut c.vote_exit.strict, switch(v))).live(),
    // A relay builds no circuits, and whoever fetches its copy of the consensus checks it anew.
    one("PQTrust", "pq", |c, v| set(&mut c.trust, authority::trust(v)))
        .when(|c| !c.is_client() && c.source.pins.is_empty(), "classical")
        .in_tors_place(|c| c.is_meant_for_tor().then_some("classical")),

    one("ExitRelay", "auto", |c, v| set(&mut c.source.exit_relay, switch_or_auto(v))),
    list("ExitPolicy", |c, v| parsed(v).map(|rules| c.source.exit_rules.append(rules))),
    one("ReducedExitPolicy", "0", |c, v| set(&mut c.source.reduced_exit_policy, switch(v))),
    one("ExitPolicyRejectPrivate", "1", |c, v| set(&mut c.source.reject_private, switch(v)))
        .when(|c| c.testing_network, "0"),
    one("IPv6Exit", "0", |c, v| set(&mut c.ipv6_exit, switch(v))),
    one("ServerDNSResolvConfFile", "/etc/resolv.conf", |c, v| set(&mut c.resolv_conf, path(v))),
    one("ExtendAllowPrivateAddresses", "0", |c, v| set(&mut c.extend_allow_private_addresses, switch(v)))
        .when(|c| c.testing_network, "1"),
    one("MaxAdvertisedBandwidth", "10 MB", |c, v| set(&mut c.advertised_bandwidth, size(v))).live(),
    list("MyFamily", |c, v| items(v).try_for_each(|v| add(&mut c.family, parsed(v)))).live(),

    one("TestingKeyLifetime", "", |c, v| some(&mut c.key_lifetime, interval(v))),

    one("PQSuite", "hybrid", |c, v| set(&mut c.suite, parsed(&v.to_ascii_lowercase()))).live(),
    one("PQBuild", "telescoping", |c, v| set(&mut c.build, parsed(&v.to_ascii_lowercase()))).live(),
    one("PQRequire", "all", |c, v| set(&mut c.require, parsed(&v.to_ascii_lowercase())))
        .when(|c| c.suite == Suite::Ntor, "none")
        .in_tors_place(|c| c.is_meant_for_tor().then_some("none")).live(),
    nodes("EntryNodes", |c, v| add_nodes(&mut c.entry_nodes, v)).live(),
    nodes("MiddleNodes", |c, v| add_nodes(&mut c.middle_nodes, v)).live(),
    nodes("ExitNodes", |c, v| add_nodes(&mut c.exit_nodes, v)).live(),
    nodes("ExcludeNodes", |c, v| add_nodes(&mut c.exclude_nodes, v)).live(),
    nodes("ExcludeExitNodes", |c, v| add_nodes(&mut c.exclude_exit_nodes, v)).live(),
    // The lists of nodes always hold strictly.
    one("StrictNodes", "0", |_, v| switch(v).map(drop)).live(),
    one("EnforceDistinctSubnets", "1", |c, v| set(&mut c.enforce_distinct_subnets, switch(v)))
        .when(|c| c.testing_network, "0").live(),
    one("UseEntryGuards", "1", |c, v| set(&mut c.use_entry_guards, switch(v))).live(),
    one("ClientUseIPv6", "1", |c, v| set(&mut c.client_use_ipv6, lenient_switch(v, &mut c.source.remarks))).live(),
    one("CircuitBuildTimeout", "60", |c, v| set(&mut c.circuit_build_timeout, timeout(v, 60))).live(),
    one("MaxCircuitDirtiness", "600", |c, v| set(&mut c.max_circuit_dirtiness, timeout(v, 10))).live(),
    one("SocksTimeout", "120", |c, v| set(&mut c.socks_timeout, timeout(v, 120))).live(),
    one("VanguardsLiteEnabled", "auto", |c, v| set(&mut c.use_vanguards, lenient_auto(v, &mut c.source.remarks))).live(),
    one("ClientOnionAuthDir", "", |c, v| some(&mut c.onion_auth_folder, path(v))).live(),
    one("PQOnionRequire", "0", |c, v| set(&mut c.onion_policy.requires_pq, switch(v))).live(),
    list("PQOnionPin", |c, v| visits::pin(&mut c.onion_policy, v)).live(),
    one("__LeaveStreamsUnattached", "0", |c, v| set(&mut c.leave_streams_unattached, switch(v))).live(),
    one("__DisablePredictedCircuits", "0", |c, v| set(&mut c.disable_predicted_circuits, switch(v))).live(),

    of_a_service("HiddenServiceDir"),
    of_a_service("HiddenServiceDirGroupReadable"),
    of_a_service("HiddenServicePort"),
    of_a_service("HiddenServiceVersion"),
    of_a_service("HiddenServiceAllowUnknownPorts"),
    of_a_service("HiddenServiceMaxStreams"),
    of_a_service("HiddenServiceMaxStreamsCloseCircuit"),
    of_a_service("HiddenServiceNumIntroductionPoints"),
    of_a_service("HiddenServiceEnableIntroDoSDefense"),
    of_a_service("HiddenServiceEnableIntroDoSRatePerSec"),
    of_a_service("HiddenServiceEnableIntroDoSBurstPerSec"),
    of_a_service("HiddenServicePQOnly"),
    of_a_service("HiddenServiceOptions"),
    one("HiddenServiceSingleHopMode", "0", |c, v| set(&mut c.single_onion, switch(v))),
    one("HiddenServiceNonAnonymousMode", "0", |c, v| set(&mut c.source.non_anonymous, switch(v))),
];

/// Other names that tor accepts for the options above.
const ALIASES: [(&str, &str); 12] = [
    ("DirServer", "DirAuthority"),
    ("EntryNode", "EntryNodes"),
    ("ExcludeNode", "ExcludeNodes"),
    ("MaxMemInCellQueues", "MaxMemInQueues"),
    ("NumCPU", "NumCPUs"),
    ("StrictNode", "StrictNodes"),
    ("__ControlPort", "ControlPort"),
    ("__DirPort", "DirPort"),
    ("__HashedControlSessionPassword", "HashedControlPassword"),
    ("__MetricsPort", "MetricsPort"),
    ("__ORPort", "ORPort"),
    ("__SocksPort", "SocksPort"),
];

type Apply = fn(&mut Config, &str) -> Parsed<()>;
type Condition = fn(&Config) -> bool;
type TorsDefault = fn(&Config) -> Option<&'static str>;

pub(super) struct Setting {
    pub name: &'static str,
    pub apply: Apply,
    /// Whether a running node heeds a new value.
    pub live: bool,
    kind: Kind,
    default: &'static str,
    other_default: Option<(Condition, &'static str)>,
    tors_default: TorsDefault,
}

/// What becomes of several lines for one option.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The last counts.
    Single,
    /// Each adds to those before it.
    List,
    /// Each adds relays, and a blank one starts afresh.
    Nodes,
    /// Each belongs to one onion service. All such lines are read, and replaced, together.
    Service,
}

/// An option of ours, or one that only tor has.
#[derive(Clone, Copy)]
pub(super) enum Known {
    Ours(&'static Setting),
    Foreign(&'static str, Verdict),
}

impl Known {
    pub fn find(name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<HashMap<String, Known>> = LazyLock::new(|| {
            Known::all().map(|known| (known.name().to_ascii_lowercase(), known)).collect()
        });
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
        BY_NAME.get(&alias.map_or(name, |(_, proper)| proper).to_ascii_lowercase()).copied()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ours(option) => option.name,
            Self::Foreign(name, _) => name,
        }
    }

    pub fn kind(self) -> Kind {
        if let Self::Ours(option) = self { option.kind } else { Kind::Single }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let foreign = foreign::all().map(|(name, verdict)| Self::Foreign(name, verdict));
        OPTIONS.iter().map(Self::Ours).chain(foreign)
    }
}

/// The name of every option that a torrc may hold or that is refused with a reason.
pub fn option_names() -> impl Iterator<Item = &'static str> {
    Known::all().map(Known::name).chain(ALIASES.iter().map(|(alias, _)| *alias))
}

pub(super) fn is_of_a_service(name: &str) -> bool {
    Known::find(name).is_some_and(|known| known.kind() == Kind::Service)
}

/// The complaint about an unknown option, with the nearest known name if there is a near one.
pub(super) fn unknown(name: &str) -> String {
    let name = shortened(name);
    match nearest(&name) {
        _ if name.contains('=') => format!("unknown option {name:?}; put a space for the ="),
        Some(known) => format!("unknown option {name:?}; did you mean {known}?"),
        None => {
            format!("unknown option {name:?}; if it continues the line above, end that with \\")
        }
    }
}

/// The option of which `name` is probably a misspelling.
pub(super) fn nearest(name: &str) -> Option<&'static str> {
    let typed = shortened(name).to_ascii_lowercase();
    let (distance, known) = Known::all()
        .map(Known::name)
        .map(|known| (strsim::osa_distance(&typed, &known.to_ascii_lowercase()), known))
        .min_by_key(|&(distance, _)| distance)?;
    (distance <= 1 + known.len() / 3).then_some(known)
}

fn shortened(name: &str) -> String {
    name.chars().take(64).collect()
}

impl Setting {
    /// The option's values with their places: those given, or else the default.
    pub fn values<'a>(
        &self,
        config: &'a Config,
    ) -> impl Iterator<Item = (&'a str, Option<&'a Place>)> {
        let mut given = config.lines(self.name).peekable();
        let other = self.other_default.filter(|(condition, _)| condition(config));
        let default = other.map_or(self.default, |(_, default)| default);
        let tors = (self.tors_default)(config).filter(|_| config.is_in_tors_place());
        let default = tors.unwrap_or(default);
        let default = (given.peek().is_none() && !default.is_empty()).then_some((default, None));
        given.map(|line| (&*line.value, line.place.as_ref())).chain(default)
    }

    const fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// Gives the option another default where `condition` holds.
    const fn when(self, condition: Condition, default: &'static str) -> Self {
        Self { other_default: Some((condition, default)), ..self }
    }

    /// Gives the option another default at a node that was started as `tor`, where there is one.
    const fn in_tors_place(self, tors_default: TorsDefault) -> Self {
        Self { tors_default, ..self }
    }
}

const fn one(name: &'static str, default: &'static str, apply: Apply) -> Setting {
    let (kind, tors_default): (_, TorsDefault) = (Kind::Single, |_| None);
    Setting { name, apply, live: false, kind, default, other_default: None, tors_default }
}

const fn list(name: &'static str, apply: Apply) -> Setting {
    Setting { kind: Kind::List, ..one(name, "", apply) }
}

const fn nodes(name: &'static str, apply: Apply) -> Setting {
    Setting { kind: Kind::Nodes, ..one(name, "", apply) }
}

/// [`services`](super::services) reads these.
const fn of_a_service(name: &'static str) -> Setting {
    Setting { kind: Kind::Service, ..one(name, "", |_, _| Ok(())).live() }
}

fn set<T>(field: &mut T, value: Parsed<T>) -> Parsed<()> {
    value.map(|value| *field = value)
}

fn some<T>(field: &mut Option<T>, value: Parsed<T>) -> Parsed<()> {
    set(field, value.map(Some))
}

fn add<T>(field: &mut Vec<T>, value: Parsed<T>) -> Parsed<()> {
    value.map(|value| field.push(value))
}

fn add_nodes(field: &mut Option<NodeSet>, text: &str) -> Parsed<()> {
    parsed(text).map(|nodes| field.get_or_insert_default().append(nodes))
}

fn listen(port: Parsed<Option<Port>>, ports: &mut Vec<Port>) -> Parsed<()> {
    port.map(|port| ports.extend(port))
}

/// A daemon has no standard output.
fn tors_log(config: &Config) -> Option<&'static str> {
    Some(match config.source.origin.dialect {
        _ if config.runs_as_daemon => "",
        Dialect::Tor(Verbosity::Nothing) => "",
        Dialect::Tor(Verbosity::Warnings) => "warn stdout",
        _ => "notice stdout",
    })
}

/// Earlier releases took the option with any value.
fn lenient_auto(text: &str, remarks: &mut Vec<String>) -> Parsed<Option<bool>> {
    switch_or_auto(text).or_else(|_| lenient_switch(text, remarks).map(Some))
}

fn threads(text: &str) -> Parsed<Option<NonZeroUsize>> {
    number::<u8>(text).map(|count| NonZeroUsize::new(count.into()))
}

fn queue_memory(text: &str) -> Parsed<u64> {
    match size(text)? {
        0 => Ok(128 << 20),
        bytes if bytes < 8 << 20 => Err(format!("{text:?} is too little; give 8 MB or more")),
        bytes => Ok(bytes),
    }
}

fn hsdir_memory(text: &str, queue_memory: u64) -> Parsed<u64> {
    size(text).map(|bytes| if bytes == 0 { queue_memory / 5 } else { bytes })
}

/// Less would cut links at a few lost packets, and the kernel's keep-alive takes little more.
fn stall_timeout(text: &str) -> Parsed<Duration> {
    let time = interval(text)?;
    match (Duration::from_secs(10)..=Duration::from_hours(12)).contains(&time) {
        true => Ok(time),
        false => Err(format!("{text:?} is out of range; give 10 seconds to 12 hours")),
    }
}

/// Tor's `relay` scrubs less than `1` does, so `1` is the safe stand-in.
fn safe_logging(text: &str) -> Parsed<bool> {
    if text.eq_ignore_ascii_case("relay") { Ok(true) } else { switch(text) }
}

/// A time that can't sensibly be zero: there, as in tor, another value stands in.
fn timeout(text: &str, seconds_for_zero: u64) -> Parsed<Duration> {
    let time = interval(text)?;
    Ok(if time.is_zero() { Duration::from_secs(seconds_for_zero) } else { time })
}
