//! Keeps a relay's refusal of one-pass replays good across restarts and wrong clocks.
//!
//! Before a request is answered, the disk holds a time no earlier than its valid-after. That costs
//! a write for each consensus, and one a second at worst. After a restart that time is a *floor*:
//! only clients with a later consensus get through.
//!
//! A floor never falls, even if a clock that ran ahead put it where no honest client can pass it.
//! But it belongs to one generation of onion keys, so the relay gets out by replacing those.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_dirsync::Directory;
use pqntor_host::Environment;
use pqntor_host::store::{self, Store};
use pqntor_protocol::replay::{ReplaySet, Request};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::keys::RelayKeys;

const FILE: &str = "one-pass-floor";
const VERSION: u32 = 2;
/// For each generation of keys, in under 10 MB.
const CAPACITY: usize = 450_000;
/// In seconds: how far a client's consensus may be ahead of ours and our clock, or behind ours.
const MAX_LEAD: i64 = 15;
const MAX_AGE: i64 = 25 * 3600;

pub(crate) struct Replays {
    store: Store,
    keys: watch::Receiver<Arc<RelayKeys>>,
    state: Mutex<State>,
}

struct State {
    /// By the name of the onion keys.
    sets: BTreeMap<String, ReplaySet>,
    /// What the disk holds.
    stored: Floors,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Floors {
    /// By the name of the onion keys.
    keys: BTreeMap<String, i64>,
    /// The latest time ever stored. It is the floor of any other keys, as from a backup.
    latest: i64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum File {
    Format1(i64),
    Format2(Floors),
}

impl Replays {
    /// Reads the floors, and from then on has the onion keys replaced if theirs is out of reach.
    pub(crate) fn start(
        env: &Environment,
        store: Store,
        keys: watch::Receiver<Arc<RelayKeys>>,
        directory: &Directory,
    ) -> Result<Arc<Self>, store::Error> {
        let replays = Arc::new(Self::open(store, keys)?);
        env.tasks.spawn(replays.clone().follow(env.clone(), directory.clone()));
        Ok(replays)
    }

    /// Records a request, and says whether it may be answered.
    pub(crate) fn admit(&self, directory: &Directory, now: Timestamp, request: &Request) -> bool {
        let ours = valid_after(directory).unwrap_or(0);
        // A time far ahead would lock honest clients out after the next restart.
        request.valid_after <= horizon(ours, now) && self.record(ours, request)
    }

    fn open(store: Store, keys: watch::Receiver<Arc<RelayKeys>>) -> Result<Self, store::Error> {
        let stored = match store.load(FILE, VERSION)? {
            None => Floors::default(),
            Some(File::Format1(latest)) => Floors { latest, ..Floors::default() },
            Some(File::Format2(floors)) => floors,
        };
        Ok(Self { store, keys, state: Mutex::new(State { sets: BTreeMap::new(), stored }) })
    }

    async fn follow(self: Arc<Self>, env: Environment, directory: Directory) {
        let (mut keys, mut consensuses) = (self.keys.clone(), directory.netdir());
        loop {
            // Without a usable consensus, it may well be the clock that is wrong now.
            if let Some(ours) = valid_after(&directory) {
                let (replays, now) = (self.clone(), env.clock.now());
                env.tasks.blocking(move || replays.review(horizon(ours, now))).await;
            }
            tokio::select! {
                Ok(()) = keys.changed() => {}
                Ok(()) = consensuses.changed() => {}
                else => return,
            }
        }
    }

    /// Retires the current onion keys if they admit no time up to `horizon`.
    fn review(&self, horizon: i64) {
        let (mut state, keys) = self.lock();
        if state.sets[&keys.onion.name()].floor() > horizon {
            tracing::info!("A clock was ahead, and one-pass circuits need new onion keys.");
            keys.onion.retire_early();
        } else if state.stored.latest > horizon {
            // Or a restart would give the new keys that floor too. A failure costs one rotation.
            let floors = state.floors();
            self.save(&mut state, floors).ok();
        }
    }

    fn record(&self, ours: i64, request: &Request) -> bool {
        let (mut state, name) = (self.lock().0, hex::encode(request.onion_key));
        state.sets.values_mut().for_each(|set| set.raise_floor(ours - MAX_AGE));
        let set = state.sets.get_mut(&name);
        if !set.is_some_and(|set| set.admit(request.valid_after, &request.h1)) {
            return false;
        }
        if state.stored.keys.get(&name).is_some_and(|stored| request.valid_after <= *stored) {
            return true;
        }
        // Or a client could have each second up to ours written in turn.
        let time = request.valid_after.max(ours);
        let mut floors = state.floors();
        floors.keys.insert(name, time);
        floors.latest = floors.latest.max(time);
        let saved = self.save(&mut state, floors);
        saved.inspect_err(|error| tracing::warn!("refusing a one-pass circuit: {error}")).is_ok()
    }

    /// The state, with a set for each generation of the keys that the relay has now, and no other.
    fn lock(&self) -> (parking_lot::MutexGuard<'_, State>, Arc<RelayKeys>) {
        let mut state = self.state.lock();
        let keys = self.keys.borrow().clone();
        let mut earlier = std::mem::take(&mut state.sets);
        for generation in keys.onion_keys() {
            let name = generation.name();
            let Floors { keys: named, latest } = &state.stored;
            let floor = if generation.fresh { 0 } else { *named.get(&name).unwrap_or(latest) };
            let set = earlier.remove(&name).unwrap_or_else(|| ReplaySet::new(floor, CAPACITY));
            state.sets.insert(name, set);
        }
        (state, keys)
    }

    fn save(&self, state: &mut State, floors: Floors) -> Result<(), store::Error> {
        if floors != state.stored {
            self.store.save(FILE, VERSION, &floors)?;
            state.stored = floors;
        }
        Ok(())
    }
}

impl State {
    /// What the disk should hold for the keys in use. Those that it does not name yet have
    /// answered nothing above their floor.
    fn floors(&self) -> Floors {
        let entry = |(name, set): (&String, &ReplaySet)| {
            (name.clone(), self.stored.keys.get(name).copied().unwrap_or(set.floor()))
        };
        Floors { keys: self.sets.iter().map(entry).collect(), latest: self.stored.latest }
    }
}

/// That of our usable consensus.
fn valid_after(directory: &Directory) -> Option<i64> {
    directory.netdir().borrow().as_ref().map(|netdir| netdir.lifetime().valid_after.as_second())
}

/// The latest valid-after that an honest client can have.
fn horizon(ours: i64, now: Timestamp) -> i64 {
    ours.max(now.as_second()) + MAX_LEAD
}
