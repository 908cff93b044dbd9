//! Small directories for tests, and a network to run a client in.

mod network;
mod relays;

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Flags, Lifetime, NetDir, PortSummary, Protocol, Protocols, Relay};
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};

pub use self::network::{Network, Outcome, settings};
pub use self::relays::Fault;
use crate::Need;

pub const WEB: Need = Need::Ipv4 { port: 443 };

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A relay's fingerprint is its name, padded with zeros.
pub fn id(name: &str) -> RsaId {
    RsaId(std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0)))
}

pub fn directory(names: &str) -> NetDir {
    directory_with(names, |_| {})
}

/// Each name tells its relay's kind: `g` for a guard, `e` for an exit, `s` for stock tor.
pub fn directory_with(names: &str, adjust: impl Fn(&mut Relay)) -> NetDir {
    dated(0, names, adjust)
}

pub fn directory_on_day(day: i64, names: &str) -> NetDir {
    dated(day, names, |_| {})
}

/// The names `g1` to `gN`.
pub fn guards(count: usize) -> String {
    (1..=count).map(|n| format!("g{n}")).collect::<Vec<_>>().join(" ")
}

/// An `Instant` has no constant. The tests use only differences from this one.
#[allow(clippy::disallowed_methods)]
pub fn epoch() -> Instant {
    Instant::now()
}

fn dated(day: i64, names: &str, adjust: impl Fn(&mut Relay)) -> NetDir {
    let relays = (1..).zip(names.split(' ')).map(|(n, name): (u8, _)| {
        let (address, keys) = (([10, n, 0, 1], 9001).into(), OnionPublicKeys::new([n; 32]));
        let mut relay = Relay::new(name, id(name), Ed25519Id([n; 32]), address, keys);
        if name.contains('g') {
            relay.flags = relay.flags | Flags::GUARD;
        }
        if name.contains('e') {
            relay.ports_v4 = PortSummary::all();
        }
        if name.contains('s') {
            relay.protocols = Protocols::ours().without(Protocol::PQ_NTOR);
        }
        adjust(&mut relay);
        relay
    });
    let valid_after = Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_hours(24 * day);
    NetDir::new(Lifetime::starting(valid_after, SignedDuration::from_hours(1)), relays.collect())
}
