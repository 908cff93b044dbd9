//! Follows one SOCKS stream in the client's tables, and finds it a circuit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pqntor_cell::stream::EndReason;
use pqntor_identity::RsaId;
use pqntor_protocol::path::{Need, NoPath};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::circuits::Isolation;
use super::{CircuitPurpose, CircuitState, Client, Error, Event, StreamInfo, StreamState};
use crate::circuit::Circuit;

/// A stream gives up after this many failed builds, which take 5 s if each fails at once.
const MAX_FAILURES: u32 = 10;
/// How long a stream waits for a first directory.
const DIRECTORY_WAIT: Duration = Duration::from_secs(30);

pub(super) struct StreamEntry {
    pub(super) info: StreamInfo,
    /// Set while the stream waits for a controller's choice of circuit.
    chooser: Option<oneshot::Sender<Option<u64>>>,
    closing: Arc<Notify>,
}

/// What a controller tells a stream.
pub(super) enum Order {
    Attach(Option<u64>),
    Close,
}

/// A stream's place in the client's table.
pub(super) struct Ticket {
    client: Client,
    id: u64,
    isolation: Isolation,
    need: Need,
    choice: Option<oneshot::Receiver<Option<u64>>>,
    /// The exits that have turned it down.
    pub(super) refusing: Vec<RsaId>,
    pub(super) closing: Arc<Notify>,
    pub(super) reason: EndReason,
}

/// A stream's place on a circuit.
pub(super) struct Seat {
    client: Client,
    pub(super) id: u64,
    pub(super) exit: RsaId,
}

impl Client {
    pub(super) fn order(&self, stream: u64, order: Order) -> Result<(), Error> {
        let mut streams = self.0.streams.lock();
        let entry = streams.1.get_mut(&stream).ok_or(Error::UnknownStream)?;
        match order {
            Order::Attach(circuit) => entry
                .chooser
                .take()
                .and_then(|chooser| chooser.send(circuit).ok())
                .ok_or(Error::StreamUnfit),
            Order::Close => {
                entry.closing.notify_one();
                Ok(())
            }
        }
    }
}

impl Ticket {
    pub(super) fn new(client: Client, info: StreamInfo, isolation: Isolation, need: Need) -> Self {
        let closing = Arc::new(Notify::new());
        let id = {
            let (last_id, streams) = &mut *client.0.streams.lock();
            *last_id += 1;
            let info = StreamInfo { id: *last_id, ..info };
            streams.insert(*last_id, StreamEntry { info, chooser: None, closing: closing.clone() });
            *last_id
        };
        let (refusing, reason) = (Vec::new(), EndReason::DONE);
        let mut ticket =
            Self { client, id, isolation, need, choice: None, refusing, closing, reason };
        ticket.show(StreamState::New, None);
        ticket
    }

    /// Records a change of state, and tells the controllers.
    pub(super) fn show(&mut self, state: StreamState, circuit: Option<u64>) {
        let mut streams = self.client.0.streams.lock();
        let Some(entry) = streams.1.get_mut(&self.id) else { return };
        (entry.info.state, entry.info.circuit) = (state, circuit.or(entry.info.circuit));
        let is_waiting = matches!(state, StreamState::New | StreamState::Detached(_));
        if is_waiting && self.client.0.context.config().leave_streams_unattached {
            let (chooser, choice) = oneshot::channel();
            (entry.chooser, self.choice) = (Some(chooser), Some(choice));
        }
        self.client.emit(|| Event::Stream(entry.info.clone()));
        entry.info.circuit = entry.info.circuit.filter(|_| !is_waiting);
    }

    /// An open circuit for this stream.
    pub(super) async fn circuit(&mut self) -> Result<(Seat, Arc<Circuit>), EndReason> {
        if let Some(choice) = self.choice.take()
            && let Ok(Some(id)) = choice.await
        {
            let seat = self.seat(&mut self.client.0.circuits.lock(), id);
            return seat
                .map_err(|_| EndReason::DESTROY)?
                .when_built()
                .await
                .ok_or(EndReason::DESTROY);
        }
        let directory = &self.client.0.context.directory;
        let mut netdir = directory.netdir();
        netdir.mark_unchanged();
        for failures in 0..MAX_FAILURES {
            match self.find_or_launch() {
                Ok(seat) => match seat.when_built().await {
                    Some(built) => return Ok(built),
                    None => sleep(Duration::from_millis(5 << failures)).await,
                },
                Err(Error::NoPath(NoPath::Policy)) => return Err(EndReason::EXITPOLICY),
                Err(Error::NoPath(_)) if !self.refusing.is_empty() => return Err(self.reason),
                Err(error) => {
                    directory.refresh();
                    let patience = if matches!(error, Error::NoDirectory(_)) {
                        DIRECTORY_WAIT
                    } else {
                        Duration::from_secs(1)
                    };
                    if timeout(patience, netdir.changed()).await.is_err() {
                        self.client.report_problem(error.to_string());
                        break;
                    }
                }
            }
        }
        Err(EndReason::MISC)
    }

    fn find_or_launch(&self) -> Result<Seat, Error> {
        let Self { client, isolation, need, refusing, .. } = self;
        let context = &client.0.context;
        let mut circuits = client.0.circuits.lock();
        let id = match circuits.find(&context.config(), isolation, *need, refusing) {
            Some(id) => id,
            None => {
                let plan = client.0.paths.choose(context, *need, refusing)?;
                client.launch_in(&mut circuits, plan, CircuitPurpose::General)?
            }
        };
        self.seat(&mut circuits, id)
    }

    fn seat(&self, circuits: &mut super::Circuits, id: u64) -> Result<Seat, Error> {
        let entry = circuits.get(id)?;
        let (claimant, _) = entry.claim.get_or_insert_with(|| {
            self.client.0.wants_upkeep.notify_one();
            (self.isolation.clone(), Instant::now())
        });
        // A controller may mix users on a circuit, but the client then adds none.
        entry.is_retired |= *claimant != self.isolation;
        entry.info.streams += 1;
        Ok(Seat { client: self.client.clone(), id, exit: entry.exit().rsa_id })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.show(StreamState::Closed(self.reason), None);
        self.client.0.streams.lock().1.remove(&self.id);
    }
}

impl Seat {
    /// Keeps further streams off the circuit.
    pub(super) fn retire(&self) {
        if let Ok(entry) = self.client.0.circuits.lock().get(self.id) {
            entry.is_retired = true;
        }
    }

    async fn when_built(self) -> Option<(Self, Arc<Circuit>)> {
        let mut state = self.client.0.circuits.lock().get(self.id).ok()?.state.subscribe();
        state.wait_for(|state| *state == CircuitState::Built).await.ok()?;
        let circuit = self.client.0.circuits.lock().get(self.id).ok()?.circuit.clone()?;
        Some((self, circuit))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Ok(entry) = self.client.0.circuits.lock().get(self.id) {
            entry.info.streams -= 1;
            if entry.info.state == CircuitState::Built {
                entry.since = Instant::now();
            }
        }
    }
}
