//! Sends the probes that a link's [`Liveness`] asks for.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use pqntor_cell::create::DestroyReason;
use pqntor_protocol::circuit::{ClientCircuit, ClientEvent, Closure, Request};
use pqntor_protocol::link::{Liveness, Probe};

use crate::circuit::{Circuit, Owner};
use crate::link::Link;

/// Ends once the neighbour has stopped answering.
pub(crate) async fn watch(link: &Arc<Link>) -> io::Error {
    let env = &link.registry.env;
    loop {
        let deadline = link.liveness.lock().next_deadline(env.clock.instant());
        env.clock.sleep_until(deadline).await;
        let has_circuits = !link.is_unused();
        let verdict = link.liveness.lock().handle_timeout(has_circuits, env.clock.instant());
        match verdict {
            Ok(None) => {}
            Ok(Some(Probe::Keepalive)) => link.send_keepalive(Liveness::QUESTION),
            Ok(Some(Probe::CreateFast)) => create_fast(link),
            Err(unresponsive) => {
                env.counters.refuse("timeout");
                return io::Error::new(ErrorKind::TimedOut, unresponsive);
            }
        }
    }
}

fn create_fast(link: &Arc<Link>) {
    // The link gives up first. This only frees a circuit that a live neighbour has ignored.
    let patience = 2 * link.registry.limits.stall_timeout;
    let request = Request::fast(&mut link.registry.env.random.rng());
    if let Ok(circuit) = Circuit::originate(link, patience, CloseAtOnce) {
        circuit.attempt(|machine, now| machine.extend(request, now));
    }
}

/// Owns a circuit whose only purpose was to be answered.
struct CloseAtOnce;

impl Owner<ClientCircuit> for CloseAtOnce {
    fn handle(&self, circuit: &Arc<Circuit<ClientCircuit>>, _: ClientEvent) {
        circuit.close(Closure::local(DestroyReason::FINISHED, "the neighbour has answered"));
    }
}
