//! The handle through which the node and its controllers use the client.

use std::sync::Arc;

use pqntor_cell::create::DestroyReason;
use pqntor_circuits::Links;
use pqntor_directory::Relay;
use pqntor_dirsync::{Directory, GuardSource};
use pqntor_host::{Environment, Store, store};
use pqntor_paths::{CircuitId, CircuitInfo, CircuitPurpose, Error, Route, StreamId};
use pqntor_protocol::circuit::Closure;
use tokio::sync::broadcast;

use crate::driver::{Driver, Settings};
use crate::events::{Event, StreamInfo};
use crate::onion::{ErrandError, OnionCircuit};
use crate::socks::SocksPort;

/// A handle on a node's client.
#[derive(Clone)]
pub struct Client(Arc<Driver>);

/// What a client is handed.
pub struct Parts {
    pub env: Environment,
    pub store: Store,
    pub links: Links,
    pub directory: Directory,
    pub socks_ports: Vec<SocksPort>,
}

impl Client {
    pub fn start(settings: Settings, parts: Parts) -> Result<Self, store::Error> {
        let driver = Driver::start(settings, parts.env, parts.store, parts.links, parts.directory)?;
        parts.socks_ports.into_iter().for_each(|port| port.serve(&driver));
        Ok(Self(driver))
    }

    /// The new settings hold for everything that is asked after this returns.
    pub fn reconfigure(&self, settings: Settings) {
        self.0.reconfigure(settings);
    }

    /// Every change to a circuit or a stream from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.0.events.subscribe()
    }

    pub fn circuits(&self) -> Vec<CircuitInfo> {
        self.0.decide(|pool| pool.circuits().cloned().collect())
    }

    pub fn circuit(&self, id: CircuitId) -> Option<CircuitInfo> {
        self.0.decide(|pool| pool.circuit(id).cloned())
    }

    pub fn streams(&self) -> Vec<StreamInfo> {
        self.0.streams.all()
    }

    /// `Ok` if a request would work now, as far as is known, and otherwise the reason why not.
    pub fn health(&self) -> Result<(), String> {
        self.0.decide_afresh(|pool| pool.health())
    }

    /// Why the latest circuit could not be built, unless one has been since.
    pub fn problem(&self) -> Option<String> {
        self.0.decide(|pool| pool.problem().map(Into::into))
    }

    /// Whether it has ever finished a circuit.
    pub fn has_built(&self) -> bool {
        self.0.decide(|pool| pool.has_built())
    }

    /// Starts a circuit, on `path` or on one chosen as usual, and gives its id at once.
    pub fn launch(
        &self,
        path: Option<&[Arc<Relay>]>,
        purpose: CircuitPurpose,
    ) -> Result<CircuitId, Error> {
        self.0.decide_afresh(|pool| pool.launch(path, purpose))
    }

    /// Builds a circuit for an onion service. Dropping the future gives it up.
    pub async fn onion_circuit(&self, route: &Route) -> Result<OnionCircuit, ErrandError> {
        OnionCircuit::build(&self.0, route).await
    }

    /// Adds hops to an open circuit that has carried no stream.
    pub fn extend(&self, id: CircuitId, relays: &[Arc<Relay>]) -> Result<(), Error> {
        self.0.decide(|pool| pool.extend(id, relays))
    }

    pub fn close(&self, id: CircuitId) -> Result<(), Error> {
        let closure = Closure::local(DestroyReason::REQUESTED, "a controller closed it");
        self.0.decide(|pool| pool.close(id, closure))
    }

    /// Sends a stream that waits for a controller down this circuit, or one chosen as usual.
    pub fn attach(&self, stream: StreamId, circuit: Option<CircuitId>) -> Result<(), Error> {
        self.0.decide_afresh(|pool| pool.attach(stream, circuit))
    }

    pub fn close_stream(&self, stream: StreamId) -> Result<(), Error> {
        self.0.streams.close(stream)
    }

    /// From now on, no stream shares a circuit with an earlier one.
    pub fn new_identity(&self) {
        self.0.decide(|pool| pool.new_identity());
    }
}

impl GuardSource for Client {
    fn directory_guards(&self) -> Vec<Arc<Relay>> {
        self.0.decide_afresh(|pool| pool.directory_guards())
    }
}
