//! The relay: admits circuits, extends them, and hands their streams to the exit or the directory.

mod exit;
mod previous;
mod replays;
mod workers;

use std::sync::Arc;

use pqntor_cell::Cell;
use pqntor_cell::create::{DestroyReason, NextHop};
use pqntor_cell::stream::EndReason;
use pqntor_directory::ExitPolicy;
use pqntor_identity::{Ed25519Id, RsaId};
use pqntor_protocol::circuit::{Circuit as Machine, Event, Purpose};
use pqntor_protocol::link::Expected;
use tokio::sync::{Semaphore, watch};

use self::exit::Exit;
use self::replays::Replays;
use self::workers::{Job, Workers};
use crate::circuit::{Circuit, Closure, Owner};
use crate::config::Config;
use crate::context::Context;
use crate::keys::RelayKeys;
use crate::link::{Link, Links, Target};
use crate::stream::Stream;
use crate::tls::Cause;
use crate::{StartError, store};

/// The most circuits at one relay.
const MAX_CIRCUITS: u64 = 20_000;
/// The most exit and directory streams at one relay.
const MAX_STREAMS: usize = 8192;

pub(crate) struct Relay {
    keys: watch::Receiver<Arc<RelayKeys>>,
    workers: Workers,
    replays: Replays,
    exit: Exit,
    streams: Arc<Semaphore>,
    /// The addresses that a circuit may be extended to.
    extend_policy: ExitPolicy,
}

impl Relay {
    pub(crate) fn new(
        config: &Config,
        keys: watch::Receiver<Arc<RelayKeys>>,
        store: store::Store,
    ) -> Result<Self, StartError> {
        let rules = match config.extend_allow_private_addresses {
            true => "accept *:*",
            false => "reject private:*, accept *:*",
        };
        Ok(Self {
            keys,
            workers: Workers::start(config).map_err(StartError::System)?,
            replays: Replays::open(store)?,
            exit: Exit::new(config),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            extend_policy: rules.parse().expect("the rules are well formed"),
        })
    }

    pub(crate) fn keys(&self) -> Arc<RelayKeys> {
        self.keys.borrow().clone()
    }

    /// Where an EXTEND leads, unless that is this relay or the one that it came from.
    fn target(&self, context: &Context, previous: &Link, next: NextHop) -> Option<Target> {
        let (rsa, ed25519) = (RsaId(next.rsa_id), next.ed25519_id.map(Ed25519Id));
        let own = self.keys().ids();
        let mut barred = previous
            .peer
            .iter()
            .map(|peer| (peer.rsa, peer.ed25519))
            .chain([(own.rsa, own.ed25519)]);
        if barred.any(|ids| ids.0 == rsa || Some(ids.1) == ed25519) {
            return None;
        }
        let netdir = context.directory.netdir().borrow().clone();
        let listed = netdir.as_ref().and_then(|netdir| netdir.by_rsa_id(&rsa));
        let ed25519 = ed25519.or(listed.map(|relay| relay.ed25519_id));
        Some(Target {
            addresses: next
                .addresses
                .into_iter()
                .filter(|a| self.extend_policy.allows(*a))
                .collect(),
            expected: Expected { rsa, ed25519, pq: listed.and_then(|relay| relay.pq_id) },
            is_pqntor: listed.is_some_and(|relay| relay.is_pqntor()),
        })
    }
}

/// Makes the cheap checks of a CREATE, and the circuit that will wait for its answer.
pub(crate) fn admit(link: &Arc<Link>, cell: Cell) -> Result<Job, DestroyReason> {
    let context = &link.context;
    let relay = context.relay.as_ref().ok_or(DestroyReason::TORPROTOCOL)?;
    let refuse = |limit| {
        context.counters.refuse(limit);
        DestroyReason::RESOURCELIMIT
    };
    if context.counters.circuits.get() >= MAX_CIRCUITS {
        return Err(refuse("circuits"));
    }
    if cell.body.len() > workers::MAX_REQUEST_LEN {
        return Err(refuse("handshake"));
    }
    let place = relay.workers.reserve(link).ok_or_else(|| refuse("handshake_queue"))?;
    link.note_listing();
    let machine = Machine::relay(cell.circuit, &mut rand::rng());
    Ok(Job::new(Circuit::new(link, cell.circuit, machine, Serving), cell, place))
}

/// The owner of every circuit that a relay has admitted.
struct Serving;

impl Owner for Serving {
    fn handle(&self, circuit: &Arc<Circuit>, event: Event) {
        match event {
            Event::Extend(next) => extend(circuit, next),
            Event::Stream(key, purpose) => {
                serve(circuit, Stream::new(circuit.clone(), key), purpose)
            }
            Event::HopAdded(_) => {}
        }
    }
}

fn extend(circuit: &Arc<Circuit>, next: NextHop) {
    let context = &circuit.context;
    let (Some(relay), Some(previous)) = (&context.relay, circuit.near()) else { return };
    let Some(target) = relay.target(context, &previous, next) else {
        return circuit
            .close(Closure::local(DestroyReason::TORPROTOCOL, "an EXTEND that turns back"));
    };
    if let Some(link) = context.links.find(&target) {
        return circuit.attach(&link);
    }
    // The circuit stays counted until the attempt ends, which bounds these tasks.
    let circuit = circuit.clone();
    context.spawn(async move {
        match Links::get(&circuit.context, target).await {
            Ok(link) => circuit.attach(&link),
            Err(error) if error.cause() == Cause::WrongKey => {
                circuit.close(Closure::local(DestroyReason::OR_IDENTITY, error));
            }
            Err(error) => circuit.close(Closure::local(DestroyReason::CONNECTFAILED, error)),
        }
    });
}

fn serve(circuit: &Arc<Circuit>, stream: Stream, purpose: Purpose) {
    let context = circuit.context.clone();
    let Some(Ok(permit)) =
        context.relay.as_ref().map(|relay| relay.streams.clone().try_acquire_owned())
    else {
        context.counters.refuse("streams");
        return stream.end(EndReason::RESOURCELIMIT);
    };
    let Some(link) = circuit.near() else { return };
    circuit.context.spawn(async move {
        let Some(relay) = &context.relay else { return };
        if purpose != Purpose::Directory
            && let Err(reason) = previous::check(&link).await
        {
            context.counters.refuse("one_hop");
            return stream.end(reason);
        }
        drop(link);
        match purpose {
            Purpose::Connect(begin) => relay.exit.connect(&context, stream, begin).await,
            Purpose::Resolve(name) => relay.exit.resolve(stream, &name).await,
            Purpose::Directory => {
                stream.connected(None);
                Box::pin(context.directory.serve(stream.ending_with(EndReason::DONE))).await;
            }
        }
        drop(permit);
    });
}
