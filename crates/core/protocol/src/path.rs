//! Chooses the relays of a circuit, and the handshake for each.

mod guards;
mod node_set;
mod plan;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use pqntor_directory::{Flags, NetDir, Position, Relay};
use pqntor_handshake::Suite;
use rand::Rng;
use rand::seq::IndexedRandom;

pub use self::guards::{Guard, Guards};
pub use self::node_set::NodeSet;
pub use self::plan::{Build, Carriage, Hop, Requirement};

/// What the user asks of every path.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Rules<'a> {
    pub suite: Suite,
    pub build: Build,
    pub require: Requirement,
    pub entries: Option<&'a NodeSet>,
    pub middles: Option<&'a NodeSet>,
    pub exits: Option<&'a NodeSet>,
    pub excluded: Option<&'a NodeSet>,
    pub excluded_exits: Option<&'a NodeSet>,
    pub distinct_subnets: bool,
}

/// What the last hop will be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    AnyExit,
    /// A host name, which the exit may resolve to either family.
    Name {
        port: u16,
    },
    Ipv4 {
        port: u16,
    },
    Ipv6 {
        port: u16,
    },
}

/// Why no path obeys the rules.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoPath {
    #[error("no exit in the directory allows this destination")]
    Policy,
    #[error("no {0} relay is both reachable and allowed by the node options and PQRequire")]
    Position(&'static str),
    #[error("the directory has no three relays that are unrelated and in different networks")]
    Related,
    #[error("PQRequire any: no path has a relay that supports PQ-NTOR")]
    NoPqHop,
    #[error("{relay} does not support PQ-NTOR, which {option} demands of every hop")]
    StockHop { relay: String, option: &'static str },
    #[error("{0} appears twice in the path")]
    Repeated(String),
    #[error("a path has 1 to {0} hops")]
    Length(usize),
}

impl Need {
    /// Whether the relay's published summary of its exit policy permits this.
    pub fn is_met_by(self, relay: &Relay) -> bool {
        let (v4, v6) = (&relay.ports_v4, &relay.ports_v6);
        let allowed = match self {
            Self::AnyExit => !v4.is_empty() || !v6.is_empty(),
            Self::Name { port } => v4.allows(port) || v6.allows(port),
            Self::Ipv4 { port } => v4.allows(port),
            Self::Ipv6 { port } => v6.allows(port),
        };
        allowed
            && !relay.flags.contains(Flags::BAD_EXIT)
            && !relay.flags.contains(Flags::MIDDLE_ONLY)
    }
}

impl Rules<'_> {
    /// Three relays, weighted by bandwidth, that start at the first of `guards` that will do.
    ///
    /// `usable` rules out relays that failed lately. A new guard joins `guards` only when none of
    /// them leads anywhere.
    pub fn choose(
        &self,
        directory: &NetDir,
        guards: &mut Guards,
        need: Need,
        usable: impl Fn(&Relay, Position) -> bool,
        rng: &mut impl Rng,
    ) -> Result<Vec<Arc<Relay>>, NoPath> {
        let is_served = |need: Need| directory.relays().iter().any(|relay| need.is_met_by(relay));
        if !is_served(need) && is_served(Need::AnyExit) {
            return Err(NoPath::Policy);
        }
        let candidates = |position, name| {
            let relays: Vec<_> = (directory.relays().iter())
                .filter(|relay| self.permits(relay, position) && usable(relay, position))
                .filter(|relay| position != Position::Exit || need.is_met_by(relay))
                .collect();
            let pool = Pool { directory, position, relays };
            if pool.relays.is_empty() { Err(NoPath::Position(name)) } else { Ok(pool) }
        };
        let mut entries = candidates(Position::Guard, "entry")?;
        let middles = candidates(Position::Middle, "middle")?;
        let exits = candidates(Position::Exit, "exit")?;

        guards.expire(directory);
        let mut failure = NoPath::Related;
        while let Some(guard) = entries.take_known(guards).or_else(|| entries.take_new(guards, rng))
        {
            match self.complete(guard, &middles, &exits, rng) {
                Ok(path) => {
                    guards.adopt(guard.rsa_id, directory);
                    return Ok(path);
                }
                Err(NoPath::Related) => {}
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    /// Whether the user's options and the directory's flags let this relay stand there.
    pub fn permits(&self, relay: &Relay, position: Position) -> bool {
        let named = |set: Option<&NodeSet>| set.map(|set| set.includes(relay));
        let fits = match position {
            Position::Guard => named(self.entries).unwrap_or(relay.flags.contains(Flags::GUARD)),
            Position::Middle => named(self.middles).unwrap_or(true),
            Position::Exit => {
                named(self.exits).unwrap_or(true) && named(self.excluded_exits) != Some(true)
            }
        };
        fits && named(self.excluded) != Some(true)
            && (relay.is_pqntor() || self.forbids_stock().is_none())
    }

    fn complete(
        &self,
        guard: &Arc<Relay>,
        middles: &Pool,
        exits: &Pool,
        rng: &mut impl Rng,
    ) -> Result<Vec<Arc<Relay>>, NoPath> {
        let wants_pq = self.require == Requirement::Any;
        let mut failure = NoPath::Related;
        let mut exits = exits.only(|exit| self.are_apart(guard, exit));
        while let Some(exit) = exits.take_preferring(|exit| wants_pq && exit.is_pqntor(), rng) {
            let mut middles = middles
                .only(|middle| self.are_apart(guard, middle) && self.are_apart(exit, middle));
            if wants_pq && !guard.is_pqntor() && !exit.is_pqntor() && !middles.relays.is_empty() {
                middles = middles.only(Relay::is_pqntor);
                failure = NoPath::NoPqHop;
            }
            if let Some(middle) = middles.take(rng) {
                return Ok(vec![guard.clone(), middle.clone(), exit.clone()]);
            }
        }
        Err(failure)
    }

    fn are_apart(&self, a: &Relay, b: &Relay) -> bool {
        let share_subnet = || {
            (a.addresses.iter()).any(|a| b.addresses.iter().any(|b| same_subnet(a.ip(), b.ip())))
        };
        a.rsa_id != b.rsa_id && !a.same_family(b) && !(self.distinct_subnets && share_subnet())
    }
}

/// The relays still in the running for one position.
struct Pool<'a> {
    directory: &'a NetDir,
    position: Position,
    relays: Vec<&'a Arc<Relay>>,
}

impl<'a> Pool<'a> {
    fn only(&self, keep: impl Fn(&Relay) -> bool) -> Self {
        let relays = self.relays.iter().copied().filter(|relay| keep(relay)).collect();
        Self { relays, ..*self }
    }

    fn take(&mut self, rng: &mut impl Rng) -> Option<&'a Arc<Relay>> {
        // In a small network every candidate may have a position weight, or a bandwidth, of zero.
        let relay = (self.relays.choose_weighted(rng, |r| self.directory.weight(r, self.position)))
            .or_else(|_| self.relays.choose_weighted(rng, |relay| u64::from(relay.bandwidth)))
            .ok()
            .or_else(|| self.relays.choose(rng))?;
        Some(self.remove(relay))
    }

    fn take_preferring(
        &mut self,
        preferred: impl Fn(&Relay) -> bool,
        rng: &mut impl Rng,
    ) -> Option<&'a Arc<Relay>> {
        match self.only(preferred).take(rng) {
            Some(relay) => Some(self.remove(relay)),
            None => self.take(rng),
        }
    }

    fn take_known(&mut self, guards: &Guards) -> Option<&'a Arc<Relay>> {
        let find = |guard: &Guard| self.relays.iter().find(|relay| relay.rsa_id == guard.id);
        let relay = guards.0.iter().find_map(find)?;
        Some(self.remove(relay))
    }

    fn take_new(&mut self, guards: &Guards, rng: &mut impl Rng) -> Option<&'a Arc<Relay>> {
        guards.has_room(self.directory).then(|| self.take(rng))?
    }

    fn remove(&mut self, relay: &'a Arc<Relay>) -> &'a Arc<Relay> {
        self.relays.retain(|other| !Arc::ptr_eq(other, relay));
        relay
    }
}

/// The same /16 or /32, as tor has it.
fn same_subnet(a: IpAddr, b: IpAddr) -> bool {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => a.octets()[..2] == b.octets()[..2],
        (IpAddr::V6(a), IpAddr::V6(b)) => a.octets()[..4] == b.octets()[..4],
        _ => false,
    }
}
