//! Joins a circuit's state machine to its links.
//!
//! A circuit has no task. Whoever has something for it takes its lock, and leaves the resulting
//! cells in the links' outboxes. The locks of a link are taken after a circuit's, never before.

mod registry;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use pqntor_cell::create::DestroyReason;
use pqntor_cell::{CELL_LEN, Cell};
use pqntor_protocol::circuit::{Circuit as Machine, Event, Fault, MAX_WINDOW, Side};

pub(crate) use self::registry::{Registry, watch_over};
use crate::context::Context;
use crate::link::Link;

/// The most bytes that one circuit may queue on a link: a full window, and its control messages.
const MAX_QUEUED: usize = (MAX_WINDOW as usize + 4096) * CELL_LEN;

pub(crate) struct Circuit {
    pub(crate) context: Arc<Context>,
    owner: Box<dyn Owner>,
    state: Mutex<State>,
}

/// Whoever a circuit works for. It is called with no lock held.
pub(crate) trait Owner: Send + Sync {
    fn handle(&self, circuit: &Arc<Circuit>, event: Event);

    fn closed(&self, _: &Closure) {}

    /// Whether cells that arrive now are part of a handshake.
    fn is_building(&self) -> bool {
        false
    }
}

/// Why a circuit closed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closure {
    pub reason: DestroyReason,
    /// A relay gave the reason, in a DESTROY.
    pub is_remote: bool,
    /// In words, for the user.
    pub cause: String,
}

struct State {
    machine: Machine,
    /// By [`Side`]. Both are gone once the circuit has closed.
    links: [Option<(Arc<Link>, u32)>; 2],
    /// Its streams' share of the node's queued bytes.
    charged: usize,
    /// It was waiting for a peer at the last sweep.
    is_overdue: bool,
}

impl Circuit {
    pub(crate) fn new(
        link: &Arc<Link>,
        id: u32,
        machine: Machine,
        owner: impl Owner + 'static,
    ) -> Arc<Self> {
        let links = [Some((link.clone(), id)), None];
        let state = Mutex::new(State { machine, links, charged: 0, is_overdue: false });
        let circuit =
            Arc::new(Self { context: link.context.clone(), owner: Box::new(owner), state });
        link.context.circuits.insert(&circuit);
        circuit
    }

    /// A client's circuit on `link`, unless that is closed or full.
    pub(crate) fn originate(
        link: &Arc<Link>,
        owner: impl Owner + 'static,
    ) -> Result<Arc<Self>, Closure> {
        let make = |id| Self::new(link, id, Machine::client(id, &mut rand::rng()), owner);
        let closed = || Closure::local(DestroyReason::CHANNEL_CLOSED, "the link is closed or full");
        link.allocate(Side::Near, make).ok_or_else(closed)
    }

    /// The link towards the client, or for a client the only one. `None` once closed.
    pub(crate) fn near(&self) -> Option<Arc<Link>> {
        self.state.lock().links[Side::Near as usize].as_ref().map(|(link, _)| link.clone())
    }

    /// Gives a relay's circuit its link to the next hop.
    pub(crate) fn attach(self: &Arc<Self>, link: &Arc<Link>) {
        let mut state = self.state.lock();
        let State { machine, links: [Some(_), far], .. } = &mut *state else { return };
        let attached = link.allocate(Side::Far, |id| {
            *far = Some((link.clone(), id));
            machine.attach(id);
            self.clone()
        });
        drop(state);
        match attached {
            Some(_) => self.with(|_| ()),
            None => self.close(Closure::local(
                DestroyReason::CONNECTFAILED,
                "the next link is closed or full",
            )),
        }
    }

    /// Takes whole cells from one of its links.
    pub(crate) fn receive(self: &Arc<Self>, from: Side, mut cells: &[u8], now: Instant) {
        let mut receive = |machine: &mut Machine| {
            while let Some((cell, len)) = Cell::parse(cells) {
                machine.receive(from, cell, now)?;
                cells = &cells[len..];
            }
            Ok(())
        };
        self.run(Some(from), |machine| match self.owner.is_building() {
            true => self.context.counters.handshake(|| receive(machine)),
            false => receive(machine),
        });
    }

    /// Takes a step that may fail, and closes the circuit if it does.
    pub(crate) fn attempt(self: &Arc<Self>, step: impl FnOnce(&mut Machine) -> Result<(), Fault>) {
        self.run(None, step);
    }

    /// Calls on the machine, and carries out what follows.
    pub(crate) fn with<T>(self: &Arc<Self>, call: impl FnOnce(&mut Machine) -> T) -> T {
        let mut state = self.state.lock();
        let result = call(&mut state.machine);
        let is_swamped = state.flush(&self.context) > MAX_QUEUED;
        let events: Vec<_> = std::iter::from_fn(|| state.machine.next_event()).collect();
        drop(state);
        events.into_iter().for_each(|event| self.owner.handle(self, event));
        if is_swamped {
            self.evict("circuit_queue");
        }
        result
    }

    pub(crate) fn close(self: &Arc<Self>, closure: Closure) {
        self.close_from(None, closure);
    }

    fn run(
        self: &Arc<Self>,
        from: Option<Side>,
        step: impl FnOnce(&mut Machine) -> Result<(), Fault>,
    ) {
        // After a fault no other thread may use the machine, not even before the links are told.
        let outcome = self.with(|machine| step(machine).inspect_err(|_| machine.close()));
        if let Err(fault) = outcome {
            self.close_from(from.filter(|_| matches!(fault, Fault::Destroyed(_))), fault.into());
        }
    }

    /// `destroyer` is the side that has sent a DESTROY, and so needs none.
    fn close_from(self: &Arc<Self>, destroyer: Option<Side>, closure: Closure) {
        let mut state = self.state.lock();
        state.machine.close();
        state.flush(&self.context);
        let [near @ Some(_), far] = std::mem::take(&mut state.links) else { return };
        drop(state);
        tracing::debug!("a circuit closed: {}", closure.cause);
        // Reasons go only towards the client: going outwards, they could carry a signal.
        let backwards = if closure.is_remote { DestroyReason::DESTROYED } else { closure.reason };
        let near_reason =
            if self.context.relay.is_some() { backwards } else { DestroyReason::NONE };
        for (side, end, reason) in
            [(Side::Near, near, near_reason), (Side::Far, far, DestroyReason::NONE)]
        {
            if let Some((link, id)) = end {
                link.remove(id, (destroyer != Some(side)).then_some(reason));
            }
        }
        self.owner.closed(&closure);
    }

    /// Closes the circuit to free all that it holds.
    fn evict(self: &Arc<Self>, limit: &'static str) {
        self.context.counters.refuse(limit);
        self.state.lock().machine.discard();
        self.close(Closure::local(DestroyReason::RESOURCELIMIT, "it held too much unsent data"));
    }

    fn held(&self) -> usize {
        let state = self.state.lock();
        state.charged
            + state.links.iter().flatten().map(|(link, id)| link.queued(*id)).sum::<usize>()
    }
}

impl Drop for Circuit {
    fn drop(&mut self) {
        self.context.counters.queued_bytes.sub(self.state.get_mut().charged);
        self.context.circuits.remove(self);
    }
}

impl State {
    /// Moves the machine's cells to the links, and gives the longer of the queues that they joined.
    fn flush(&mut self, context: &Context) -> usize {
        let mut longest = 0;
        for side in [Side::Near, Side::Far] {
            let cells = self.machine.take_output(side);
            if let Some((link, id)) =
                self.links[side as usize].as_ref().filter(|_| !cells.is_empty())
            {
                longest = longest.max(link.send(*id, cells));
            }
        }
        let buffered = self.machine.buffered();
        if buffered != self.charged {
            context.counters.queued_bytes.add(buffered);
            context.counters.queued_bytes.sub(std::mem::replace(&mut self.charged, buffered));
        }
        context.circuits.check_memory(&context.counters);
        longest
    }
}

impl Closure {
    pub(crate) fn local(reason: DestroyReason, cause: impl Display) -> Self {
        Self { reason, is_remote: false, cause: cause.to_string() }
    }
}

impl From<Fault> for Closure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Destroyed(reason) => Self { reason, is_remote: true, cause: fault.to_string() },
            _ => Self::local(DestroyReason::TORPROTOCOL, fault),
        }
    }
}
