//! Carries the directory's requests over one-hop circuits.

use std::io;
use std::sync::Arc;

use pqntor_cell::create::DestroyReason;
use pqntor_protocol::circuit::{Event, Purpose, Request};
use pqntor_protocol::link::Expected;
use tokio::sync::watch;

use crate::circuit::{Circuit, Closure, Owner};
use crate::context::Context;
use crate::directory::{Peer, Transport};
use crate::link::{self, Links, Target};
use crate::stream::Stream;

pub(crate) struct OneHop(pub(crate) Arc<Context>);

impl Transport for OneHop {
    type Stream = Stream;

    async fn open(&self, peer: &Peer) -> io::Result<Stream> {
        let link = Links::get(&self.0, target(peer)).await.map_err(io::Error::other)?;
        let (sender, mut outcome) = watch::channel(Ok(()));
        let failed = |closure: Closure| io::Error::other(closure.cause);
        let circuit = Lease(Circuit::originate(&link, Waiter(sender)).map_err(failed)?);
        circuit.0.attempt(|machine| machine.extend(Request::fast(&mut rand::rng())));
        outcome.changed().await.map_err(io::Error::other)?;
        outcome.borrow().clone().map_err(failed)?;
        Ok(Stream::open(&circuit.0, &Purpose::Directory)
            .map_err(io::Error::other)?
            .holding(circuit))
    }

    async fn probe(&self, peer: &Peer) -> io::Result<()> {
        let (mut link, _) = link::dial(&self.0, &target(peer)).await.map_err(io::Error::other)?;
        tokio::io::AsyncWriteExt::shutdown(&mut link.stream).await
    }
}

/// Tells the opener when its circuit is there, or has closed.
struct Waiter(watch::Sender<Result<(), Closure>>);

impl Owner for Waiter {
    fn handle(&self, _: &Arc<Circuit>, _: Event) {
        self.0.send_modify(|_| ());
    }

    fn closed(&self, closure: &Closure) {
        self.0.send_modify(|outcome| *outcome = Err(closure.clone()));
    }
}

/// Closes a circuit when dropped.
struct Lease(Arc<Circuit>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.close(Closure::local(DestroyReason::FINISHED, "its directory request is over"));
    }
}

fn target(peer: &Peer) -> Target {
    let expected = Expected { rsa: peer.rsa_id, ed25519: peer.ed25519_id, pq: peer.pq_id };
    Target { addresses: peer.addresses.clone(), expected, is_pqntor: peer.pq_id.is_some() }
}
