//! A circuit that an onion service or its visitor holds for one errand.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_cell::RelayCommand;
use pqntor_circuits::{Circuit, Stream};
use pqntor_directory::Relay;
use pqntor_dirsync::Source;
use pqntor_paths::{CircuitId, OnionLabel};
use pqntor_protocol::circuit::{ClientCircuit, Closure, Host, Visitor};
use pqntor_protocol::stream::{Purpose, StreamError};
use tokio::time::timeout;

use crate::driver::Driver;
use crate::errands::{Built, Inbox, OnionEvent};

/// The most that a directory may send in answer. Descriptors have less than half of it.
const MAX_ANSWER_LEN: usize = 128 * 1024;

/// A built circuit. Dropping it closes the circuit, once its streams have ended.
pub struct OnionCircuit {
    claim: Claim,
    built: Built,
    inbox: tokio::sync::Mutex<Inbox>,
    closure: Mutex<Option<Closure>>,
}

/// Why an errand could not go on. It names relays at most.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ErrandError {
    #[error(transparent)]
    NotStarted(#[from] pqntor_paths::Error),
    #[error("{}", .0.cause)]
    Closed(Closure),
    #[error("no answer in time")]
    TimedOut,
}

/// Keeps a circuit in the pool.
struct Claim {
    driver: Arc<Driver>,
    id: CircuitId,
}

/// Has a stream counted as its circuit's, until this is dropped.
struct Counted(Arc<Driver>, CircuitId);

impl OnionCircuit {
    pub(crate) async fn build(
        driver: &Arc<Driver>,
        route: &pqntor_paths::Route,
    ) -> Result<Self, ErrandError> {
        let (id, mut inbox) = driver.run_errand(route)?;
        let claim = Claim { driver: driver.clone(), id };
        let built = inbox.built().await.map_err(ErrandError::Closed)?;
        Ok(Self { claim, built, inbox: inbox.into(), closure: Mutex::new(None) })
    }

    pub fn id(&self) -> CircuitId {
        self.claim.id
    }

    pub fn last_relay(&self) -> &Arc<Relay> {
        &self.built.last
    }

    /// A secret that only we and the last relay have. `None` once the circuit has closed.
    pub fn binding(&self) -> Option<[u8; 20]> {
        let mut binding = None;
        self.circuit().attempt(|machine, _| {
            binding = machine.endpoint().binding();
            Ok(())
        });
        binding
    }

    /// Whether it is open, and its relays are still listed and allowed.
    pub fn is_fit(&self) -> bool {
        self.claim.driver.decide(|pool| pool.is_fit_for_errand(self.id()))
    }

    /// How long to wait for something that may take the far side one circuit build.
    pub fn patience(&self) -> Duration {
        self.claim.driver.decide(|pool| pool.errand_patience())
    }

    /// Sends a message to the last relay, and gives the data of its `reply`.
    pub async fn ask(
        &self,
        command: RelayCommand,
        data: &[u8],
        reply: RelayCommand,
    ) -> Result<Vec<u8>, ErrandError> {
        let hop = self.built.hops - 1;
        self.circuit().attempt(|machine, _| machine.send_to(hop, command, data, Some(reply)));
        self.wait_for(|event| match event {
            OnionEvent::Message(command, data) if command == reply => Some(data),
            _ => None,
        })
        .await
    }

    /// Lets the last relay send any number of these. Call it before the request that brings them.
    pub fn listen(&self, command: RelayCommand) {
        self.circuit().attempt(|machine, _| {
            machine.listen(command);
            Ok(())
        });
    }

    /// The next thing that the far end has sent. Cancelling loses nothing.
    pub async fn next_event(&self) -> Result<OnionEvent, Closure> {
        let mut inbox = self.inbox.lock().await;
        if let Some(closure) = self.closure.lock().clone() {
            return Err(closure);
        }
        match inbox.next().await {
            Ok(OnionEvent::Stream(stream, purpose)) => {
                Ok(OnionEvent::Stream(stream.holding(self.count_stream()), purpose))
            }
            Ok(event) => Ok(event),
            Err(closure) => Err(self.closure.lock().insert(closure).clone()),
        }
    }

    /// The directory server at the last relay.
    pub fn directory(&self) -> Source {
        let circuit = self.circuit().clone();
        Source::last_hop(&self.claim.driver.env, self.last_relay(), circuit, MAX_ANSWER_LEN)
    }

    /// Joins the visitor who waits at the last relay. Its streams then come as events.
    pub fn serve(&self, host: Host) {
        self.circuit().attempt(|machine, now| machine.meet_visitor(host, now));
    }

    /// Records, for controllers, which service the circuit is joined to or for.
    pub fn label(&self, label: OnionLabel) {
        self.claim.driver.decide(|pool| pool.label(self.id(), label));
    }

    /// Closes it now, and cuts its streams.
    pub fn close(&self, closure: Closure) {
        self.circuit().close(closure);
    }

    /// Gets ready for a service's answer. That must be before the introduction leaves.
    pub(super) fn await_service(&self, visitor: Visitor) {
        self.circuit().attempt(|machine, now| machine.await_service(visitor, now));
    }

    /// Waits until the service has come, however long that takes.
    pub(super) async fn joined(&self) -> Result<(), Closure> {
        while !matches!(self.next_event().await?, OnionEvent::Joined) {}
        Ok(())
    }

    /// Why it has closed, if it has. It must be one that has no more events to come.
    pub(super) async fn closure(&self) -> Option<Closure> {
        match self.circuit().is_open() {
            true => None,
            false => self.next_event().await.err(),
        }
    }

    pub(super) fn open(&self, purpose: &Purpose) -> Result<Stream<ClientCircuit>, StreamError> {
        Ok(Stream::open(self.circuit(), purpose)?.holding(self.count_stream()))
    }

    fn circuit(&self) -> &Arc<Circuit<ClientCircuit>> {
        &self.built.circuit
    }

    async fn wait_for<T>(&self, pick: impl Fn(OnionEvent) -> Option<T>) -> Result<T, ErrandError> {
        let waiting = async {
            loop {
                if let Some(found) = pick(self.next_event().await.map_err(ErrandError::Closed)?) {
                    return Ok(found);
                }
            }
        };
        timeout(self.patience(), waiting).await.unwrap_or(Err(ErrandError::TimedOut))
    }

    fn count_stream(&self) -> Counted {
        self.claim.driver.decide(|pool| pool.count_stream(self.id(), 1));
        Counted(self.claim.driver.clone(), self.id())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.driver.decide(|pool| pool.release(self.id));
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.decide(|pool| pool.count_stream(self.1, -1));
    }
}
