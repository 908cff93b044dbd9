//! The relays, guards aside, at which something has lately gone wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use pqntor_identity::RsaId;

/// How long new paths pass a suspect over, while there are other relays.
const AVOID_TIME: Duration = Duration::from_secs(30);

/// A relay stays a suspect until it is seen to work, and no circuit through it is counted on.
#[derive(Default)]
pub(super) struct Suspects(HashMap<RsaId, Instant>);

impl Suspects {
    pub(super) fn accuse(&mut self, relay: RsaId, now: Instant) {
        self.0.insert(relay, now);
    }

    pub(super) fn clear(&mut self, relays: impl Iterator<Item = RsaId>) {
        relays.for_each(|relay| _ = self.0.remove(&relay));
    }

    pub(super) fn contains(&self, relay: RsaId) -> bool {
        self.0.contains_key(&relay)
    }

    pub(super) fn is_avoided(&self, relay: RsaId, now: Instant) -> bool {
        self.0.get(&relay).is_some_and(|accused| now < *accused + AVOID_TIME)
    }

    pub(super) fn retain(&mut self, is_listed: impl Fn(&RsaId) -> bool) {
        self.0.retain(|relay, _| is_listed(relay));
    }
}
