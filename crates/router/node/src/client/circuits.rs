//! The client's table of circuits, and which streams may use which.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pqntor_directory::Relay;
use pqntor_identity::RsaId;
use pqntor_protocol::path::Need;
use tokio::sync::watch;

use super::paths::rules;
use super::{CircuitInfo, CircuitPurpose, CircuitState, Error};
use crate::circuit::Circuit;
use crate::config::Config;

/// The most circuits of one client.
const MAX_CIRCUITS: usize = 16_384;
/// Beyond this many streams at once, another circuit is built.
const MAX_STREAMS: usize = 1000;
/// How long a circuit that takes no more streams stays open, for data still on its way.
const LINGER: Duration = Duration::from_secs(30);
/// How long a circuit that nobody has used is kept.
const MAX_UNUSED: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub(super) struct Circuits {
    entries: BTreeMap<u64, Entry>,
    last_id: u64,
}

pub(super) struct Entry {
    pub(super) info: CircuitInfo,
    /// `None` until there is a link.
    pub(super) circuit: Option<Arc<Circuit>>,
    pub(super) state: watch::Sender<CircuitState>,
    pub(super) config: Arc<Config>,
    /// When it last gained a hop or lost a stream.
    pub(super) since: Instant,
    /// Who used it first, and when.
    pub(super) claim: Option<(Isolation, Instant)>,
    /// It takes no more streams.
    pub(super) is_retired: bool,
}

/// Streams share a circuit only if all of this is equal.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Isolation {
    pub(super) listener: std::net::SocketAddr,
    pub(super) source: IpAddr,
    pub(super) credentials: Vec<u8>,
    pub(super) host: Option<String>,
    pub(super) port: Option<u16>,
}

impl Circuits {
    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub(super) fn get(&mut self, id: u64) -> Result<&mut Entry, Error> {
        self.entries.get_mut(&id).ok_or(Error::UnknownCircuit)
    }

    pub(super) fn insert(&mut self, make: impl FnOnce(u64) -> Entry) -> Result<&Entry, Error> {
        if self.entries.len() >= MAX_CIRCUITS {
            return Err(Error::TooManyCircuits);
        }
        self.last_id += 1;
        Ok(self.entries.entry(self.last_id).or_insert(make(self.last_id)))
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<Entry> {
        self.entries.remove(&id)
    }

    /// The best circuit for a stream: one that its like already use, else a spare, built ones first.
    pub(super) fn find(
        &self,
        config: &Config,
        isolation: &Isolation,
        need: Need,
        refusing: &[RsaId],
    ) -> Option<u64> {
        let fits = |entry: &&Entry| {
            entry.claim.as_ref().is_none_or(|(claimant, _)| claimant == isolation)
                && entry.takes_streams(config)
                && entry.info.streams < MAX_STREAMS
                && need.is_met_by(entry.exit())
                && !refusing.contains(&entry.exit().rsa_id)
        };
        let rank =
            |entry: &&Entry| (entry.info.state != CircuitState::Built, entry.claim.is_none());
        self.all().filter(fits).min_by_key(rank).map(|entry| entry.info.id)
    }

    pub(super) fn spares(&self, config: &Config) -> usize {
        self.all().filter(|entry| entry.claim.is_none() && entry.takes_streams(config)).count()
    }

    pub(super) fn retire_used(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.is_retired |= entry.claim.is_some());
    }

    /// The circuits that have had their use.
    pub(super) fn spent(&self, config: &Config) -> Vec<u64> {
        let is_spent = |entry: &&Entry| {
            let is_over = entry.info.purpose == CircuitPurpose::General
                && entry.info.path.len() >= 3
                && !entry.takes_streams(config);
            entry.info.streams == 0
                && entry.since.elapsed() > if is_over { LINGER } else { MAX_UNUSED }
        };
        self.all().filter(is_spent).map(|entry| entry.info.id).collect()
    }
}

impl Entry {
    pub(super) fn exit(&self) -> &Relay {
        &self.info.path[self.info.path.len() - 1].relay
    }

    /// Whether the client would itself put a stream on it, under today's options.
    fn takes_streams(&self, config: &Config) -> bool {
        self.info.purpose == CircuitPurpose::General
            && self.info.path.len() >= 3
            && !self.is_retired
            && self
                .claim
                .as_ref()
                .is_none_or(|(_, when)| when.elapsed() < config.max_circuit_dirtiness)
            && rules(&self.config) == rules(config)
    }
}
