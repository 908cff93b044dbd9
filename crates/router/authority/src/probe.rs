//! The authority's reachability tests: a link handshake with each relay, again and again.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use pqntor_directory::{Descriptor, Roster};
use pqntor_host::{Environment, Scope};
use pqntor_identity::RsaId;
use pqntor_transport::tls::{self, Cause};
use pqntor_transport::{Connector, Target};
use rand::RngExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

/// How one attempt to reach a relay went.
pub(crate) struct Outcome {
    pub relay: Arc<Descriptor>,
    /// If it was reached: our clock minus its clock, unless it told no time.
    pub skew: io::Result<Option<SignedDuration>>,
}

impl Outcome {
    /// Why the relay was not reached, if it was not.
    pub fn cause(&self) -> Option<Cause> {
        let inner = self.skew.as_ref().err()?.get_ref();
        let link_error = inner.and_then(|error| error.downcast_ref::<tls::Error>());
        Some(link_error.map_or(Cause::Unreachable, tls::Error::cause))
    }
}

/// One task for each relay.
pub(crate) struct Probes {
    prober: Prober,
    tasks: HashMap<RsaId, Task>,
}

impl Probes {
    /// A relay that answered is tried again after `interval`.
    pub fn new(
        env: Environment,
        connector: Connector,
        interval: Duration,
    ) -> (Self, mpsc::Receiver<Outcome>) {
        let (outcomes, receiver) = mpsc::channel(MAX_AT_ONCE);
        let slots = Arc::new(Semaphore::new(MAX_AT_ONCE));
        let prober = Prober { env, connector, interval, slots, outcomes };
        (Self { prober, tasks: HashMap::new() }, receiver)
    }

    /// Tries this relay now, and from now on. A probe that is under way at the same address is
    /// left to finish: anyone can upload a descriptor again.
    pub fn start(&mut self, relay: &Arc<Descriptor>) {
        let target = Target::from(&**relay);
        if let Some(task) = self.tasks.get(&relay.rsa_id).filter(|task| task.target == target) {
            return task.wake.notify_one();
        }
        let wake = Arc::new(Notify::new());
        let _scope = self
            .prober
            .env
            .tasks
            .spawn_owned(self.prober.clone().probe(relay.clone(), wake.clone()));
        self.tasks.insert(relay.rsa_id, Task { target, wake, _scope });
    }

    /// Stops trying the relays that have left the roster.
    pub fn prune(&mut self, roster: &Roster) {
        self.tasks.retain(|id, _| roster.descriptor(id).is_some());
    }
}

const MAX_AT_ONCE: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(10);

struct Task {
    target: Target,
    wake: Arc<Notify>,
    _scope: Scope,
}

#[derive(Clone)]
struct Prober {
    env: Environment,
    connector: Connector,
    interval: Duration,
    slots: Arc<Semaphore>,
    outcomes: mpsc::Sender<Outcome>,
}

impl Prober {
    /// Completes a new link handshake, in which the relay must prove each of its identities.
    async fn shake_hands(&self, target: &Target) -> io::Result<Option<SignedDuration>> {
        let link = timeout(TIMEOUT, self.connector.connect(target)).await;
        let mut link = link.map_err(|_| io::ErrorKind::TimedOut)?.map_err(io::Error::other)?;
        link.stream.shutdown().await.map(|()| link.clock_skew)
    }

    async fn probe(self, relay: Arc<Descriptor>, wake: Arc<Notify>) {
        let target = Target::from(&*relay);
        let mut retry = FIRST_RETRY;
        loop {
            let slot = self.slots.acquire().await;
            let outcome = self.shake_hands(&target).await;
            drop(slot);
            if let (Err(cause), FIRST_RETRY) = (&outcome, retry) {
                let Descriptor { nickname, addresses, .. } = &*relay;
                tracing::info!("Cannot reach relay {nickname} at {}: {cause}", addresses[0]);
            }
            let pause;
            (pause, retry) = match outcome {
                Ok(_) => (
                    self.interval.mul_f64(self.env.random.rng().random_range(0.8..1.0)),
                    FIRST_RETRY,
                ),
                Err(_) => (retry, LAST_RETRY.min(retry * 2)),
            };
            if self.outcomes.send(Outcome { relay: relay.clone(), skew: outcome }).await.is_err() {
                return;
            }
            sleep(FIRST_RETRY).await;
            timeout(pause.saturating_sub(FIRST_RETRY), wake.notified()).await.ok();
        }
    }
}
