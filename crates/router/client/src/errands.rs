//! Carries the news of an errand's circuit to the task that holds it.

use std::sync::Arc;

use pqntor_cell::RelayCommand;
use pqntor_cell::create::DestroyReason;
use pqntor_circuits::{Circuit, Stream};
use pqntor_directory::Relay;
use pqntor_protocol::circuit::{ClientCircuit, Closure};
use pqntor_protocol::stream::{MAX_STREAMS, Purpose};
use tokio::sync::{mpsc, oneshot};

/// Something that the far end of an errand's circuit has sent.
pub enum OnionEvent {
    /// One that was asked or listened for.
    Message(RelayCommand, Vec<u8>),
    /// The service has come to the rendezvous point.
    Joined,
    /// The visitor has opened a stream.
    Stream(Stream<ClientCircuit>, Purpose),
}

pub(crate) struct Built {
    pub(crate) circuit: Arc<Circuit<ClientCircuit>>,
    pub(crate) last: Arc<Relay>,
    pub(crate) hops: usize,
}

/// The driver's end.
pub(crate) struct Outbox {
    built: Option<oneshot::Sender<Built>>,
    pub(crate) events: mpsc::Sender<OnionEvent>,
    closed: oneshot::Sender<Closure>,
}

/// The holder's end.
pub(crate) struct Inbox {
    built: oneshot::Receiver<Built>,
    events: mpsc::Receiver<OnionEvent>,
    closed: oneshot::Receiver<Closure>,
}

/// As many events may wait as a circuit can have streams. Further ones are dropped.
pub(crate) fn channel() -> (Outbox, Inbox) {
    let (built, events, closed) =
        (oneshot::channel(), mpsc::channel(MAX_STREAMS), oneshot::channel());
    (
        Outbox { built: Some(built.0), events: events.0, closed: closed.0 },
        Inbox { built: built.1, events: events.1, closed: closed.1 },
    )
}

impl Outbox {
    pub(crate) fn report_built(&mut self, built: Built) {
        self.built.take().map(|sender| sender.send(built));
    }

    pub(crate) fn report_closed(self, closure: Closure) {
        let _ = self.closed.send(closure);
    }
}

impl Inbox {
    /// Neither this nor [`Self::next`] may be called again after an error.
    pub(crate) async fn built(&mut self) -> Result<Built, Closure> {
        match (&mut self.built).await {
            Ok(built) => Ok(built),
            Err(_) => Err(self.closure().await),
        }
    }

    pub(crate) async fn next(&mut self) -> Result<OnionEvent, Closure> {
        match self.events.recv().await {
            Some(event) => Ok(event),
            None => Err(self.closure().await),
        }
    }

    async fn closure(&mut self) -> Closure {
        let stopped = |_| Closure::local(DestroyReason::FINISHED, "the client has stopped");
        (&mut self.closed).await.unwrap_or_else(stopped)
    }
}
