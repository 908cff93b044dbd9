//! When, and from whom, a client or relay fetches the directory.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pqntor_directory::{Cache, Flags, Flavor, Lifetime, Scope};
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep, sleep_until};

use super::backoff::Backoff;
use super::fetch::{self, Fetch};
use super::source::Source;
use super::state::{State, TICK};
use super::transport::Dialer;
use super::{Error, disk};

pub(super) async fn run(state: Arc<State>, dialer: Dialer, scope: Scope) {
    let cache = disk::load(&state.store, Cache::new(fetch::trust(&state.config()), scope)).await;
    // What is missing from a stored directory is fetched next.
    state.install(&cache).ok();
    let saver = disk::keep_saved(state.store.clone(), state.documents.subscribe());
    tokio::join!(saver, Follower { state, dialer, scope, cache }.run());
}

/// The least time between two requests that brought nothing, however often a refresh is asked for.
const MIN_PAUSE: Duration = Duration::from_secs(1);

struct Follower {
    state: Arc<State>,
    dialer: Dialer,
    scope: Scope,
    cache: Cache,
}

impl Follower {
    async fn run(mut self) {
        // Our authority answers a held request the moment that it publishes.
        let is_pushed_to = self.scope == Scope::Mirror
            && self.state.config().authorities.iter().all(|authority| authority.pq_id.is_some());
        let mut backoff = Backoff::new();
        let mut hold = false;
        loop {
            self.state.until_the_clock_is_set().await;
            let started = Instant::now();
            let outcome = self.round(hold || self.lifetime().is_none()).await;
            let is_asked = match outcome {
                Ok(is_new) => {
                    backoff = Backoff::new();
                    if self.state.fetch_problem.clear() {
                        tracing::info!("The directory can be fetched again.");
                    }
                    if !is_new {
                        sleep_until(started + MIN_PAUSE).await;
                    }
                    is_pushed_to || self.until_due().await
                }
                Err(error) => self.recover(error, &mut backoff).await,
            };
            hold = is_asked || is_pushed_to;
        }
    }

    /// Tries the sources in turn. Says whether anything new came.
    async fn round(&mut self, hold: bool) -> Result<bool, Error> {
        if fetch::trust(&self.state.config()).pq_keys.is_some_and(|pins| pins.is_empty()) {
            return Err(Error::Unpinned);
        }
        let mut failure = None::<Error>;
        for source in self.sources() {
            match self.update(&source, hold).await {
                // A guard that keeps a newer consensus back is passed over.
                Ok(false) if self.is_overdue() => {}
                Ok(is_new) => return Ok(is_new),
                Err(error) => {
                    if !error.may_pass() {
                        self.state.fetch_problem.warn(JOB, error.clone());
                    }
                    failure = Some(failure.unwrap_or(Error::Starting).or_weightier(error));
                }
            }
        }
        failure.map_or(Ok(false), Err)
    }

    async fn update(&mut self, source: &Source, hold: bool) -> Result<bool, Error> {
        let mut is_new = false;
        for flavor in [Flavor::Microdesc, Flavor::Ns] {
            if flavor == Flavor::Ns && !self.cache.needs_descriptors() {
                break;
            }
            let before = self.progress(flavor);
            let mut fetch = Fetch { cache: &mut self.cache, source, clock: &*self.state.clock };
            let outcome = fetch.update(flavor, hold && flavor == Flavor::Microdesc).await;
            if self.progress(flavor) != before {
                is_new = true;
                // If too much is missing, the next step or the next source brings it.
                self.state.install(&self.cache).ok();
            }
            outcome?;
        }
        self.cache.netdir().map_err(|cause| source.refuse(cause))?;
        Ok(is_new)
    }

    /// A DirPort answers in two round trips and an ORPort in five, but hides what is asked. That
    /// matters only to a client whose requests would show what it holds.
    fn sources(&self) -> Vec<Source> {
        let mut authorities = self.state.config().authorities.clone();
        authorities.shuffle(&mut rand::rng());
        let direct = authorities.iter().map(Source::dir_port);
        let tunnelled = authorities.iter().filter_map(|it| Source::or_port(it, &self.dialer));
        if self.scope == Scope::Mirror || self.lifetime().is_none() {
            return direct.chain(tunnelled).collect();
        }
        self.guard().into_iter().chain(tunnelled).chain(direct).collect()
    }

    fn guard(&self) -> Option<Source> {
        let id = (*self.state.guard.lock())?;
        let netdir = self.state.usable().ok()?;
        let guard = netdir.by_rsa_id(&id).filter(|relay| relay.flags.contains(Flags::V2DIR))?;
        Some(Source::relay(guard, &self.dialer))
    }

    /// Waits for the next routine fetch. Says whether a refresh was asked for instead.
    async fn until_due(&self) -> bool {
        let (earliest, latest) = if self.scope == Scope::Mirror { (0.05, 0.3) } else { (0.4, 1.0) };
        let share = rand::random_range(earliest..latest);
        // A server that had nothing newer is given a quarter of a period.
        let pause = self.lifetime().map_or(MIN_PAUSE, |lifetime| period(lifetime) / 4);
        let due = async {
            sleep(pause).await;
            while !self.is_stale_by(share) {
                sleep(TICK).await;
            }
        };
        let lost = async {
            sleep(MIN_PAUSE * 5).await;
            self.state.netdir.subscribe().wait_for(Option::is_none).await.is_ok()
        };
        tokio::select! {
            () = due => false,
            _ = lost => false,
            () = self.state.refresh.notified() => true,
        }
    }

    /// Reports a failure and waits to try again. Says whether a refresh was asked for meanwhile.
    async fn recover(&self, error: Error, backoff: &mut Backoff) -> bool {
        let is_pressing = self.scope == Scope::Mirror || self.state.usable().is_err();
        let pause = backoff.next(Duration::from_secs(if is_pressing { 5 } else { 30 }));
        let pause = if error.may_pass() { pause } else { pause.max(MIN_PAUSE) };
        if backoff.is_lasting() {
            self.state.fetch_problem.warn(JOB, error);
        } else {
            self.state.fetch_problem.note(error);
        }
        let asked = async {
            sleep(MIN_PAUSE).await;
            self.state.refresh.notified().await;
        };
        tokio::time::timeout(pause, asked).await.is_ok()
    }

    fn lifetime(&self) -> Option<Lifetime> {
        self.cache.consensus(Flavor::Microdesc).map(|held| held.lifetime())
    }

    fn progress(&self, flavor: Flavor) -> impl PartialEq + use<> {
        (self.cache.consensus(flavor).map(|held| held.lifetime()), self.cache.missing(flavor))
    }

    fn is_overdue(&self) -> bool {
        self.is_stale_by(1.0)
    }

    /// Whether the consensus has been stale for this share of the time that it was fresh.
    fn is_stale_by(&self, share: f64) -> bool {
        self.lifetime().is_none_or(|lifetime| {
            let due = lifetime.fresh_until.checked_add(period(lifetime).mul_f64(share));
            self.state.now() >= due.unwrap_or(Timestamp::MAX)
        })
    }
}

const JOB: &str = "Cannot fetch the directory";

fn period(lifetime: Lifetime) -> Duration {
    lifetime.fresh_until.duration_since(lifetime.valid_after).unsigned_abs()
}
