//! Admits relays, and publishes a consensus as soon as their list changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{
    Admitted, AllowList, Cache, Descriptor, Error, Flags, Flavor, Lifetime, Listing, Roster, Scope,
    UnverifiedDescriptor,
};
use pqntor_dirsync::{Directory, Problem, disk};
use pqntor_host::{Environment, Store};
use pqntor_identity::RsaId;
use pqntor_relay::OwnDescriptor;
use pqntor_relay::keys::Identity;
use pqntor_transport::Connector;
use tokio::sync::{mpsc, watch};

use crate::desk::{Desk, Upload};
use crate::keys::AuthorityKeys;
use crate::probe::{Outcome, Probes};
use crate::settings::{AllowedRelay, Settings};
use crate::signer::Signer;

/// A handle on a running authority.
pub struct Authority {
    settings: watch::Sender<Arc<Settings>>,
}

/// What an authority is handed.
pub struct Parts {
    pub env: Environment,
    pub store: Store,
    pub connector: Connector,
    /// Where it puts each consensus.
    pub directory: Directory,
    pub desk: Desk,
    pub keys: AuthorityKeys,
    /// Its identity and descriptor as a relay.
    pub identity: Arc<Identity>,
    pub descriptor: OwnDescriptor,
    pub dir_port: u16,
}

impl Authority {
    pub fn start(settings: Settings, parts: Parts) -> Self {
        let (settings, changes) = watch::channel(Arc::new(settings));
        parts.env.tasks.clone().spawn(async move {
            let (own, current) = (parts.descriptor.clone(), changes.borrow().clone());
            let (publisher, outcomes) = Publisher::new(current, parts).await;
            publisher.run(changes, own, outcomes).await;
        });
        Self { settings }
    }

    pub fn reconfigure(&self, settings: Settings) {
        self.settings.send_replace(Arc::new(settings));
    }
}

/// The longest that the roster and the consensus go without a look at their dates.
const CLOCK_CHECK: Duration = Duration::from_secs(5);
/// The pause after a consensus could not be made.
const RETRY: Duration = Duration::from_millis(500);
/// Changes that come this close together go into one consensus.
const GATHER: Duration = Duration::from_millis(10);
/// How long a restarted authority waits to hear from the relays that it listed before.
const ROLL_CALL: Duration = Duration::from_secs(5);
/// Each consensus takes up a second of valid-after. Past this lead over the clock they slow down.
const MAX_LEAD: SignedDuration = SignedDuration::from_secs(10);
const SLOWED: Duration = Duration::from_secs(2);

struct Publisher {
    env: Environment,
    settings: Arc<Settings>,
    store: Store,
    directory: Directory,
    desk: Desk,
    signer: Arc<Signer>,
    allowed: Arc<AllowList>,
    roster: Roster,
    probes: Probes,
    cache: Cache,
    /// What this process last published.
    published: Option<Vec<Listing>>,
    /// The relays of the stored consensus that have not been probed since the start.
    untried: BTreeSet<RsaId>,
    started: Instant,
    /// Set while a publication is due.
    due: Option<Instant>,
    not_before: Instant,
    refusals: Problem,
    is_disk_failing: bool,
}

impl Publisher {
    async fn new(settings: Arc<Settings>, parts: Parts) -> (Self, mpsc::Receiver<Outcome>) {
        let Parts { env, store, connector, directory, desk, keys, identity, dir_port, .. } = parts;
        let signer = Signer { identity, keys, dir_port };
        signer.check_torrc(&settings);
        directory.until_the_clock_is_set().await;
        let (probes, outcomes) = Probes::new(env.clone(), connector, settings.probe_interval);
        let mut publisher = Self {
            allowed: allow_list(&settings, &signer),
            roster: Roster::new(signer.id()),
            cache: disk::load(&env.tasks, &store, Cache::new(signer.trust(), Scope::Mirror)).await,
            signer: Arc::new(signer),
            published: None,
            untried: BTreeSet::new(),
            started: env.clock.instant(),
            due: None,
            not_before: env.clock.instant(),
            refusals: Problem::default(),
            is_disk_failing: false,
            env,
            settings,
            store,
            directory,
            desk,
            probes,
        };
        publisher.recall();
        (publisher, outcomes)
    }

    async fn run(
        mut self,
        mut settings: watch::Receiver<Arc<Settings>>,
        mut own: OwnDescriptor,
        mut outcomes: mpsc::Receiver<Outcome>,
    ) {
        let clock = self.env.clock.clone();
        let mut tick = Box::pin(clock.wait(CLOCK_CHECK));
        loop {
            let publication = self.next_publication();
            tokio::select! {
                Some(Upload { text, verdict }) = self.desk.uploads.recv() => {
                    verdict.send(self.receive(text).await).ok();
                }
                Some((relay, outcome)) = outcomes.recv() => {
                    self.roster.record_probe(&relay, outcome.is_ok());
                    self.desk.note_probe(&relay, &outcome);
                    self.untried.remove(&relay.rsa_id);
                }
                Ok(()) = own.changed() => self.enrol_self(own.borrow_and_update().clone()),
                Ok(()) = settings.changed() => self.review(settings.borrow_and_update().clone()),
                () = &mut tick => {
                    self.expire();
                    tick.set(clock.wait(CLOCK_CHECK));
                }
                () = clock.sleep_until(publication) => self.publish().await,
            }
        }
    }

    /// Enrols the relays of the stored consensus, which may not notice a short absence.
    fn recall(&mut self) {
        let stored: Vec<_> = self.cache.listed_descriptors().cloned().collect();
        for relay in stored.into_iter().filter(|relay| relay.rsa_id != self.signer.id()) {
            let id = relay.rsa_id;
            let admitted = self.allowed.admit(relay, self.env.clock.now());
            if admitted.and_then(|admitted| self.roster.enrol(admitted)).is_ok() {
                self.probes.start(self.roster.descriptor(&id).expect("it has just been enrolled"));
                self.untried.insert(id);
            }
        }
    }

    async fn receive(&mut self, text: String) -> Result<(), Error> {
        let (allowed, now) = (self.allowed.clone(), self.env.clock.now());
        let checked = self
            .env
            .tasks
            .blocking(move || allowed.check(UnverifiedDescriptor::parse(&text)?, now));
        let outcome = checked.await.and_then(|admitted| self.enrol(admitted));
        outcome
            .inspect_err(|cause| self.refusals.warn("Refused a descriptor", cause.clone().into()))
    }

    fn enrol(&mut self, admitted: Admitted) -> Result<(), Error> {
        let relay = admitted.descriptor().clone();
        if relay.rsa_id == self.signer.id() {
            return Err(Error::NotAdmitted("it has the authority's own identity".into()));
        }
        let is_new =
            self.roster.descriptor(&relay.rsa_id).is_none_or(|old| old.text() != relay.text());
        self.roster.enrol(admitted)?;
        if is_new && self.settings.assumes_reachable {
            self.roster.record_probe(&relay, true);
        }
        self.probes.start(&relay);
        Ok(())
    }

    fn enrol_self(&mut self, own: Option<Arc<Descriptor>>) {
        self.expire();
        let admitted = own.map(|own| self.allowed.admit(own, self.env.clock.now()));
        if let Some(Err(cause)) = admitted.map(|admitted| self.roster.enrol(admitted?)) {
            self.directory.listing_problem().warn("The authority cannot list itself", cause.into());
        }
    }

    fn review(&mut self, settings: Arc<Settings>) {
        self.settings = settings;
        self.allowed = allow_list(&self.settings, &self.signer);
        self.roster.review(&self.allowed, self.env.clock.now());
        self.refusals.clear();
    }

    fn expire(&mut self) {
        self.roster.expire(self.env.clock.now());
        self.probes.prune(&self.roster);
        self.desk.prune(&self.roster);
    }

    fn next_publication(&mut self) -> Option<Instant> {
        let is_ready = self.roster.descriptor(&self.signer.id()).is_some()
            && (self.untried.is_empty() || self.env.clock.instant() >= self.started + ROLL_CALL);
        let is_stale = self.lifetime().is_none_or(|last| self.env.clock.now() >= last.fresh_until);
        let is_due = is_ready && (is_stale || self.published != Some(self.listings()));
        let at = self.due.unwrap_or_else(|| self.not_before.max(self.env.clock.instant() + GATHER));
        self.due = is_due.then_some(at);
        self.due
    }

    async fn publish(&mut self) {
        self.due = None;
        match self.try_to_publish().await {
            Ok(()) => drop(self.directory.fetch_problem().clear()),
            Err(cause) => {
                self.directory.fetch_problem().warn("Cannot publish a consensus", cause.into());
                self.not_before = self.env.clock.instant() + RETRY;
            }
        }
    }

    async fn try_to_publish(&mut self) -> Result<(), Error> {
        let now = self.env.clock.now();
        let next = self.lifetime().map_or(0, |last| last.valid_after.as_second() + 1);
        let valid_after = Timestamp::from_second(next.max(now.as_second())).unwrap_or(now);
        let lifetime = Lifetime::starting(valid_after, freshness(&self.settings));
        // Clients would take anything dated by a clock that has fallen behind for a rollback.
        lifetime.check(now)?;
        if valid_after.duration_since(now) > MAX_LEAD {
            self.not_before = self.env.clock.instant() + SLOWED;
        }
        let (signer, mut cache, listings) =
            (self.signer.clone(), self.cache.clone(), self.listings());
        let settings = self.settings.clone();
        let signed = move || {
            signer.sign(&mut cache, &settings, lifetime, &listings).map(|()| (cache, listings))
        };
        let (cache, listings) = self.env.tasks.blocking(signed).await?;
        (self.cache, self.published) = (cache, Some(listings));
        // Stored before it is served, so that no valid-after is used again after a crash.
        disk::save(
            &self.env.tasks,
            &self.store,
            self.cache.clone().into(),
            &mut self.is_disk_failing,
        )
        .await;
        self.directory.install(&self.cache)
    }

    fn listings(&self) -> Vec<Listing> {
        let settings = &self.settings;
        self.roster.listings(&|relay, flag| {
            let vote =
                if flag == Flags::GUARD { &settings.vote_guard } else { &settings.vote_exit };
            vote.decide(&relay.rsa_id, &relay.nickname, &relay.addresses)
        })
    }

    fn lifetime(&self) -> Option<Lifetime> {
        self.cache.consensus(Flavor::Microdesc).map(|last| last.lifetime())
    }
}

/// Stock tor takes no shorter freshness than 10 s in a test network, and 5 minutes elsewhere.
fn freshness(settings: &Settings) -> SignedDuration {
    SignedDuration::from_secs(if settings.is_test_network { 20 } else { 600 })
}

fn allow_list(settings: &Settings, signer: &Signer) -> Arc<AllowList> {
    let mut list = AllowList { any: settings.allows_any_relay, ..AllowList::default() };
    list.pq.insert(signer.identity.ids().pq);
    for relay in &settings.allowed_relays {
        match *relay {
            AllowedRelay::Pq(id) => list.pq.insert(id),
            AllowedRelay::Stock(id) => list.stock.insert(id),
        };
    }
    Arc::new(list)
}
