//! The relays, guards aside, at which something has lately gone wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pqntor_identity::RsaId;

use super::interface::CircuitId;

/// How long new paths pass a suspect over, while there are other relays.
const AVOID_TIME: Duration = Duration::from_secs(30);

/// A relay stays a suspect until it is seen to work.
#[derive(Default)]
pub(super) struct Suspects(HashMap<RsaId, Accusation>);

#[derive(Clone, Copy)]
pub(super) struct Accusation {
    pub(super) at: Instant,
    /// The latest circuit that had been launched by then.
    pub(super) newest_circuit: CircuitId,
}

impl Suspects {
    pub(super) fn accuse(&mut self, relays: impl IntoIterator<Item = RsaId>, when: Accusation) {
        self.0.extend(relays.into_iter().map(|relay| (relay, when)));
    }

    pub(super) fn clear(&mut self, relays: impl Iterator<Item = RsaId>) {
        relays.for_each(|relay| _ = self.0.remove(&relay));
    }

    /// Whether the relay has failed since this circuit was launched. A later circuit is counted on:
    /// it is the relay's trial, and in a small network there may be no way round.
    pub(super) fn taints(&self, relay: RsaId, circuit: CircuitId) -> bool {
        self.0.get(&relay).is_some_and(|accusation| circuit <= accusation.newest_circuit)
    }

    pub(super) fn is_avoided(&self, relay: RsaId, now: Instant) -> bool {
        self.0.get(&relay).is_some_and(|accusation| now < accusation.at + AVOID_TIME)
    }

    pub(super) fn retain(&mut self, is_listed: impl Fn(&RsaId) -> bool) {
        self.0.retain(|relay, _| is_listed(relay));
    }
}
