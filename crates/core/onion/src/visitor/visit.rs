//! One visit, from the address to a joined circuit: what to try next, and when to give up.
//!
//! It takes the descriptor that is held, or asks the responsible directories in a random order. It
//! tries each introduction point once. If all fail, the service may have restarted, so it looks for
//! a newer descriptor. Last, it tries again those points whose failure may have been a passing one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pqntor_directory::{NetDir, Relay};
use pqntor_identity::{Ed25519Id, RsaId};
use pqntor_paths::Now;
use rand::Rng;
use rand::seq::{IteratorRandom, SliceRandom};

use super::descriptors::{Descriptors, Held};
use super::error::VisitError;
use super::policy::Demand;
use crate::address::Address;
use crate::blinding::Subcredential;
use crate::calendar::{Calendar, Period};
use crate::client_auth::ClientSecretKey;
use crate::commitment::PqKey;
use crate::contact::IntroPoint;
use crate::descriptor::{DescriptorError, SealedDescriptor};
use crate::messages::IntroduceAck;
use crate::ring::Ring;

/// A hostile service must not be able to keep its visitor building circuits.
const MAX_ATTEMPTS: usize = 10;
/// How often a directory or an introduction point is tried, if it fails in a way that may pass.
const TRIES: u8 = 2;
/// A descriptor is the newest if this many directories have no newer one.
const WITNESSES: usize = 3;
/// After a circuit has failed, the pool gets this long to learn whether the guard is at fault.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Visit {
    address: Address,
    key: Option<ClientSecretKey>,
    demand: Demand,
    period: Period,
    /// Those that are yet to be asked, the next one last.
    directories: Vec<Directory>,
    held: Option<Held>,
    /// How many directories have sent what is held, or something older.
    witnesses: usize,
    /// How many tries each introduction point has used up.
    tries: HashMap<Ed25519Id, u8>,
    attempts: usize,
    /// The rendezvous points to which the service did not come.
    shunned: Vec<RsaId>,
    pause: Option<Duration>,
    /// Why no directory has sent a usable descriptor.
    fetch_failure: VisitError,
    last_setback: Option<Setback>,
}

/// What the caller must do, and then report.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a step is used at once, and never stored")]
pub enum Step {
    /// Report the outcome to [`Visit::fetched`].
    Fetch(Fetch),
    /// If it succeeds the visit is over. If not, call [`Visit::failed`].
    Introduce(Attempt),
}

/// A request for the descriptor.
#[derive(Debug)]
pub struct Fetch {
    pub relay: Arc<Relay>,
    /// What to ask it for, by HTTP.
    pub path: String,
    tries: u8,
}

/// An introduction, and the wait for the service that follows it.
#[derive(Debug)]
pub struct Attempt {
    pub point: IntroPoint,
    pub subcredential: Subcredential,
    /// With a key, the two upgrade.
    pub pq_key: Option<PqKey>,
    /// The service offers congestion control.
    pub sendme_increment: Option<u8>,
    /// The service did not come to this relay, so it must not be the rendezvous point again.
    pub shunned: Option<RsaId>,
    /// The service gets this many times the usual wait. It may only have been slow before.
    pub patience: u32,
}

#[derive(Clone, Debug)]
pub enum FetchFailure {
    /// The directory answered, without a descriptor.
    NotFound,
    Unreachable(String),
}

/// How an [`Attempt`] failed.
#[derive(Clone, Debug)]
pub enum Setback {
    /// We could not set up a rendezvous point, so nothing was sent.
    NoRendezvousPoint(String),
    /// The introduction point did not answer.
    Unreachable(String),
    Refused(IntroduceAck),
    /// The introduction was passed on, but the service did not come to this relay and prove itself.
    NotMet {
        at: RsaId,
        cause: String,
    },
}

struct Directory {
    relay: Arc<Relay>,
    tries: u8,
}

impl Visit {
    /// `key` is the user's for this service, in case it admits only authorized clients.
    pub fn new(
        address: Address,
        key: Option<ClientSecretKey>,
        demand: Demand,
        netdir: &NetDir,
        calendar: Calendar,
        rng: &mut impl Rng,
    ) -> Self {
        let epoch = calendar.visitor();
        let blinded = address.blinded_key(epoch.period);
        let mut relays = Ring::new(netdir, epoch).fetch_from(&blinded.0);
        relays.shuffle(rng);
        Self {
            address,
            key,
            demand,
            period: epoch.period,
            directories: relays.into_iter().map(|relay| Directory { relay, tries: 0 }).collect(),
            held: None,
            witnesses: 0,
            tries: HashMap::new(),
            attempts: 0,
            shunned: Vec::new(),
            pause: None,
            fetch_failure: VisitError::NoHsDirs,
            last_setback: None,
        }
    }

    /// How long to wait before asking for the next step.
    pub fn take_pause(&mut self) -> Option<Duration> {
        self.pause.take()
    }

    /// An error ends the visit.
    pub fn next_step(
        &mut self,
        cache: &mut Descriptors,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Result<Step, VisitError> {
        if let Some(cached) = cache.get(&self.address, now).filter(|it| self.is_improvement(it)) {
            self.held = Some(cached.clone());
        }
        let Some(held) = self.held.clone() else {
            return self.next_fetch().ok_or_else(|| self.fetch_failure.clone());
        };
        if let Err(refusal) = self.demand.judge(held.descriptor.pq_key.as_ref()) {
            // The service may have moved to pqntor since we fetched this.
            let fetch = (self.witnesses == 0).then(|| self.next_fetch()).flatten();
            return fetch.ok_or(refusal.into());
        }
        let step = self
            .next_attempt(&held, 0, rng)
            .or_else(|| self.seek_newer())
            .or_else(|| self.next_attempt(&held, TRIES - 1, rng));
        step.ok_or_else(|| {
            cache.discard(&self.address, &held);
            self.give_up()
        })
    }

    /// Takes a directory's answer. An error ends the visit.
    pub fn fetched(
        &mut self,
        fetch: Fetch,
        answer: Result<String, FetchFailure>,
        cache: &mut Descriptors,
        now: Now,
    ) -> Result<(), VisitError> {
        match answer.map(|text| self.open(&text, now)) {
            Ok(Ok(held)) if self.is_improvement(&held) => {
                if cache.get(&self.address, now.steady).is_none_or(|old| is_older(old, &held)) {
                    cache.insert(self.address, held.clone());
                }
                (self.held, self.witnesses) = (Some(held), 1);
            }
            Ok(Ok(_)) => self.witnesses += 1,
            // These are signed, so every directory would say the same.
            Ok(Err(
                error @ (DescriptorError::KeyMissing
                | DescriptorError::KeyWrong
                | DescriptorError::Commitment),
            )) => return Err(error.into()),
            Ok(Err(error)) => self.note_fetch_failure(error.into()),
            Err(FetchFailure::NotFound) => self.note_fetch_failure(VisitError::NotPublished),
            Err(FetchFailure::Unreachable(cause)) => {
                self.note_fetch_failure(VisitError::HsDirsUnreachable(cause));
                self.pause = Some(PAUSE);
                let (relay, tries) = (fetch.relay, fetch.tries + 1);
                if tries < TRIES {
                    self.directories.insert(0, Directory { relay, tries });
                }
            }
        }
        Ok(())
    }

    /// Takes the outcome of an attempt that has failed.
    pub fn failed(&mut self, attempt: &Attempt, setback: Setback, cache: &mut Descriptors) {
        let point = attempt.point.auth_key;
        let used = match &setback {
            Setback::NoRendezvousPoint(_) => 0,
            Setback::Unreachable(_) | Setback::NotMet { .. } => 1,
            Setback::Refused(_) => TRIES,
        };
        if used > 0 {
            *self.tries.entry(point).or_default() += used;
            cache.note_failure(&self.address, point);
        }
        match &setback {
            Setback::NoRendezvousPoint(_) | Setback::Unreachable(_) => self.pause = Some(PAUSE),
            Setback::NotMet { at, .. } => self.shunned.push(*at),
            Setback::Refused(_) => {}
        }
        // To have got as far as the rendezvous says the most.
        if !matches!(self.last_setback, Some(Setback::NotMet { .. })) {
            self.last_setback = Some(setback);
        }
    }

    /// Whether to use `other` in place of what is held. A directory may replay an old descriptor.
    fn is_improvement(&self, other: &Held) -> bool {
        other.period == self.period
            && other.key == self.key.as_ref().map(ClientSecretKey::public)
            && self.held.as_ref().is_none_or(|held| is_older(held, other))
    }

    fn open(&self, text: &str, now: Now) -> Result<Held, DescriptorError> {
        let sealed = SealedDescriptor::parse(text.as_bytes(), now.wall)?;
        Ok(Held {
            descriptor: sealed
                .open(&self.address, self.period, self.key.as_ref(), now.wall)?
                .into(),
            period: self.period,
            revision: sealed.revision(),
            key: self.key.as_ref().map(ClientSecretKey::public),
            expires: now.steady + sealed.lifetime(),
            failed: Default::default(),
        })
    }

    fn next_fetch(&mut self) -> Option<Step> {
        let Directory { relay, tries } = self.directories.pop()?;
        let path = format!("/tor/hs/3/{}", self.address.blinded_key(self.period));
        Some(Step::Fetch(Fetch { relay, path, tries }))
    }

    fn seek_newer(&mut self) -> Option<Step> {
        let is_worth_it = self.witnesses < WITNESSES && self.attempts < MAX_ATTEMPTS;
        is_worth_it.then(|| self.next_fetch())?
    }

    /// An attempt at a point that has used up no more than `tries`. Half of all attempts are kept
    /// until a directory has been asked, so that a stale descriptor can't use them up.
    fn next_attempt(&mut self, held: &Held, tries: u8, rng: &mut impl Rng) -> Option<Step> {
        let may_be_stale = self.witnesses == 0 && !self.directories.is_empty();
        if self.attempts >= if may_be_stale { MAX_ATTEMPTS / 2 } else { MAX_ATTEMPTS } {
            return None;
        }
        let descriptor = &held.descriptor;
        let is_left = |point: &&IntroPoint| {
            self.tries.get(&point.auth_key).copied().unwrap_or_default() <= tries
        };
        let left = descriptor.intro_points.iter().filter(is_left);
        let unblemished = left.clone().filter(|point| !held.failed.contains(&point.auth_key));
        let point = unblemished.choose(rng).or_else(|| left.choose(rng))?.clone();
        self.attempts += 1;
        Some(Step::Introduce(Attempt {
            point,
            subcredential: self.address.subcredential(self.period),
            pq_key: descriptor.pq_key.clone(),
            sendme_increment: descriptor.sendme_increment,
            // Shunning more could leave a small network with none.
            shunned: self.shunned.last().copied(),
            patience: 1 + self.shunned.len().min(4) as u32 / 2,
        }))
    }

    /// Keeps the failure that says the most: a bad descriptor, then none, then no answer.
    fn note_fetch_failure(&mut self, failure: VisitError) {
        let weight = |failure: &VisitError| match failure {
            VisitError::Descriptor(_) => 2,
            VisitError::NotPublished => 1,
            _ => 0,
        };
        if weight(&failure) >= weight(&self.fetch_failure) {
            self.fetch_failure = failure;
        }
    }

    fn give_up(&self) -> VisitError {
        match self.last_setback.clone() {
            Some(Setback::NoRendezvousPoint(cause) | Setback::NotMet { cause, .. }) => {
                VisitError::Rendezvous(cause)
            }
            Some(Setback::Unreachable(cause)) => VisitError::Introduction(cause),
            Some(Setback::Refused(answer)) => VisitError::Introduction(answer.to_string()),
            None => VisitError::Introduction("its descriptor lists none".into()),
        }
    }
}

/// Revisions count up within one period. Descriptors that different keys opened don't compare.
fn is_older(held: &Held, other: &Held) -> bool {
    (held.period, held.key) != (other.period, other.key) || held.revision < other.revision
}
