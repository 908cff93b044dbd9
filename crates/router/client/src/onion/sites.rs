//! Shares one visit, and the circuit that it ends with, among the streams that may share a circuit.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pqntor_circuits::Stream;
use pqntor_onion::visitor::{Demand, Descriptors, Precedents, Stage, VisitError};
use pqntor_onion::{Address, ClientPublicKey, ClientSecretKey, Host};
use pqntor_paths::{CircuitId, Isolation, OnionLabel, Protection};
use pqntor_protocol::circuit::ClientCircuit;
use pqntor_protocol::stream::{Purpose, StreamError};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::keys::ClientKeys;
use super::visit::{Joined, Journey};
use crate::driver::Driver;

/// The most visits that may be under way at once.
const MAX_VISITS: usize = 256;
/// The most hosts whose latest outcome is remembered.
const MAX_OUTCOMES: usize = 64;
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// How a request for an onion service ended.
pub type VisitOutcome = Result<Protection, VisitError>;

/// All that the client knows of the onion services that it visits. It is kept in memory only.
pub(crate) struct Sites {
    driver: Arc<Driver>,
    pub(crate) keys: ClientKeys,
    visits: Semaphore,
    table: Mutex<Table>,
    identity: Mutex<Arc<Identity>>,
}

/// One request's dealings with a service. While it lasts, the site is not swept.
pub(crate) struct Visitation {
    sites: Arc<Sites>,
    identity: Arc<Identity>,
    name: SiteName,
    site: Arc<Site>,
    host: Host,
    key: Option<ClientSecretKey>,
    demand: Demand,
}

/// A circuit to the service that meets the request's demand.
pub(crate) struct Way {
    joined: Arc<Joined>,
    pub(crate) protection: Protection,
}

/// What NEWNYM replaces. A visit that is under way keeps the old one, and so leaves no trace.
#[derive(Default)]
struct Identity {
    descriptors: Mutex<Descriptors>,
    precedents: Mutex<Precedents>,
    /// The newest first.
    outcomes: Mutex<VecDeque<(Host, VisitOutcome)>>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<SiteName, Entry>,
    /// Counts the times that all circuits were retired.
    generation: u64,
    has_sweeper: bool,
}

/// Streams share a circuit only if all of this is equal.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SiteName {
    address: Address,
    isolation: Isolation,
    key: Option<ClientPublicKey>,
    generation: u64,
}

struct Entry {
    site: Arc<Site>,
    /// Its [`Visitation`]s.
    users: usize,
    used: Instant,
}

#[derive(Default)]
struct Site {
    /// Held by the request that is making a visit. The others wait for its outcome.
    turn: tokio::sync::Mutex<()>,
    stage: Mutex<Stage>,
    joined: Mutex<Option<Arc<Joined>>>,
    failure: Mutex<Option<Arc<Failure>>>,
}

struct Failure {
    demand: Demand,
    error: VisitError,
}

impl Sites {
    pub(crate) fn new(driver: Arc<Driver>, keys: ClientKeys) -> Self {
        let visits = Semaphore::new(MAX_VISITS);
        Self { driver, keys, visits, table: Mutex::default(), identity: Mutex::default() }
    }

    pub(crate) fn begin(self: &Arc<Self>, host: Host, isolation: Isolation) -> Visitation {
        let (identity, key) = (self.identity.lock().clone(), self.keys.get(&host.address));
        let policy = &self.driver.settings().onion_policy;
        let demand = policy.demand(host, &isolation, &identity.precedents.lock());
        // `www.X.onion` and `X.onion` are one server, which sees both names anyway.
        let isolation = Isolation { host: None, ..isolation };

        let mut table = self.table.lock();
        let (public, generation) = (key.as_ref().map(ClientSecretKey::public), table.generation);
        let name = SiteName { address: host.address, isolation, key: public, generation };
        let new =
            || Entry { site: Arc::default(), users: 0, used: self.driver.env.clock.instant() };
        let entry = table.entries.entry(name.clone()).or_insert_with(new);
        entry.users += 1;
        let site = entry.site.clone();
        if !std::mem::replace(&mut table.has_sweeper, true) {
            self.driver.env.tasks.spawn(self.clone().keep_sweeping());
        }
        Visitation { sites: self.clone(), identity, name, site, host, key, demand }
    }

    /// From now on, no stream shares a circuit with an earlier one.
    pub(crate) fn retire_circuits(&self) {
        self.table.lock().generation += 1;
        self.sweep();
    }

    /// Forgets what was visited.
    pub(crate) fn forget(&self) {
        *self.identity.lock() = Arc::default();
    }

    pub(crate) fn outcome(&self, host: &Host) -> Option<VisitOutcome> {
        let identity = self.identity.lock().clone();
        let outcomes = identity.outcomes.lock();
        outcomes.iter().find(|(other, _)| other == host).map(|(_, outcome)| outcome.clone())
    }

    async fn keep_sweeping(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.sweep();
            let mut table = self.table.lock();
            if table.entries.is_empty() {
                return table.has_sweeper = false;
            }
        }
    }

    /// Lets go of the circuits that have had no new stream for `MaxCircuitDirtiness`, as tor does.
    /// Each closes once its streams have ended.
    fn sweep(&self) {
        let (now, settings) = (self.driver.env.clock.instant(), self.driver.settings());
        let mut table = self.table.lock();
        let generation = table.generation;
        let spent = table.entries.extract_if(|name, entry| {
            let is_old = now - entry.used >= settings.pool.max_dirtiness;
            entry.users == 0 && (is_old || name.generation != generation)
        });
        // A circuit that is dropped calls on the pool, so that must not happen under the lock.
        let _spent: Vec<_> = spent.collect();
        drop(table);
    }
}

impl Visitation {
    /// A circuit that is already joined, or else that of a new visit.
    pub(crate) async fn way(&self) -> Result<Way, VisitError> {
        let way = match self.existing_way() {
            Some(way) => way,
            None => self.visit().await?,
        };
        if self.host.demands_pq {
            self.identity.precedents.lock().note(self.host.address, &self.name.isolation)?;
        }
        Ok(way)
    }

    /// Has no more streams put on a circuit that has failed one.
    pub(crate) fn give_up(&self, way: &Way) {
        let _given_up = self.site.joined.lock().take_if(|it| Arc::ptr_eq(it, &way.joined));
    }

    /// Tells controllers what protects the circuit. Only an answer from the service proves that.
    pub(crate) fn note_answer(&self, way: &Way) {
        let (address, protection) = (self.host.address.to_string(), way.protection);
        way.joined.circuit.label(OnionLabel { address, protection });
    }

    pub(crate) fn note_outcome(&self, outcome: VisitOutcome) {
        let mut outcomes = self.identity.outcomes.lock();
        outcomes.retain(|(host, _)| *host != self.host);
        outcomes.push_front((self.host, outcome));
        outcomes.truncate(MAX_OUTCOMES);
    }

    /// How far the latest visit has got.
    pub(crate) fn stage(&self) -> Stage {
        match self.existing_way() {
            Some(_) => Stage::Port,
            None => *self.site.stage.lock(),
        }
    }

    fn existing_way(&self) -> Option<Way> {
        let joined = self.site.joined.lock().clone().filter(|it| it.circuit.is_fit())?;
        let protection = self.demand.judge(joined.pq_key.as_ref()).ok()?;
        Some(Way { joined, protection })
    }

    /// Waits for any visit that is under way, and makes one if that did not settle this request.
    async fn visit(&self) -> Result<Way, VisitError> {
        let Self { sites, site, demand, .. } = self;
        let earlier = site.failure.lock().clone();
        let _turn = site.turn.lock().await;
        if let Some(way) = self.existing_way() {
            return Ok(way);
        }
        if let Some(latest) = site.failure.lock().clone()
            && latest.demand == *demand
            && earlier.is_none_or(|earlier| !Arc::ptr_eq(&earlier, &latest))
        {
            return Err(latest.error.clone());
        }
        let Ok(_permit) = sites.visits.try_acquire() else {
            sites.driver.env.counters.refuse("onion_visits");
            return Err(VisitError::Busy);
        };
        let journey = Journey {
            driver: &sites.driver,
            address: self.host.address,
            descriptors: &self.identity.descriptors,
            stage: &site.stage,
        };
        let joined = journey.make(self.key.clone(), *demand).await.inspect_err(|error| {
            *site.failure.lock() = Some(Failure { demand: *demand, error: error.clone() }.into());
        })?;
        let (protection, joined) = (demand.judge(joined.pq_key.as_ref())?, Arc::new(joined));
        let _replaced = site.joined.lock().replace(joined.clone());
        Ok(Way { joined, protection })
    }
}

impl Drop for Visitation {
    fn drop(&mut self) {
        let mut table = self.sites.table.lock();
        let Some(entry) = table.entries.get_mut(&self.name) else { return };
        (entry.users, entry.used) = (entry.users - 1, self.sites.driver.env.clock.instant());
        if entry.users == 0 && self.site.joined.lock().is_none() {
            table.entries.remove(&self.name);
        }
    }
}

impl Way {
    pub(crate) fn id(&self) -> CircuitId {
        self.joined.circuit.id()
    }

    pub(crate) fn open(&self, purpose: &Purpose) -> Result<Stream<ClientCircuit>, StreamError> {
        self.joined.circuit.open(purpose)
    }

    /// How long the service may take to answer a stream, before its circuit is doubted.
    pub(crate) fn patience(&self) -> Duration {
        2 * self.joined.circuit.patience()
    }

    /// Why the circuit has closed, if it has.
    pub(crate) async fn closure(&self) -> Option<String> {
        self.joined.circuit.closure().await.map(|closure| closure.cause)
    }
}
