//! Takes a circuit from its plan to its last hop: gets the link, and makes each hop's request.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_cell::Cipher;
use pqntor_cell::create::DestroyReason;
use pqntor_circuits::{Circuit, Links, Owner, Stream};
use pqntor_directory::Relay;
use pqntor_handshake::Suite;
use pqntor_host::Environment;
use pqntor_paths::{CircuitId, Plan};
use pqntor_protocol::circuit::{ClientCircuit, ClientEvent, Closure, Request};
use pqntor_protocol::{Carriage, Fault, Hop};
use tokio::task::yield_now;

use crate::errands::OnionEvent;

pub(crate) struct Builder {
    env: Environment,
    links: Links,
    /// For each suite, a request made ahead of need for the latest first hop.
    prepared: Mutex<HashMap<Suite, Prepared>>,
}

/// Hears how a circuit fares, from its link to its close.
pub(crate) trait Progress: Send + Sync {
    /// Says whether the circuit is still wanted.
    fn linked(self: Arc<Self>, id: CircuitId, circuit: &Arc<Circuit<ClientCircuit>>) -> bool;

    /// Says whether that was the last hop.
    fn hop_added(self: Arc<Self>, id: CircuitId, cipher: Cipher) -> bool;

    /// No request can be made for this hop, and the circuit must be closed.
    fn hop_unfit(self: Arc<Self>, id: CircuitId, hop: &Hop, closure: Closure);

    fn heard(&self, id: CircuitId, event: OnionEvent);

    fn closed(self: Arc<Self>, id: CircuitId, closure: Closure);
}

struct Prepared {
    relay: Arc<Relay>,
    request: Request,
}

/// The owner of one of the client's circuits.
struct Reporter {
    id: CircuitId,
    progress: Arc<dyn Progress>,
    is_building: AtomicBool,
}

impl Builder {
    pub(crate) fn new(env: Environment, links: Links) -> Self {
        Self { env, links, prepared: Mutex::default() }
    }

    /// Builds a circuit in a task of its own. Each hop has `patience` to answer.
    pub(crate) fn start(
        self: &Arc<Self>,
        id: CircuitId,
        plan: Plan,
        patience: Duration,
        progress: Arc<dyn Progress>,
    ) {
        let builder = self.clone();
        self.env.tasks.spawn(async move {
            match builder.originate(id, &plan.hops[0], patience, &progress).await {
                Ok(circuit) => {
                    let nested = plan.hops.iter().filter(|hop| hop.carriage == Carriage::OnePass);
                    let (nested, rest) = plan.hops.split_at(nested.count());
                    if !nested.is_empty() {
                        let request = builder.env.counters.handshake(|| {
                            let rng = &mut builder.env.random.for_keys();
                            Request::one_pass(nested, plan.valid_after, rng)
                        });
                        circuit.attempt(|machine, now| machine.extend(request?, now));
                    }
                    builder.telescope(id, &circuit, rest, progress).await;
                }
                Err(closure) => progress.closed(id, closure),
            }
        });
    }

    pub(crate) fn extend(
        self: &Arc<Self>,
        id: CircuitId,
        circuit: Arc<Circuit<ClientCircuit>>,
        hops: Vec<Hop>,
        progress: Arc<dyn Progress>,
    ) {
        let builder = self.clone();
        self.env.tasks.spawn(async move { builder.telescope(id, &circuit, &hops, progress).await });
    }

    /// Makes a request for this first hop, which the next circuit will likely have too.
    pub(crate) fn prepare(self: &Arc<Self>, hop: &Hop) {
        if hop.carriage != Carriage::Telescoping {
            return;
        }
        let (builder, hop) = (self.clone(), hop.clone());
        self.env.tasks.spawn(async move {
            // Whoever waits for the finished circuit goes first.
            yield_now().await;
            if let Ok(request) = builder.request(&hop) {
                builder.prepared.lock().insert(hop.suite, Prepared { relay: hop.relay, request });
            }
        });
    }

    async fn originate(
        &self,
        id: CircuitId,
        first: &Hop,
        patience: Duration,
        progress: &Arc<dyn Progress>,
    ) -> Result<Arc<Circuit<ClientCircuit>>, Closure> {
        let link = self.links.get((&*first.relay).into()).await;
        let link = link.map_err(|error| Closure::local(DestroyReason::CONNECTFAILED, error))?;
        let owner = Reporter { id, progress: progress.clone(), is_building: AtomicBool::new(true) };
        let circuit = Circuit::originate(&link, patience, owner)?;
        if !progress.clone().linked(id, &circuit) {
            let closure = Closure::local(DestroyReason::REQUESTED, "it was given up");
            circuit.close(closure.clone());
            return Err(closure);
        }
        Ok(circuit)
    }

    /// Makes each request while the one before it travels.
    async fn telescope(
        &self,
        id: CircuitId,
        circuit: &Arc<Circuit<ClientCircuit>>,
        hops: &[Hop],
        progress: Arc<dyn Progress>,
    ) {
        for hop in hops {
            match self.take_prepared(hop).map_or_else(|| self.request(hop), Ok) {
                Ok(request) => circuit.attempt(|machine, now| machine.extend(request, now)),
                Err(fault) => return progress.hop_unfit(id, hop, fault.into()),
            }
            yield_now().await;
        }
    }

    fn request(&self, hop: &Hop) -> Result<Request, Fault> {
        let parameters = self.links.parameters();
        self.env
            .counters
            .handshake(|| Request::single(hop, &parameters, &mut self.env.random.for_keys()))
    }

    /// The prepared request, if all that went into it is still the same.
    fn take_prepared(&self, hop: &Hop) -> Option<Request> {
        let mut prepared = self.prepared.lock();
        let (then, now) = (&prepared.get(&hop.suite)?.relay, &hop.relay);
        let is_same = hop.carriage == Carriage::Telescoping
            && then.rsa_id == now.rsa_id
            && then.addresses == now.addresses
            && then.protocols == now.protocols
            && then.onion_keys == now.onion_keys;
        is_same.then(|| prepared.remove(&hop.suite))?.map(|prepared| prepared.request)
    }
}

impl Owner<ClientCircuit> for Reporter {
    fn handle(&self, circuit: &Arc<Circuit<ClientCircuit>>, event: ClientEvent) {
        let event = match event {
            ClientEvent::HopAdded(cipher) => {
                let is_built = self.progress.clone().hop_added(self.id, cipher);
                return self.is_building.store(!is_built, Relaxed);
            }
            ClientEvent::Joined => OnionEvent::Joined,
            ClientEvent::Reply { command, data, .. } => OnionEvent::Message(command, data),
            ClientEvent::Stream(key, purpose) => {
                OnionEvent::Stream(Stream::new(circuit.clone(), key), purpose)
            }
        };
        self.progress.heard(self.id, event);
    }

    fn closed(&self, closure: &Closure) {
        self.progress.clone().closed(self.id, closure.clone());
    }

    fn is_building(&self) -> bool {
        self.is_building.load(Relaxed)
    }
}
