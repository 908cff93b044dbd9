//! The authority: admits relays, and publishes a consensus as soon as their list changes.

mod signer;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{
    Admitted, AllowList, Cache, Descriptor, Error, Flags, Flavor, Lifetime, Listing, Roster, Scope,
    UnverifiedDescriptor,
};
use pqntor_identity::RsaId;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval, sleep_until};

pub(super) use self::signer::Signer;
use super::describe::Own;
use super::disk;
use super::error::Problem;
use super::probe::Probes;
use super::state::{State, TICK, off_thread};
use super::transport::Dialer;
use crate::config::{AllowedRelay, Config};

/// A posted descriptor, and where to say what became of it.
pub(super) struct Upload {
    pub text: String,
    pub verdict: oneshot::Sender<Result<(), Error>>,
}

/// Starts taking uploads at once; the future does the rest.
pub(super) fn run(
    state: Arc<State>,
    dialer: Dialer,
    signer: Signer,
    mut own: Own,
) -> impl Future<Output = ()> {
    let (sender, mut uploads) = mpsc::channel(MAX_WAITING_UPLOADS);
    state.uploads.get_or_init(|| sender);
    async move {
        let mut config = state.config.clone();
        let pace = Pace::of(&state.config());
        let (probes, mut outcomes) = Probes::new(dialer, pace.probes);
        let mut authority = Authority::start(state, signer, probes, pace).await;
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let publication = authority.next_publication();
            tokio::select! {
                Some(Upload { text, verdict }) = uploads.recv() => {
                    verdict.send(authority.receive(text).await).ok();
                }
                Some((relay, outcome)) = outcomes.recv() => {
                    authority.roster.record_probe(&relay, outcome.is_ok());
                    authority.state.absences.note(&relay, &outcome);
                    authority.untried.remove(&relay.rsa_id);
                }
                Ok(()) = own.changed() => authority.enrol_self(own.borrow_and_update().clone()),
                Ok(()) = config.changed() => authority.review(),
                _ = ticks.tick() => authority.expire(),
                () = sleep_until(publication.unwrap_or_else(Instant::now)), if publication.is_some() => {
                    authority.publish().await;
                }
            }
        }
    }
}

const MAX_WAITING_UPLOADS: usize = 64;
/// Changes that come this close together go into one consensus.
const GATHER: Duration = Duration::from_millis(10);
/// How long a restarted authority waits to hear from the relays that it listed before.
const ROLL_CALL: Duration = Duration::from_secs(5);
/// Each consensus takes up a second of valid-after. Past this lead over the clock they slow down.
const MAX_LEAD: SignedDuration = SignedDuration::from_secs(10);
const SLOWED: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Pace {
    fresh: SignedDuration,
    probes: Duration,
}

impl Pace {
    /// Stock tor takes no shorter freshness than 10 s in a test network, and 5 minutes elsewhere.
    fn of(config: &Config) -> Self {
        let (fresh, probes) = if config.testing_network { (20, 10) } else { (600, 30) };
        Self { fresh: SignedDuration::from_secs(fresh), probes: Duration::from_secs(probes) }
    }
}

struct Authority {
    state: Arc<State>,
    signer: Arc<Signer>,
    pace: Pace,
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

impl Authority {
    async fn start(state: Arc<State>, signer: Signer, probes: Probes, pace: Pace) -> Self {
        signer.check_torrc(&state.config());
        state.until_the_clock_is_set().await;
        let cache = disk::load(&state.store, Cache::new(signer.trust(), Scope::Mirror)).await;
        let mut authority = Self {
            allowed: allow_list(&state.config(), &signer),
            roster: Roster::new(signer.id()),
            signer: Arc::new(signer),
            state,
            pace,
            probes,
            cache,
            published: None,
            untried: BTreeSet::new(),
            started: Instant::now(),
            due: None,
            not_before: Instant::now(),
            refusals: Problem::default(),
            is_disk_failing: false,
        };
        authority.recall();
        authority
    }

    /// Enrols the relays of the stored consensus, which may not notice a short absence.
    fn recall(&mut self) {
        let stored: Vec<_> = self.cache.listed_descriptors().cloned().collect();
        for relay in stored.into_iter().filter(|relay| relay.rsa_id != self.signer.id()) {
            let id = relay.rsa_id;
            let admitted = self.allowed.admit(relay, self.state.now());
            if admitted.and_then(|admitted| self.roster.enrol(admitted)).is_ok() {
                self.probes.start(self.roster.descriptor(&id).expect("it has just been enrolled"));
                self.untried.insert(id);
            }
        }
    }

    async fn receive(&mut self, text: String) -> Result<(), Error> {
        let (allowed, now) = (self.allowed.clone(), self.state.now());
        let checked = off_thread(move || allowed.check(UnverifiedDescriptor::parse(&text)?, now));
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
        if is_new && self.state.config().assume_reachable {
            self.roster.record_probe(&relay, true);
        }
        self.probes.start(&relay);
        Ok(())
    }

    fn enrol_self(&mut self, own: Option<Arc<Descriptor>>) {
        self.expire();
        let admitted = own.map(|own| self.allowed.admit(own, self.state.now()));
        if let Some(Err(cause)) = admitted.map(|admitted| self.roster.enrol(admitted?)) {
            self.state.listing_problem.warn("The authority cannot list itself", cause.into());
        }
    }

    fn review(&mut self) {
        self.allowed = allow_list(&self.state.config(), &self.signer);
        self.roster.review(&self.allowed, self.state.now());
        self.refusals.clear();
    }

    fn expire(&mut self) {
        self.roster.expire(self.state.now());
        self.probes.prune(&self.roster);
        self.state.absences.prune(&self.roster);
    }

    fn next_publication(&mut self) -> Option<Instant> {
        let is_ready = self.roster.descriptor(&self.signer.id()).is_some()
            && (self.untried.is_empty() || self.started.elapsed() > ROLL_CALL);
        let is_stale = self.lifetime().is_none_or(|last| self.state.now() >= last.fresh_until);
        let is_due = is_ready && (is_stale || self.published != Some(self.listings()));
        let at = self.due.unwrap_or_else(|| self.not_before.max(Instant::now() + GATHER));
        self.due = is_due.then_some(at);
        self.due
    }

    async fn publish(&mut self) {
        self.due = None;
        match self.try_to_publish().await {
            Ok(()) => drop(self.state.fetch_problem.clear()),
            Err(cause) => {
                self.state.fetch_problem.warn("Cannot publish a consensus", cause.into());
                self.not_before = Instant::now() + TICK;
            }
        }
    }

    async fn try_to_publish(&mut self) -> Result<(), Error> {
        let now = self.state.now();
        let next = self.lifetime().map_or(0, |last| last.valid_after.as_second() + 1);
        let valid_after = Timestamp::from_second(next.max(now.as_second())).unwrap_or(now);
        let lifetime = Lifetime::starting(valid_after, self.pace.fresh);
        // Clients would take anything dated by a clock that has fallen behind for a rollback.
        lifetime.check(now)?;
        if valid_after.duration_since(now) > MAX_LEAD {
            self.not_before = Instant::now() + SLOWED;
        }
        let (signer, mut cache, listings) =
            (self.signer.clone(), self.cache.clone(), self.listings());
        let config = self.state.config();
        let signed = move || {
            signer.sign(&mut cache, &config, lifetime, &listings).map(|()| (cache, listings))
        };
        let (cache, listings) = off_thread(signed).await?;
        (self.cache, self.published) = (cache, Some(listings));
        // Stored before it is served, so that no valid-after is used again after a crash.
        disk::save(&self.state.store, self.cache.clone().into(), &mut self.is_disk_failing).await;
        self.state.install(&self.cache)
    }

    fn listings(&self) -> Vec<Listing> {
        let config = self.state.config();
        self.roster.listings(&|relay, flag| {
            let vote = if flag == Flags::GUARD { &config.vote_guard } else { &config.vote_exit };
            vote.decide(&relay.rsa_id, &relay.nickname)
        })
    }

    fn lifetime(&self) -> Option<Lifetime> {
        self.cache.consensus(Flavor::Microdesc).map(|last| last.lifetime())
    }
}

fn allow_list(config: &Config, signer: &Signer) -> Arc<AllowList> {
    let mut list = AllowList { any: config.allow_any_relay, ..AllowList::default() };
    list.pq.insert(signer.identity.ids().pq);
    for relay in &config.allowed_relays {
        match *relay {
            AllowedRelay::Pq(id) => list.pq.insert(id),
            AllowedRelay::Stock(id) => list.stock.insert(id),
        };
    }
    Arc::new(list)
}
