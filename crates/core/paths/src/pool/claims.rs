//! Finds the few circuits that a stream might use, among thousands that belong to others.

use std::collections::{BTreeSet, HashMap};

use super::circuit::Circuit;
use super::interface::{CircuitId, CircuitPurpose, Isolation};

/// The general circuits, by who has claimed them, and the stems.
#[derive(Default)]
pub(super) struct Claims {
    claimed: HashMap<Isolation, BTreeSet<CircuitId>>,
    unclaimed: BTreeSet<CircuitId>,
    stems: BTreeSet<CircuitId>,
}

impl Claims {
    /// Files a circuit that is new, or that has just been claimed.
    pub(super) fn insert(&mut self, circuit: &Circuit) {
        let id = circuit.info.id;
        if circuit.info.purpose == CircuitPurpose::Stem {
            self.stems.insert(id);
        }
        if circuit.info.purpose != CircuitPurpose::General {
            return;
        }
        if let Some(claim) = &circuit.claim {
            self.unclaimed.remove(&id);
            self.claimed.entry(claim.isolation.clone()).or_default().insert(id);
        } else {
            self.unclaimed.insert(id);
        }
    }

    pub(super) fn remove(&mut self, circuit: &Circuit) {
        self.unclaimed.remove(&circuit.info.id);
        self.stems.remove(&circuit.info.id);
        if let Some(claim) = &circuit.claim
            && let Some(circuits) = self.claimed.get_mut(&claim.isolation)
        {
            circuits.remove(&circuit.info.id);
            if circuits.is_empty() {
                self.claimed.remove(&claim.isolation);
            }
        }
    }

    pub(super) fn unclaimed(&self) -> impl Iterator<Item = CircuitId> {
        self.unclaimed.iter().copied()
    }

    pub(super) fn stems(&self) -> impl Iterator<Item = CircuitId> {
        self.stems.iter().copied()
    }

    /// The only circuits that a stream with this isolation may use: its own, and nobody's.
    pub(super) fn open_to(&self, isolation: &Isolation) -> impl Iterator<Item = CircuitId> {
        self.claimed.get(isolation).into_iter().flatten().copied().chain(self.unclaimed())
    }
}
