//! The handle through which the node and its controllers use the client.

use std::sync::Arc;

use pqntor_cell::create::DestroyReason;
use pqntor_circuits::Links;
use pqntor_directory::Relay;
use pqntor_dirsync::{Directory, GuardSource};
use pqntor_host::{Environment, Store, store};
use pqntor_onion::Host;
use pqntor_paths::{CircuitId, CircuitInfo, CircuitPurpose, Error, Route, StreamId};
use pqntor_protocol::circuit::Closure;
use tokio::sync::broadcast;

use crate::driver::{Driver, Settings};
use crate::events::{Event, StreamInfo};
use crate::onion::{ClientKeys, ErrandError, OnionCircuit, Sites, VisitOutcome};
use crate::socks::SocksPort;
use crate::streams::Order;

/// A handle on a node's client.
#[derive(Clone)]
pub struct Client {
    driver: Arc<Driver>,
    sites: Arc<Sites>,
}

/// What a client is handed.
pub struct Parts {
    pub env: Environment,
    pub store: Store,
    pub links: Links,
    pub directory: Directory,
    pub socks_ports: Vec<SocksPort>,
    pub onion_keys: ClientKeys,
}

impl Client {
    pub fn start(settings: Settings, parts: Parts) -> Result<Self, store::Error> {
        let driver = Driver::start(settings, parts.env, parts.store, parts.links, parts.directory)?;
        let sites = Arc::new(Sites::new(driver.clone(), parts.onion_keys));
        parts.socks_ports.into_iter().for_each(|port| port.serve(&driver, &sites));
        Ok(Self { driver, sites })
    }

    /// The new settings hold for everything that is asked after this returns.
    pub fn reconfigure(&self, settings: Settings) {
        self.driver.reconfigure(settings);
    }

    /// Every change to a circuit or a stream from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.driver.events.subscribe()
    }

    pub fn circuits(&self) -> Vec<CircuitInfo> {
        self.driver.decide(|pool| pool.circuits().cloned().collect())
    }

    pub fn circuit(&self, id: CircuitId) -> Option<CircuitInfo> {
        self.driver.decide(|pool| pool.circuit(id).cloned())
    }

    pub fn streams(&self) -> Vec<StreamInfo> {
        self.driver.streams.all()
    }

    /// `Ok` if a request would work now, as far as is known, and otherwise the reason why not.
    pub fn health(&self) -> Result<(), String> {
        self.driver.decide_afresh(|pool| pool.health())
    }

    /// Why the latest circuit could not be built, unless one has been since.
    pub fn problem(&self) -> Option<String> {
        self.driver.decide(|pool| pool.problem().map(Into::into))
    }

    /// Whether it has ever finished a circuit.
    pub fn has_built(&self) -> bool {
        self.driver.decide(|pool| pool.has_built())
    }

    /// Starts a circuit, on `path` or on one chosen as usual, and gives its id at once.
    pub fn launch(
        &self,
        path: Option<&[Arc<Relay>]>,
        purpose: CircuitPurpose,
    ) -> Result<CircuitId, Error> {
        self.driver.decide_afresh(|pool| pool.launch(path, purpose))
    }

    /// Builds a circuit for an onion service. Dropping the future gives it up.
    pub async fn onion_circuit(&self, route: &Route) -> Result<OnionCircuit, ErrandError> {
        OnionCircuit::build(&self.driver, route).await
    }

    /// Adds hops to an open circuit that has carried no stream.
    pub fn extend(&self, id: CircuitId, relays: &[Arc<Relay>]) -> Result<(), Error> {
        self.driver.decide(|pool| pool.extend(id, relays))
    }

    pub fn close(&self, id: CircuitId) -> Result<(), Error> {
        let closure = Closure::local(DestroyReason::REQUESTED, "a controller closed it");
        self.driver.decide(|pool| pool.close(id, closure))
    }

    /// Sends a stream that waits for a controller down this circuit, or one chosen as usual.
    pub fn attach(&self, stream: StreamId, circuit: Option<CircuitId>) -> Result<(), Error> {
        match (self.driver.streams.is_to_onion(stream), circuit) {
            (false, _) => return self.driver.decide_afresh(|pool| pool.attach(stream, circuit)),
            (true, Some(_)) => return Err(Error::CircuitUnfit),
            (true, None) => self.driver.streams.order(stream, Order::Visit),
        }
        Ok(())
    }

    pub fn close_stream(&self, stream: StreamId) -> Result<(), Error> {
        self.driver.streams.close(stream)
    }

    /// From now on, no stream shares a circuit with an earlier one.
    pub fn retire_circuits(&self) {
        self.driver.decide(|pool| pool.new_identity());
        self.sites.retire_circuits();
    }

    /// Retires the circuits, and forgets which onion services were visited.
    pub fn new_identity(&self) {
        self.sites.forget();
        self.retire_circuits();
    }

    pub fn onion_keys(&self) -> &ClientKeys {
        &self.sites.keys
    }

    /// How the latest request for this host ended, if that was one of the last few hosts.
    pub fn last_visit(&self, host: &Host) -> Option<VisitOutcome> {
        self.sites.outcome(host)
    }
}

impl GuardSource for Client {
    fn directory_guards(&self) -> Vec<Arc<Relay>> {
        self.driver.decide_afresh(|pool| pool.directory_guards())
    }
}
