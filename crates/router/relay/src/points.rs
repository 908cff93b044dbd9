//! Carries out what a relay decides as an introduction point and as a rendezvous point.

use std::sync::Arc;

use parking_lot::Mutex;
use pqntor_cell::create::DestroyReason;
use pqntor_cell::{CELL_LEN, RelayCommand};
use pqntor_circuits::Circuit;
use pqntor_dirsync::Directory;
use pqntor_host::Environment;
use pqntor_onion::relay::{Origin, Policy, Refusal, Registration, Request, Step, Switchboard};
use pqntor_onion::{IntroEstablished, IntroduceAck};
use pqntor_protocol::circuit::{Closure, OnionRequest, RelayCircuit};

/// The most introductions that wait here for one service. More could only come too late, and in
/// the end would cost the service its circuit.
const MAX_BACKLOG: usize = 1000 * CELL_LEN;

type Handle = Arc<Circuit<RelayCircuit>>;

pub(crate) struct Points {
    env: Environment,
    directory: Directory,
    refuses_one_hop_rendezvous: Option<bool>,
    /// No circuit is called while this is locked, since one that closes cancels its registration.
    switchboard: Mutex<Switchboard<Handle>>,
}

impl Points {
    pub(crate) fn new(
        env: Environment,
        directory: Directory,
        refuses_one_hop_rendezvous: Option<bool>,
    ) -> Self {
        Self { env, directory, refuses_one_hop_rendezvous, switchboard: Mutex::default() }
    }

    /// Answers a request. A registration that comes of it must be cancelled when the circuit closes.
    pub(crate) fn serve(
        &self,
        circuit: &Handle,
        request: &OnionRequest,
        origin: Origin,
    ) -> Option<Registration> {
        let OnionRequest { command, data, binding } = request;
        let (policy, now) = (self.policy(), self.env.clock.instant());
        let step = Request::parse(*command, data, binding).and_then(|request| {
            self.switchboard.lock().decide(request, circuit.clone(), origin, &policy, now)
        });
        let outcome = step.and_then(|step| self.take(step, circuit, data));
        outcome.inspect_err(|refusal| self.refuse(circuit, *refusal)).ok().flatten()
    }

    pub(crate) fn cancel(&self, registration: &Registration) {
        self.switchboard.lock().cancel(registration);
    }

    fn policy(&self) -> Policy {
        let netdir = self.directory.netdir().borrow().clone();
        Policy::read(|name| netdir.as_ref()?.param(name), self.refuses_one_hop_rendezvous)
    }

    fn take(
        &self,
        step: Step<Handle>,
        circuit: &Handle,
        data: &[u8],
    ) -> Result<Option<Registration>, Refusal> {
        let (kind, registration) = match step {
            Step::AwaitIntroductions { registration, replaced } => {
                if let Some(old) = replaced {
                    old.close(Closure::local(
                        DestroyReason::FINISHED,
                        "its service has a newer one",
                    ));
                }
                send(circuit, RelayCommand::INTRO_ESTABLISHED, &IntroEstablished.encode());
                ("establish_intro", Some(registration))
            }
            Step::Introduce { service } if service.backlog() >= MAX_BACKLOG => {
                return Err(Refusal::Backlog);
            }
            Step::Introduce { service } => {
                send(&service, RelayCommand::INTRODUCE2, data);
                send(circuit, RelayCommand::INTRODUCE_ACK, &IntroduceAck::SUCCESS.encode());
                ("introduce", None)
            }
            Step::AwaitService { registration } => {
                send(circuit, RelayCommand::RENDEZVOUS_ESTABLISHED, &[]);
                ("establish_rendezvous", Some(registration))
            }
            Step::Join { visitor, handshake } => {
                if let Err(fault) = visitor.join(circuit, handshake) {
                    // One of the two has closed just now, and the other can't be of use.
                    visitor.close(fault.into());
                    return Err(Refusal::UnknownCookie);
                }
                ("rendezvous", None)
            }
        };
        self.env.counters.grant_onion_request(kind);
        Ok(registration)
    }

    fn refuse(&self, circuit: &Handle, refusal: Refusal) {
        self.env.counters.refuse(refusal.name());
        match refusal.acknowledgement() {
            Some(ack) => send(circuit, RelayCommand::INTRODUCE_ACK, &ack.encode()),
            // As in tor. The client must wait for its time-out before it tries another relay.
            None if refusal == Refusal::OneHopRendezvous => {}
            None => circuit.close(Closure::local(DestroyReason::TORPROTOCOL, refusal)),
        }
    }
}

fn send(circuit: &Handle, command: RelayCommand, data: &[u8]) {
    circuit.attempt(|machine, _| machine.send(command, data));
}
