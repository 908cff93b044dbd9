//! The descriptors that a visitor has fetched. As in tor, all its streams share them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use pqntor_identity::Ed25519Id;

use crate::address::Address;
use crate::calendar::Period;
use crate::client_auth::ClientPublicKey;
use crate::descriptor::Descriptor;

/// Past this many, the one that expires first makes room.
const MAX_DESCRIPTORS: usize = 1024;

#[derive(Default)]
pub struct Descriptors(HashMap<Address, Held>);

/// A descriptor that has been checked and opened.
#[derive(Clone, Debug)]
pub(super) struct Held {
    pub(super) descriptor: Arc<Descriptor>,
    pub(super) period: Period,
    pub(super) revision: u64,
    /// The client key that the user had for it. With another, or none, it must be opened again.
    pub(super) key: Option<ClientPublicKey>,
    pub(super) expires: Instant,
    /// The introduction points that have failed a visit. The next tries them last.
    pub(super) failed: HashSet<Ed25519Id>,
}

impl Descriptors {
    pub(super) fn get(&self, address: &Address, now: Instant) -> Option<&Held> {
        self.0.get(address).filter(|held| now < held.expires)
    }

    pub(super) fn insert(&mut self, address: Address, held: Held) {
        self.0.insert(address, held);
        if self.0.len() > MAX_DESCRIPTORS {
            let others = self.0.iter().filter(|(other, _)| **other != address);
            let oldest = others.min_by_key(|(_, held)| held.expires).map(|(other, _)| *other);
            oldest.map(|oldest| self.0.remove(&oldest));
        }
    }

    pub(super) fn note_failure(&mut self, address: &Address, point: Ed25519Id) {
        let Some(held) = self.0.get_mut(address) else { return };
        if held.descriptor.intro_points.iter().any(|listed| listed.auth_key == point) {
            held.failed.insert(point);
        }
    }

    /// Drops a descriptor that has proved useless, unless a newer one has taken its place.
    pub(super) fn discard(&mut self, address: &Address, useless: &Held) {
        if self.0.get(address).is_some_and(|it| Arc::ptr_eq(&it.descriptor, &useless.descriptor)) {
            self.0.remove(address);
        }
    }
}
