//! Chooses paths from the live directory, remembering guards and recent failures.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_directory::{NetDir, Position, Relay};
use pqntor_identity::RsaId;
use pqntor_protocol::path::{Guard, Guards, Hop, Need, Rules};
use serde::{Deserialize, Serialize};

use super::Error;
use crate::config::Config;
use crate::context::Context;
use crate::store::{self, Store};

const FILE: &str = "guards";
const VERSION: u32 = 1;
/// How long a relay that failed is passed over, while there are others.
const AVOID_TIME: Duration = Duration::from_secs(30);

pub(super) struct Paths {
    store: Store,
    guards: Mutex<Guards>,
    /// By relay, and by whether it was the client's own link to it that failed.
    failures: Mutex<HashMap<(RsaId, bool), Instant>>,
}

/// A path with its handshakes, and what it was drawn up from.
pub(super) struct Plan {
    pub(super) hops: Vec<Hop>,
    pub(super) valid_after: Timestamp,
    pub(super) config: Arc<Config>,
}

#[derive(Serialize, Deserialize)]
struct StoredGuard {
    fingerprint: String,
    since: Timestamp,
}

impl Paths {
    pub(super) fn open(store: Store) -> Result<Self, store::Error> {
        let stored: Vec<StoredGuard> = store.load(FILE, VERSION)?.unwrap_or_default();
        let guard = |stored: StoredGuard| {
            Some(Guard { id: stored.fingerprint.parse().ok()?, since: stored.since })
        };
        let guards = Guards(stored.into_iter().filter_map(guard).collect());
        Ok(Self { store, guards: Mutex::new(guards), failures: Mutex::default() })
    }

    /// A path to an exit that is not among `refusing`.
    pub(super) fn choose(
        &self,
        context: &Context,
        need: Need,
        refusing: &[RsaId],
    ) -> Result<Plan, Error> {
        let (config, netdir) = (context.config(), directory(context)?);
        let mut failures = self.failures.lock();
        failures.retain(|_, when| when.elapsed() < AVOID_TIME);
        let mut kept = self.guards.lock();
        let mut guards = if config.use_entry_guards { kept.clone() } else { Guards::default() };

        let failed = |relay: &Relay, is_first| failures.contains_key(&(relay.rsa_id, is_first));
        let mut attempt = |usable: &dyn Fn(&Relay, Position) -> bool| {
            rules(&config).choose(&netdir, &mut guards, need, usable, &mut rand::rng())
        };

        // The guard is settled first, or a relay could move the client off it by failing further on.
        let working =
            attempt(&|relay, position| position != Position::Guard || !failed(relay, true));
        let guard = working.or_else(|_| attempt(&|_, _| true))?[0].rsa_id;
        let fits = |relay: &Relay, position| match position {
            Position::Guard => relay.rsa_id == guard,
            Position::Middle => true,
            Position::Exit => !refusing.contains(&relay.rsa_id),
        };
        let is_sound =
            |relay: &Relay| relay.rsa_id == guard || !failed(relay, true) && !failed(relay, false);
        let path = attempt(&|relay, position| fits(relay, position) && is_sound(relay))
            .or_else(|_| attempt(&fits))?;

        if config.use_entry_guards {
            context.directory.prefer(path[0].rsa_id);
            if guards != *kept {
                self.save(&guards);
                *kept = guards;
            }
        }
        Ok(Plan {
            hops: rules(&config).plan(&path)?,
            valid_after: netdir.lifetime().valid_after,
            config,
        })
    }

    pub(super) fn note_failure(&self, relay: RsaId, is_first_hop: bool) {
        self.failures.lock().insert((relay, is_first_hop), Instant::now());
    }

    fn save(&self, guards: &Guards) {
        let stored =
            |guard: &Guard| StoredGuard { fingerprint: guard.id.to_string(), since: guard.since };
        if let Err(error) =
            self.store.save(FILE, VERSION, &guards.0.iter().map(stored).collect::<Vec<_>>())
        {
            tracing::warn!("a new guard will be forgotten at the next start: {error}");
        }
    }
}

/// The plan for a path that a controller chose.
pub(super) fn plan(context: &Context, path: &[Arc<Relay>]) -> Result<Plan, Error> {
    let (config, valid_after) = (context.config(), directory(context)?.lifetime().valid_after);
    Ok(Plan { hops: rules(&config).plan(path)?, valid_after, config })
}

/// What these options ask of every path.
pub fn rules(config: &Config) -> Rules<'_> {
    Rules {
        suite: config.suite,
        build: config.build,
        require: config.require,
        entries: config.entry_nodes.as_ref(),
        middles: config.middle_nodes.as_ref(),
        exits: config.exit_nodes.as_ref(),
        excluded: config.exclude_nodes.as_ref(),
        excluded_exits: config.exclude_exit_nodes.as_ref(),
        distinct_subnets: config.enforce_distinct_subnets,
    }
}

fn directory(context: &Context) -> Result<Arc<NetDir>, Error> {
    context.directory.usable().map_err(|error| Error::NoDirectory(error.to_string()))
}
