//! The client: builds circuits, keeps some ready, and gives each SOCKS stream one that suits it.

mod attach;
mod build;
mod circuits;
mod paths;
mod snapshot;
mod socks;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pqntor_cell::create::DestroyReason;
use pqntor_directory::Relay;
use pqntor_protocol::path::{Need, NoPath};
use tokio::net::TcpListener;
use tokio::sync::{Notify, broadcast};

use self::attach::{Order, StreamEntry};
use self::build::Prepared;
use self::circuits::Circuits;
use self::paths::Paths;
pub use self::paths::rules;
pub use self::snapshot::{
    CircuitInfo, CircuitPurpose, CircuitState, Event, OpenHop, StreamInfo, StreamState,
};
pub use crate::circuit::Closure;
use crate::config::Port;
use crate::context::Context;
use crate::store::{self, Store};

/// A handle to a node's client.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

/// Why the client can't do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unknown circuit")]
    UnknownCircuit,
    #[error("unknown stream")]
    UnknownStream,
    #[error("the circuit is not open, or not fit for this")]
    CircuitUnfit,
    #[error("the stream is not waiting for a controller")]
    StreamUnfit,
    #[error("too many circuits")]
    TooManyCircuits,
    #[error("no usable directory: {0}")]
    NoDirectory(String),
    #[error(transparent)]
    NoPath(#[from] NoPath),
}

struct Shared {
    context: Arc<Context>,
    circuits: Mutex<Circuits>,
    streams: Mutex<(u64, BTreeMap<u64, StreamEntry>)>,
    paths: Paths,
    prepared: Prepared,
    events: broadcast::Sender<Event>,
    /// A spare circuit was taken or lost.
    wants_upkeep: Notify,
    problem: Mutex<Option<String>>,
}

impl Client {
    pub(crate) fn start(
        context: Arc<Context>,
        store: Store,
        listeners: Vec<(TcpListener, Port)>,
    ) -> Result<Self, store::Error> {
        let client = Self(Arc::new(Shared {
            circuits: Mutex::default(),
            streams: Mutex::default(),
            paths: Paths::open(store)?,
            prepared: Prepared::default(),
            events: broadcast::Sender::new(4096),
            wants_upkeep: Notify::new(),
            problem: Mutex::default(),
            context: context.clone(),
        }));
        for (listener, port) in listeners {
            context.spawn(socks::listen(client.clone(), listener, port));
        }
        context.spawn(upkeep::run(client.clone()));
        Ok(client)
    }

    /// Every change to a circuit or a stream from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.0.events.subscribe()
    }

    pub fn circuits(&self) -> Vec<CircuitInfo> {
        self.0.circuits.lock().all().map(|entry| entry.info.clone()).collect()
    }

    pub fn circuit(&self, id: u64) -> Option<CircuitInfo> {
        self.0.circuits.lock().get(id).ok().map(|entry| entry.info.clone())
    }

    pub fn streams(&self) -> Vec<StreamInfo> {
        self.0.streams.lock().1.values().map(|entry| entry.info.clone()).collect()
    }

    /// Why the latest circuit could not be built, unless one has been since.
    pub fn problem(&self) -> Option<String> {
        self.0.problem.lock().clone()
    }

    /// Starts a circuit, on `path` or on one chosen as usual, and gives its id at once.
    pub fn launch(
        &self,
        path: Option<&[Arc<Relay>]>,
        purpose: CircuitPurpose,
    ) -> Result<u64, Error> {
        let plan = match path {
            Some(path) => paths::plan(&self.0.context, path)?,
            None => self.0.paths.choose(&self.0.context, Need::AnyExit, &[])?,
        };
        self.launch_in(&mut self.0.circuits.lock(), plan, purpose)
    }

    pub fn close(&self, id: u64) -> Result<(), Error> {
        self.0.circuits.lock().get(id)?;
        self.end_circuit(id, Closure::local(DestroyReason::REQUESTED, "a controller closed it"));
        Ok(())
    }

    /// Sends a stream that waits for a controller down this circuit, or one chosen as usual.
    pub fn attach(&self, stream: u64, circuit: Option<u64>) -> Result<(), Error> {
        self.0.streams.lock().1.get(&stream).ok_or(Error::UnknownStream)?;
        if let Some(id) = circuit {
            let mut circuits = self.0.circuits.lock();
            let info = &circuits.get(id)?.info;
            if info.state != CircuitState::Built || info.path.len() < 2 {
                return Err(Error::CircuitUnfit);
            }
        }
        self.order(stream, Order::Attach(circuit))
    }

    pub fn close_stream(&self, stream: u64) -> Result<(), Error> {
        self.order(stream, Order::Close)
    }

    /// From now on, no stream shares a circuit with an earlier one.
    pub fn new_identity(&self) {
        self.0.circuits.lock().retire_used();
    }

    fn emit(&self, event: impl FnOnce() -> Event) {
        if self.0.events.receiver_count() > 0 {
            let _ = self.0.events.send(event());
        }
    }

    /// Remembers why circuits can't be built, and logs it once.
    fn report_problem(&self, problem: String) {
        let mut last = self.0.problem.lock();
        if last.as_ref() != Some(&problem) {
            tracing::warn!("cannot build a circuit: {problem}");
            *last = Some(problem);
        }
    }
}
