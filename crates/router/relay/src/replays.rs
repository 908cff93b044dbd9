//! Keeps a relay's refusal of one-pass replays good across restarts.
//!
//! Before a request is answered, the disk holds a time no earlier than its valid-after. That costs
//! a write for each consensus, and one a second at worst. After a restart, only clients with a later consensus get through.

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_dirsync::Directory;
use pqntor_host::store::{self, Store};
use pqntor_protocol::replay::ReplaySet;

const FILE: &str = "one-pass-floor";
const VERSION: u32 = 1;
/// In under 10 MB.
const CAPACITY: usize = 450_000;
/// In seconds: how far a client's consensus may be ahead of ours and our clock, or behind ours.
const MAX_LEAD: i64 = 15;
const MAX_AGE: i64 = 25 * 3600;

pub(crate) struct Replays {
    store: Store,
    state: Mutex<State>,
}

struct State {
    set: ReplaySet,
    /// The time that the disk holds.
    stored: i64,
}

impl Replays {
    pub(crate) fn open(store: Store) -> Result<Self, store::Error> {
        let floor = store.load(FILE, VERSION)?.unwrap_or(0);
        Ok(Self {
            store,
            state: Mutex::new(State { set: ReplaySet::new(floor, CAPACITY), stored: floor }),
        })
    }

    pub(crate) fn admit(
        &self,
        directory: &Directory,
        now: Timestamp,
        valid_after: i64,
        h1: &[u8; 32],
    ) -> bool {
        let netdir = directory.netdir().borrow().clone();
        let ours = netdir.map_or(0, |netdir| netdir.lifetime().valid_after.as_second());
        // A time far ahead would lock honest clients out after the next restart.
        valid_after <= ours.max(now.as_second()) + MAX_LEAD && self.record(ours, valid_after, h1)
    }

    fn record(&self, ours: i64, valid_after: i64, h1: &[u8; 32]) -> bool {
        let State { set, stored } = &mut *self.state.lock();
        set.raise_floor(ours - MAX_AGE);
        if !set.admit(valid_after, h1) {
            return false;
        }
        if valid_after > *stored {
            // Or a client could have each second up to ours written in turn.
            let latest = valid_after.max(ours);
            if let Err(error) = self.store.save(FILE, VERSION, &latest) {
                tracing::warn!("refusing a one-pass circuit: {error}");
                return false;
            }
            *stored = latest;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_refused_again_after_a_restart() {
        let directory = tempfile::tempdir().unwrap();
        let open = || Replays::open(Store::open(directory.path()).unwrap()).unwrap();
        let replays = open();
        assert!(replays.record(0, 100, &[1; 32]));
        assert!(!replays.record(0, 100, &[1; 32]));
        drop(replays);

        let replays = open();
        assert!(!replays.record(0, 100, &[1; 32]));
        assert!(replays.record(0, 101, &[2; 32]));
    }

    #[test]
    fn old_times_cost_one_write_between_them() {
        let directory = tempfile::tempdir().unwrap();
        let replays = Replays::open(Store::open(directory.path()).unwrap()).unwrap();
        let stored = || replays.store.load::<i64>(FILE, VERSION).unwrap();
        let ours = 2 * MAX_AGE;
        assert!(!replays.record(ours, 1, &[1; 32]));
        assert_eq!(stored(), None);
        for age in [9, 8] {
            assert!(replays.record(ours, ours - age, &[1; 32]));
            assert_eq!(stored(), Some(ours));
        }
    }
}
