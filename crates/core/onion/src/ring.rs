//! The ring: which relays store a service's descriptor.
//!
//! The relays with the HSDir flag are placed on a circle by a hash. A descriptor has two places on
//! that circle, and goes to the few relays that follow each.

use std::sync::Arc;

use pqntor_directory::{Flags, NetDir, Protocol, Relay};
use sha3::{Digest, Sha3_256};

use crate::calendar::{Epoch, Period};

/// The HSDirs of one consensus, in their order for one epoch.
#[derive(Clone, Debug)]
pub struct Ring {
    period: Period,
    /// In the order of their places.
    members: Vec<Member>,
    /// How many places a descriptor has.
    replicas: u64,
    /// How many relays behind each place are given it, and how many are asked for it.
    spread_store: usize,
    spread_fetch: usize,
}

#[derive(Clone, Debug)]
struct Member {
    place: [u8; 32],
    relay: Arc<Relay>,
}

impl Ring {
    /// This takes one hash for each HSDir.
    pub fn new(netdir: &NetDir, epoch: Epoch) -> Self {
        let hsdirs = netdir.relays().iter().filter(|relay| {
            relay.flags.contains(Flags::HS_DIR) && relay.protocols.supports(Protocol::HS_DIR)
        });
        let mut members: Vec<_> = hsdirs
            .map(|relay| Member {
                place: relay_place(relay.ed25519_id.as_bytes(), epoch),
                relay: relay.clone(),
            })
            .collect();
        members.sort_by_key(|member| member.place);
        let param = |name, default, most| {
            netdir.param(name).unwrap_or(default).clamp(1, most).unsigned_abs()
        };
        Self {
            period: epoch.period,
            members,
            replicas: param("hsdir_n_replicas", 2, 16).into(),
            spread_store: param("hsdir_spread_store", 4, 128) as usize,
            spread_fetch: param("hsdir_spread_fetch", 3, 128) as usize,
        }
    }

    /// The relays to which a service uploads. Empty if the network has no HSDir.
    pub fn store_at(&self, blinded_key: &[u8; 32]) -> Vec<Arc<Relay>> {
        self.responsible(blinded_key, self.spread_store)
    }

    /// The relays that a visitor may ask, which it should do in a random order.
    pub fn fetch_from(&self, blinded_key: &[u8; 32]) -> Vec<Arc<Relay>> {
        self.responsible(blinded_key, self.spread_fetch)
    }

    fn responsible(&self, blinded_key: &[u8; 32], spread: usize) -> Vec<Arc<Relay>> {
        let mut chosen: Vec<usize> = Vec::new();
        for replica in 1..=self.replicas {
            let place = descriptor_place(blinded_key, replica, self.period);
            let start = self.members.partition_point(|member| member.place < place);
            let round = (start..self.members.len()).chain(0..start);
            let new: Vec<_> = round.filter(|index| !chosen.contains(index)).take(spread).collect();
            chosen.extend(new);
        }
        chosen.into_iter().map(|index| self.members[index].relay.clone()).collect()
    }
}

fn relay_place(ed25519_id: &[u8; 32], epoch: Epoch) -> [u8; 32] {
    let hash = Sha3_256::new_with_prefix("node-idx")
        .chain_update(ed25519_id)
        .chain_update(epoch.shared_random)
        .chain_update(epoch.period.number.to_be_bytes())
        .chain_update(epoch.period.minutes.to_be_bytes());
    hash.finalize().into()
}

/// The period's length and number come in the other order here.
fn descriptor_place(blinded_key: &[u8; 32], replica: u64, period: Period) -> [u8; 32] {
    let hash = Sha3_256::new_with_prefix("store-at-idx")
        .chain_update(blinded_key)
        .chain_update(replica.to_be_bytes())
        .chain_update(period.minutes.to_be_bytes())
        .chain_update(period.number.to_be_bytes());
    hash.finalize().into()
}

#[cfg(test)]
mod tests;
