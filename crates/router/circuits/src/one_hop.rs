//! Circuits of one hop, for asking a neighbour itself. They hide nothing from it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::create::DestroyReason;
use pqntor_protocol::circuit::{ClientCircuit, ClientEvent, Closure, Request};
use pqntor_protocol::stream::Purpose;
use pqntor_transport::Target;
use tokio::sync::watch;

use crate::circuit::{Circuit, Owner};
use crate::links::Links;
use crate::stream::Stream;

/// Callers give up sooner than this.
const PATIENCE: Duration = Duration::from_secs(120);

/// An open circuit of one hop, which closes when this is dropped.
pub struct OneHop(Arc<Circuit<ClientCircuit>>);

impl OneHop {
    /// Returns once the relay has answered, which costs it no public-key work.
    pub async fn open(links: &Links, target: Target) -> io::Result<Self> {
        let link = links.get(target).await.map_err(io::Error::other)?;
        let (sender, mut outcome) = watch::channel(Ok(()));
        let failed = |closure: Closure| io::Error::other(closure.cause);
        let opened = Self(Circuit::originate(&link, PATIENCE, Waiter(sender)).map_err(failed)?);
        let request = Request::fast(&mut opened.0.env().random.rng());
        opened.0.attempt(|machine, now| machine.extend(request, now));
        outcome.changed().await.map_err(io::Error::other)?;
        outcome.borrow().clone().map_err(failed)?;
        Ok(opened)
    }

    /// A stream to the relay's directory server. Data may follow at once.
    pub fn into_directory_stream(self) -> io::Result<Stream<ClientCircuit>> {
        Ok(Stream::open(&self.0, &Purpose::Directory).map_err(io::Error::other)?.holding(self))
    }
}

impl Drop for OneHop {
    fn drop(&mut self) {
        self.0.close(Closure::local(DestroyReason::FINISHED, "its one request is over"));
    }
}

/// Tells the opener when its circuit is there, or has closed.
struct Waiter(watch::Sender<Result<(), Closure>>);

impl Owner<ClientCircuit> for Waiter {
    fn handle(&self, _: &Arc<Circuit<ClientCircuit>>, _: ClientEvent) {
        self.0.send_modify(|_| ());
    }

    fn closed(&self, closure: &Closure) {
        self.0.send_modify(|outcome| *outcome = Err(closure.clone()));
    }
}
