//! The threads that answer CREATE cells, so that forwarding never waits for public-key work.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex};
use pqntor_cell::create::DestroyReason;
use pqntor_cell::{Cell, Command};
use pqntor_protocol::circuit::{Answerer, Refusal};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::circuit::{Circuit, Closure};
use crate::config::Config;
use crate::entropy;
use crate::link::Link;

/// A one-pass onion for `pq1024` takes 10 kB.
pub(super) const MAX_REQUEST_LEN: usize = 12 * 1024;
/// The most requests that wait, from all links together.
const MAX_WAITING: usize = 2048;
/// A request that has waited this long is refused; its client has likely moved on.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// Under a flood, the kernel then gives forwarding nine tenths of a core that both want.
const NICENESS: i32 = 10;

pub(super) struct Workers {
    queue: Arc<Queue>,
    places: Arc<Semaphore>,
}

/// A CREATE that waits for its answer.
pub(crate) struct Job {
    pub(crate) circuit: Arc<Circuit>,
    command: Command,
    body: Vec<u8>,
    arrived: Instant,
    place: Place,
}

/// Room in the queue, within both the relay's limit and the link's.
pub(super) struct Place {
    _permits: [OwnedSemaphorePermit; 2],
    /// Its link had nothing else waiting.
    is_alone: bool,
}

#[derive(Default)]
struct Queue {
    jobs: Mutex<Jobs>,
    changed: Condvar,
}

/// The two lines are served in turn, so a link that floods delays mostly itself.
#[derive(Default)]
struct Jobs {
    lines: [VecDeque<Job>; 2],
    turn: usize,
    is_stopped: bool,
}

impl Workers {
    pub(super) fn start(config: &Config) -> io::Result<Self> {
        let workers = Self { queue: Arc::default(), places: Arc::new(Semaphore::new(MAX_WAITING)) };
        let threads = config.threads.or(thread::available_parallelism().ok());
        for _ in 0..threads.map_or(1, NonZeroUsize::get) {
            let (queue, runtime) = (workers.queue.clone(), Handle::current());
            thread::Builder::new().name("handshakes".into()).spawn(move || {
                let _runtime = runtime.enter();
                // On Linux this concerns the calling thread alone.
                let _ = rustix::process::nice(NICENESS);
                std::iter::from_fn(|| queue.next()).for_each(Job::run);
            })?;
        }
        Ok(workers)
    }

    pub(super) fn reserve(&self, link: &Link) -> Option<Place> {
        let is_alone = Arc::strong_count(&link.handshakes) == 1;
        let take = |places: &Arc<Semaphore>| places.clone().try_acquire_owned().ok();
        Some(Place { _permits: [take(&link.handshakes)?, take(&self.places)?], is_alone })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.queue.jobs.lock().is_stopped = true;
        self.queue.changed.notify_all();
    }
}

impl Queue {
    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        while !jobs.is_stopped {
            jobs.turn ^= 1;
            let turn = jobs.turn;
            if let Some(job) =
                jobs.lines[turn].pop_front().or_else(|| jobs.lines[turn ^ 1].pop_front())
            {
                return Some(job);
            }
            self.changed.wait(&mut jobs);
        }
        None
    }
}

impl Job {
    pub(super) fn new(circuit: Arc<Circuit>, cell: Cell, place: Place) -> Self {
        Self {
            circuit,
            command: cell.command,
            body: cell.body.into(),
            arrived: Instant::now(),
            place,
        }
    }

    pub(crate) fn submit(self) {
        let context = self.circuit.context.clone();
        let Some(relay) = &context.relay else { return };
        let queue = &relay.workers.queue;
        queue.jobs.lock().lines[usize::from(self.place.is_alone)].push_back(self);
        queue.changed.notify_one();
    }

    fn run(self) {
        let Self { circuit, command, body, arrived, place } = self;
        let context = &circuit.context;
        let Some(relay) = context.relay.as_ref().filter(|_| circuit.near().is_some()) else {
            return;
        };
        if arrived.elapsed() > MAX_WAIT {
            context.counters.refuse("handshake_queue");
            return circuit
                .close(Closure::local(DestroyReason::RESOURCELIMIT, "the relay is overloaded"));
        }
        let keys = relay.keys();
        let (ids, onion_keys) = (keys.ids(), keys.onion_keys().map(|keys| keys.secret.clone()));
        let answerer = Answerer {
            rsa_id: ids.rsa,
            ed25519_id: ids.ed25519,
            onion_keys: &onion_keys.collect::<Vec<_>>(),
            allow_unauthenticated: context.config().testing_network,
            admit: &|valid_after, h1| relay.replays.admit(context, valid_after, h1),
        };
        let answer = context
            .counters
            .handshake(|| answerer.answer(command, &body, &mut entropy::for_keys()));
        drop(place);
        match answer {
            Ok(answer) => {
                let handshake = answer.handshake;
                circuit.attempt(|machine| machine.accept(answer));
                let mut answers = context.counters.answers.lock();
                answers.entry(handshake.to_string()).or_default().record(arrived.elapsed());
            }
            Err(refusal) => {
                context.counters.refuse(if refusal == Refusal::Replay {
                    "replay"
                } else {
                    "handshake"
                });
                circuit.close(Closure::local(DestroyReason::TORPROTOCOL, refusal));
            }
        }
    }
}
