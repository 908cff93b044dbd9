//! Takes a circuit from its plan to its last hop, and sees it off when it closes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_cell::Cipher;
use pqntor_cell::create::DestroyReason;
use pqntor_directory::Relay;
use pqntor_handshake::Suite;
use pqntor_protocol::Build;
use pqntor_protocol::circuit::{self as machine, Fault, Request};
use pqntor_protocol::link::Expected;
use pqntor_protocol::path::{Carriage, Hop, Rules};
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::circuits::{Circuits, Entry};
use super::paths::{Plan, rules};
use super::{CircuitInfo, CircuitPurpose, CircuitState, Client, Closure, Error, Event, OpenHop};
use crate::circuit::{Circuit, Owner};
use crate::entropy;
use crate::link::{Links, Target};

/// For each suite, a request made ahead of need for the latest first hop.
#[derive(Default)]
pub(super) struct Prepared(Mutex<HashMap<Suite, (Arc<Relay>, Request)>>);

impl Client {
    /// Adds hops to an open circuit that has carried no stream.
    pub fn extend(&self, id: u64, relays: &[Arc<Relay>]) -> Result<(), Error> {
        let mut circuits = self.0.circuits.lock();
        let entry = circuits.get(id)?;
        let is_fit = entry.info.state == CircuitState::Built && entry.claim.is_none();
        let circuit = entry.circuit.clone().filter(|_| is_fit).ok_or(Error::CircuitUnfit)?;
        let old = entry.info.path.clone();
        let path: Vec<_> = old.iter().map(|hop| &hop.relay).chain(relays).cloned().collect();
        let added = Rules { build: Build::Telescoping, ..rules(&entry.config) }
            .plan(&path)?
            .split_off(old.len());
        if added.is_empty() {
            return Ok(());
        }
        entry.info.path = [&old[..], &added].concat().into();
        entry.since = Instant::now();
        entry.set_state(CircuitState::Extended);
        let client = self.clone();
        self.supervise(entry, async move { client.telescope(&circuit, &added).await });
        Ok(())
    }

    pub(super) fn launch_in(
        &self,
        circuits: &mut Circuits,
        plan: Plan,
        purpose: CircuitPurpose,
    ) -> Result<u64, Error> {
        let entry = circuits.insert(|id| Entry {
            info: CircuitInfo {
                id,
                state: CircuitState::Launched,
                purpose,
                created: Timestamp::now(),
                path: plan.hops.as_slice().into(),
                open: Vec::new(),
                streams: 0,
            },
            circuit: None,
            state: watch::Sender::new(CircuitState::Launched),
            config: plan.config.clone(),
            since: Instant::now(),
            claim: None,
            is_retired: false,
        })?;
        self.emit(|| Event::Circuit(entry.info.clone()));
        self.supervise(entry, self.clone().build(entry.info.id, plan));
        Ok(entry.info.id)
    }

    /// Closes a circuit, whatever its state.
    pub(super) fn end_circuit(&self, id: u64, mut closure: Closure) {
        let Some(mut entry) = self.0.circuits.lock().remove(id) else { return };
        if let Some(circuit) = &entry.circuit {
            circuit.close(closure.clone());
        }
        if entry.info.state == CircuitState::Built {
            entry.set_state(CircuitState::Closed(closure));
        } else {
            if closure.reason != DestroyReason::REQUESTED {
                closure.cause = self.blame(&entry, &closure);
                self.report_problem(closure.cause.clone());
                self.0.context.directory.refresh();
            }
            entry.set_state(CircuitState::Failed(closure));
        }
        if entry.claim.is_none() && entry.info.purpose == CircuitPurpose::General {
            self.0.wants_upkeep.notify_one();
        }
        self.emit(|| Event::Circuit(entry.info));
    }

    /// Marks the hop at which a build failed, and says so in words.
    fn blame(&self, entry: &Entry, closure: &Closure) -> String {
        let lost_link = entry.circuit.is_none()
            || closure.reason == DestroyReason::CHANNEL_CLOSED && !closure.is_remote;
        let index = if lost_link { 0 } else { entry.info.open.len() };
        let Hop { relay, carriage, .. } = &entry.info.path[index];
        if *carriage == Carriage::OnePass && !lost_link {
            return format!("at some hop of a one-pass build: {}", closure.cause);
        }
        self.0.paths.note_failure(relay.rsa_id, index == 0);
        format!("at hop {} ({}): {}", index + 1, relay.nickname, closure.cause)
    }

    /// Runs `sending`, and fails the circuit unless it is built in time.
    fn supervise(
        &self,
        entry: &Entry,
        sending: impl Future<Output = Result<(), Closure>> + Send + 'static,
    ) {
        let (client, id, mut state) = (self.clone(), entry.info.id, entry.state.subscribe());
        let limit = entry.config.circuit_build_timeout;
        let first =
            Some(entry.info.path[0].clone()).filter(|hop| hop.carriage == Carriage::Telescoping);
        self.0.context.spawn(async move {
            let building = async {
                sending.await?;
                Ok(state.wait_for(|state| *state == CircuitState::Built).await.is_ok())
            };
            let late = |_| Err(Closure::local(DestroyReason::TIMEOUT, "no answer in time"));
            match (timeout(limit, building).await.unwrap_or_else(late), first) {
                (Ok(true), Some(hop)) => client.prepare(hop).await,
                (Ok(_), _) => {}
                (Err(closure), _) => client.end_circuit(id, closure),
            }
        });
    }

    async fn build(self, id: u64, plan: Plan) -> Result<(), Closure> {
        let (context, first) = (&self.0.context, &plan.hops[0]);
        let link = Links::get(context, target(&first.relay)).await;
        let link = link.map_err(|error| Closure::local(DestroyReason::CONNECTFAILED, error))?;
        let owner = Building { client: self.clone(), id, is_building: AtomicBool::new(true) };
        let circuit = Circuit::originate(&link, owner)?;
        let kept =
            self.0.circuits.lock().get(id).map(|entry| entry.circuit = Some(circuit.clone()));
        if kept.is_err() {
            circuit.close(Closure::local(DestroyReason::REQUESTED, "it was given up"));
            return Ok(());
        }
        if first.carriage != Carriage::OnePass {
            return self.telescope(&circuit, &plan.hops).await;
        }
        let wrap = || Request::one_pass(&plan.hops, plan.valid_after, &mut entropy::for_keys());
        let request = context.counters.handshake(wrap)?;
        circuit.attempt(|machine| machine.extend(request));
        Ok(())
    }

    /// Makes each request while the one before it travels.
    async fn telescope(&self, circuit: &Arc<Circuit>, hops: &[Hop]) -> Result<(), Closure> {
        for hop in hops {
            let request = self.0.prepared.take(hop).map_or_else(|| self.request(hop), Ok)?;
            circuit.attempt(|machine| machine.extend(request));
            yield_now().await;
        }
        Ok(())
    }

    async fn prepare(&self, hop: Hop) {
        // Whoever waits for the finished circuit goes first.
        yield_now().await;
        if let Ok(request) = self.request(&hop) {
            self.0.prepared.0.lock().insert(hop.suite, (hop.relay, request));
        }
    }

    fn request(&self, hop: &Hop) -> Result<Request, Fault> {
        self.0.context.counters.handshake(|| Request::single(hop, &mut entropy::for_keys()))
    }

    /// Says whether that was the last hop.
    fn add_hop(&self, id: u64, cipher: Cipher) -> bool {
        let mut circuits = self.0.circuits.lock();
        let Ok(entry) = circuits.get(id) else { return true };
        let now = Instant::now();
        entry
            .info
            .open
            .push(OpenHop { cipher, took: now - std::mem::replace(&mut entry.since, now) });
        entry.set_state(CircuitState::Extended);
        self.emit(|| Event::Circuit(entry.info.clone()));
        let Some(time) = entry.info.build_time() else { return false };
        entry.set_state(CircuitState::Built);
        self.emit(|| Event::Circuit(entry.info.clone()));
        let mut builds = self.0.context.counters.builds.lock();
        builds.entry(entry.config.suite.to_string()).or_default().record(time);
        *self.0.problem.lock() = None;
        true
    }
}

impl Entry {
    fn set_state(&mut self, state: CircuitState) {
        self.info.state = state.clone();
        // Those who wait want only the outcome.
        self.state.send_if_modified(|shown| {
            *shown = state;
            *shown != CircuitState::Extended
        });
    }
}

impl Prepared {
    fn take(&self, hop: &Hop) -> Option<Request> {
        let mut prepared = self.0.lock();
        let (relay, _) =
            prepared.get(&hop.suite).filter(|_| hop.carriage == Carriage::Telescoping)?;
        let is_same = (relay.rsa_id, &relay.addresses, &relay.protocols, &relay.onion_keys)
            == (
                hop.relay.rsa_id,
                &hop.relay.addresses,
                &hop.relay.protocols,
                &hop.relay.onion_keys,
            );
        is_same.then(|| prepared.remove(&hop.suite))?.map(|(_, request)| request)
    }
}

/// The client, as the owner of one of its circuits.
struct Building {
    client: Client,
    id: u64,
    is_building: AtomicBool,
}

impl Owner for Building {
    fn handle(&self, _: &Arc<Circuit>, event: machine::Event) {
        if let machine::Event::HopAdded(cipher) = event {
            self.is_building.store(!self.client.add_hop(self.id, cipher), Relaxed);
        }
    }

    fn closed(&self, closure: &Closure) {
        self.client.end_circuit(self.id, closure.clone());
    }

    fn is_building(&self) -> bool {
        self.is_building.load(Relaxed)
    }
}

fn target(relay: &Relay) -> Target {
    let expected = Expected { rsa: relay.rsa_id, ed25519: Some(relay.ed25519_id), pq: relay.pq_id };
    Target { addresses: relay.addresses.clone(), expected, is_pqntor: relay.is_pqntor() }
}
