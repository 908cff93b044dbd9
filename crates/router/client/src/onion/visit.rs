//! Carries out the steps of a [`Visit`]: fetches, introductions, and the wait for the service.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_cell::RelayCommand;
use pqntor_directory::NetDir;
use pqntor_onion::visitor::{
    Attempt, Demand, Descriptors, Fetch, FetchFailure, Setback, Stage, Step, Visit, VisitError,
};
use pqntor_onion::{
    Address, Calendar, ClientHandshake, ClientSecretKey, Contact, Cookie, IntroRequest,
    IntroduceAck, PqKey,
};
use pqntor_paths::{Errand, LastHop, Route};
use pqntor_protocol::circuit::{Terms, Visitor};
use tokio::time::{sleep, timeout};

use super::circuit::{ErrandError, OnionCircuit};
use crate::driver::{Driver, now};

/// How long a visit waits for a first directory.
const DIRECTORY_WAIT: Duration = Duration::from_secs(30);

/// What a visit is for, and what it works with.
pub(super) struct Journey<'a> {
    pub(super) driver: &'a Arc<Driver>,
    pub(super) address: Address,
    pub(super) descriptors: &'a Mutex<Descriptors>,
    /// Kept up to date, so that a request that runs out of time can say where.
    pub(super) stage: &'a Mutex<Stage>,
}

/// A circuit whose last hop is the service.
pub(super) struct Joined {
    pub(super) circuit: OnionCircuit,
    /// The key with which the two have upgraded.
    pub(super) pq_key: Option<PqKey>,
}

/// A circuit at whose last relay we wait under this cookie.
struct Rendezvous {
    circuit: OnionCircuit,
    cookie: Cookie,
}

impl Journey<'_> {
    pub(super) async fn make(
        &self,
        key: Option<ClientSecretKey>,
        demand: Demand,
    ) -> Result<Joined, VisitError> {
        let first = self.visit(key.clone(), demand).await;
        let Some(pause) = first.as_ref().err().and_then(VisitError::second_chance) else {
            return first;
        };
        sleep(pause).await;
        self.visit(key, demand).await
    }

    async fn visit(
        &self,
        key: Option<ClientSecretKey>,
        demand: Demand,
    ) -> Result<Joined, VisitError> {
        let (env, netdir) = (&self.driver.env, self.netdir().await?);
        let calendar = Calendar::of(&netdir, self.driver.settings().is_test_network);
        let mut visit =
            Visit::new(self.address, key, demand, &netdir, calendar, &mut env.random.rng());
        // It outlasts an introduction that was refused.
        let mut rendezvous = None;
        loop {
            let (time, rng) = (env.clock.instant(), &mut env.random.rng());
            let step = visit.next_step(&mut self.descriptors.lock(), time, rng)?;
            match step {
                Step::Fetch(fetch) => {
                    let answer = self.fetch(&fetch).await;
                    visit.fetched(fetch, answer, &mut self.descriptors.lock(), now(env))?;
                }
                Step::Introduce(attempt) => match self.attempt(&attempt, &mut rendezvous).await {
                    Ok(circuit) => return Ok(Joined { circuit, pq_key: attempt.pq_key }),
                    Err(setback) => {
                        tracing::debug!("an attempt to reach an onion service failed: {setback:?}");
                        visit.failed(&attempt, setback, &mut self.descriptors.lock());
                    }
                },
            }
            if let Some(pause) = visit.take_pause() {
                sleep(pause).await;
            }
        }
    }

    async fn netdir(&self) -> Result<Arc<NetDir>, VisitError> {
        let directory = self.driver.directory();
        let mut changes = directory.netdir();
        let _ = timeout(DIRECTORY_WAIT, async {
            while directory.usable().is_err() && changes.changed().await.is_ok() {}
        })
        .await;
        directory.usable().map_err(|error| VisitError::NoDirectory(error.to_string()))
    }

    async fn fetch(&self, fetch: &Fetch) -> Result<String, FetchFailure> {
        *self.stage.lock() = Stage::Descriptor;
        let unreachable = |cause: ErrandError| {
            FetchFailure::Unreachable(format!("{}: {cause}", fetch.relay.nickname))
        };
        let last = LastHop::Listed(fetch.relay.clone());
        let circuit = self.build(Errand::FetchDescriptor, last).await.map_err(unreachable)?;
        match timeout(circuit.patience(), circuit.directory().get_path(&fetch.path)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(pqntor_dirsync::Error::Answered { .. })) => Err(FetchFailure::NotFound),
            Ok(Err(error)) => Err(FetchFailure::Unreachable(error.to_string())),
            Err(_) => Err(unreachable(ErrandError::TimedOut)),
        }
    }

    /// Builds the two circuits side by side, makes the introduction, and waits for the service.
    async fn attempt(
        &self,
        attempt: &Attempt,
        kept: &mut Option<Rendezvous>,
    ) -> Result<OnionCircuit, Setback> {
        *self.stage.lock() = Stage::Introduction;
        let Contact { links, onion_key } = &attempt.point.relay;
        let last = LastHop::Described { next: links.next_hop().clone(), ntor_key: *onion_key };
        let earlier = kept.take().filter(|it| it.circuit.is_fit());
        let waiting = async {
            match earlier {
                Some(rendezvous) => Ok(rendezvous),
                None => self.establish(attempt).await,
            }
        };
        let (intro, rendezvous) = tokio::join!(self.build(Errand::Introduce, last), waiting);
        let rendezvous =
            rendezvous.map_err(|cause| Setback::NoRendezvousPoint(cause.to_string()))?;
        let outcome = match intro {
            Ok(intro) => self.introduce(attempt, &intro, &rendezvous).await,
            Err(cause) => Err(Setback::Unreachable(cause.to_string())),
        };
        match outcome {
            Ok(()) => Ok(rendezvous.circuit),
            Err(setback) => {
                *kept = Some(rendezvous).filter(|_| !matches!(setback, Setback::NotMet { .. }));
                Err(setback)
            }
        }
    }

    async fn establish(&self, attempt: &Attempt) -> Result<Rendezvous, ErrandError> {
        let last = LastHop::AnyBut(attempt.shunned.into_iter().collect());
        let circuit = self.build(Errand::AwaitService, last).await?;
        let cookie = Cookie::generate(&mut self.driver.env.random.for_keys());
        let reply = RelayCommand::RENDEZVOUS_ESTABLISHED;
        circuit.ask(RelayCommand::ESTABLISH_RENDEZVOUS, &cookie.0, reply).await?;
        Ok(Rendezvous { circuit, cookie })
    }

    async fn introduce(
        &self,
        attempt: &Attempt,
        intro: &OnionCircuit,
        rendezvous: &Rendezvous,
    ) -> Result<(), Setback> {
        let (message, meeting) = (self.prepare(attempt, rendezvous)?, &rendezvous.circuit);
        let failed_at = |circuit: &OnionCircuit, cause: &dyn std::fmt::Display| {
            format!("{}: {cause}", circuit.last_relay().nickname)
        };
        let waiting = async {
            let ack =
                intro.ask(RelayCommand::INTRODUCE1, &message, RelayCommand::INTRODUCE_ACK).await;
            let ack = ack.map_err(|cause| Setback::Unreachable(failed_at(intro, &cause)))?;
            match IntroduceAck::parse(&ack).unwrap_or(IntroduceAck::BAD_FORMAT) {
                IntroduceAck::SUCCESS => *self.stage.lock() = Stage::Rendezvous,
                refusal => return Err(Setback::Refused(refusal)),
            }
            sleep(meeting.patience() * attempt.patience).await;
            Ok(ErrandError::TimedOut)
        };
        // The service may be there before the introduction point's answer is.
        let cause = tokio::select! {
            biased;
            joined = meeting.joined() => match joined {
                Ok(()) => return Ok(()),
                Err(closure) => ErrandError::Closed(closure),
            },
            late = waiting => late?,
        };
        Err(Setback::NotMet { at: meeting.last_relay().rsa_id, cause: failed_at(meeting, &cause) })
    }

    /// Starts the handshake, has the rendezvous circuit expect its end, and gives the introduction.
    fn prepare(&self, attempt: &Attempt, rendezvous: &Rendezvous) -> Result<Vec<u8>, Setback> {
        let parameters = self.driver.parameters();
        let increment = attempt.sendme_increment.filter(|it| parameters.accepts_increment(*it));
        let terms = match &attempt.pq_key {
            Some(pq_key) => Terms::Upgraded(pq_key.key().clone()),
            None => Terms::Classical { sendme_increment: increment },
        };
        let request = IntroRequest {
            cookie: rendezvous.cookie,
            rendezvous: Contact::from(&**rendezvous.circuit.last_relay()),
            congestion_control: increment.is_some() || attempt.pq_key.is_some(),
            upgrade: attempt.pq_key.is_some(),
        };
        let Attempt { subcredential, point, .. } = attempt;
        let rng = &mut self.driver.env.random.for_keys();
        let started = ClientHandshake::start(&self.address, subcredential, point, &request, rng);
        let (handshake, message) = started.map_err(|it| Setback::Unreachable(it.to_string()))?;
        let finish = move |rendezvous2: &[u8]| handshake.finish(rendezvous2).ok();
        rendezvous.circuit.await_service(Visitor::new(finish, terms, rng));
        Ok(message)
    }

    async fn build(&self, errand: Errand, last: LastHop) -> Result<OnionCircuit, ErrandError> {
        OnionCircuit::build(self.driver, &Route::hidden(errand, last)).await
    }
}
