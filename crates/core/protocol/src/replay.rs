//! The one-pass requests that a relay has seen, so that it answers none twice.
//!
//! Each request carries the valid-after of its client's consensus. The set remembers requests by
//! that time, and refuses all at or before its floor. So it can forget a period by raising the
//! floor, and a restart needs only the latest time ever admitted, as the new floor.
//!
//! A request opens only with the onion keys that it was made for. So each generation of keys has a
//! set of its own, and new keys need no floor.

use std::collections::{BTreeMap, HashSet};

/// What tells one request from another.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The X25519 key among the onion keys that it is for.
    pub onion_key: [u8; 32],
    pub valid_after: i64,
    pub h1: [u8; 32],
}

/// The requests that were made for one generation of onion keys.
pub struct ReplaySet {
    /// A prefix of h1 is enough: a clash only refuses an honest request, once in 2^45.
    periods: BTreeMap<i64, HashSet<u64>>,
    floor: i64,
    len: usize,
    capacity: usize,
}

impl ReplaySet {
    /// A set that holds `capacity` requests, and refuses times up to and including `floor`.
    pub fn new(floor: i64, capacity: usize) -> Self {
        Self { periods: BTreeMap::new(), floor, len: 0, capacity }
    }

    /// The latest time that is refused outright.
    pub fn floor(&self) -> i64 {
        self.floor
    }

    /// Forgets, and from now on refuses, times up to and including `floor`.
    pub fn raise_floor(&mut self, floor: i64) {
        self.floor = self.floor.max(floor);
        while let Some(oldest) = self.periods.first_entry().filter(|oldest| *oldest.key() <= floor)
        {
            self.len -= oldest.remove().len();
        }
    }

    /// Records a request, and says whether it may be answered.
    ///
    /// When the set is full, an older period makes room. If there is none, the answer is no.
    pub fn admit(&mut self, valid_after: i64, h1: &[u8; 32]) -> bool {
        if self.len >= self.capacity {
            match self.periods.keys().next() {
                Some(&oldest) if oldest < valid_after => self.raise_floor(oldest),
                _ => return false,
            }
        }
        let tag = u64::from_ne_bytes(h1.as_chunks().0[0]);
        let is_new =
            valid_after > self.floor && self.periods.entry(valid_after).or_default().insert(tag);
        self.len += usize::from(is_new);
        is_new
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::ReplaySet;

    #[test]
    fn a_full_set_refuses_until_a_newer_consensus_comes() {
        let mut set = ReplaySet::new(10, 2);
        assert!(!set.admit(10, &[1; 32]));
        assert!(set.admit(11, &[1; 32]) && set.admit(11, &[2; 32]));
        assert!(!set.admit(11, &[3; 32]));
        assert!(set.admit(12, &[3; 32]));
        assert!(!set.admit(11, &[1; 32]));
    }

    #[test]
    fn nothing_is_admitted_twice_through_evictions_and_restarts() {
        let rng = &mut StdRng::seed_from_u64(1);
        let (mut set, mut admitted, mut latest) = (ReplaySet::new(0, 20), HashSet::new(), 0);
        for step in 0..20_000 {
            let request = (step / 50 + rng.random_range(0..4), rng.random_range(0..30));
            if set.admit(request.0, &[request.1; 32]) {
                assert!(admitted.insert(request));
                latest = request.0.max(latest);
            }
            assert!(set.periods.values().map(HashSet::len).sum::<usize>() <= 20);
            if rng.random_ratio(1, 1000) {
                set = ReplaySet::new(latest, 20);
            }
        }
        assert!(admitted.len() > 1000);
    }
}
