//! The authority's reachability tests: a link handshake with each relay, again and again.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use pqntor_directory::{Descriptor, Roster};
use pqntor_host::{Environment, Scope};
use pqntor_identity::RsaId;
use pqntor_transport::{Connector, Target};
use rand::RngExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

/// The relay that was tried, and whether it was reached.
pub(crate) type Outcome = (Arc<Descriptor>, io::Result<()>);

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
    async fn shake_hands(&self, target: &Target) -> io::Result<()> {
        let link = timeout(TIMEOUT, self.connector.connect(target)).await;
        let mut link = link.map_err(|_| io::ErrorKind::TimedOut)?.map_err(io::Error::other)?;
        link.stream.shutdown().await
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
                Ok(()) => (
                    self.interval.mul_f64(self.env.random.rng().random_range(0.8..1.0)),
                    FIRST_RETRY,
                ),
                Err(_) => (retry, LAST_RETRY.min(retry * 2)),
            };
            if self.outcomes.send((relay.clone(), outcome)).await.is_err() {
                return;
            }
            sleep(FIRST_RETRY).await;
            timeout(pause.saturating_sub(FIRST_RETRY), wake.notified()).await.ok();
        }
    }
}
