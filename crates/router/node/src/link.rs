//! An open link: which circuit each id belongs to, and the cells that wait to leave.

mod driver;
mod outbox;
mod pacing;
mod pool;
mod socket;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use pqntor_cell::create::DestroyReason;
use pqntor_cell::{Cell, Command};
use pqntor_protocol::circuit::Side;
use pqntor_protocol::link::Peer;
use rand::RngExt;
use tokio::sync::Semaphore;

use self::outbox::Outbox;
pub(crate) use self::pool::{Links, Target, dial, listen};
pub(crate) use self::socket::check_congestion_control;
use crate::circuit::{Circuit, Closure};
use crate::context::Context;
use crate::counters::Count;
use crate::relay;

/// The most circuits on one link.
const MAX_CIRCUITS: usize = 16_384;
/// The most CREATE cells of one link that wait for a handshake thread.
const MAX_HANDSHAKES: usize = 1024;
/// Set in the ids that a link's initiator picks, and clear in its responder's.
const INITIATOR_BIT: u32 = 1 << 31;

pub(crate) struct Link {
    pub(crate) context: Arc<Context>,
    /// `None` for a client.
    pub(crate) peer: Option<Peer>,
    pub(crate) handshakes: Arc<Semaphore>,
    was_listed: AtomicBool,
    address: SocketAddr,
    local: Option<SocketAddr>,
    is_outbound: bool,
    /// `None` once the link has closed.
    routes: Mutex<Option<HashMap<u32, Route>>>,
    outbox: Mutex<Outbox>,
    /// The circuits that it has had.
    removed: Count,
}

type Route = (Arc<Circuit>, Side);

impl Link {
    fn new(
        context: Arc<Context>,
        peer: Option<Peer>,
        address: SocketAddr,
        local: Option<SocketAddr>,
        is_outbound: bool,
    ) -> Self {
        Self {
            peer,
            handshakes: Arc::new(Semaphore::new(MAX_HANDSHAKES)),
            was_listed: AtomicBool::new(false),
            address,
            local,
            is_outbound,
            routes: Mutex::new(Some(HashMap::new())),
            outbox: Mutex::new(Outbox::new(context.counters.clone())),
            removed: Count::default(),
            context,
        }
    }

    /// Whether the directory lists the peer, or did at an earlier call. So a relay that the
    /// authority loses sight of keeps the links that it has.
    pub(crate) fn note_listing(&self) -> bool {
        let Some(peer) = &self.peer else { return false };
        let is_listed = self.was_listed.load(Relaxed)
            || (self.context.directory.netdir().borrow().as_ref())
                .is_some_and(|netdir| netdir.by_ed25519_id(&peer.ed25519).is_some());
        self.was_listed.fetch_or(is_listed, Relaxed) || is_listed
    }

    /// Gives a circuit a fresh id on this link, unless it is closed or full.
    pub(crate) fn allocate(
        &self,
        side: Side,
        make: impl FnOnce(u32) -> Arc<Circuit>,
    ) -> Option<Arc<Circuit>> {
        let mut routes = self.routes.lock();
        let routes = routes.as_mut().filter(|routes| routes.len() < MAX_CIRCUITS)?;
        let own_bit = if self.is_outbound { INITIATOR_BIT } else { 0 };
        let mut ids =
            std::iter::repeat_with(|| rand::rng().random_range(1..INITIATOR_BIT) | own_bit);
        let id = ids.find(|id| !routes.contains_key(id))?;
        Some(routes.entry(id).or_insert((make(id), side)).0.clone())
    }

    /// Queues whole cells, and gives the bytes that now wait for that circuit.
    pub(crate) fn send(&self, id: u32, cells: Vec<u8>) -> usize {
        self.outbox.lock().push(id, cells)
    }

    pub(crate) fn queued(&self, id: u32) -> usize {
        self.outbox.lock().queued(id)
    }

    /// Forgets a circuit and its queue, and tells the peer if there is a reason to give.
    pub(crate) fn remove(&self, id: u32, reason: Option<DestroyReason>) {
        let route = self.routes.lock().as_mut().and_then(|routes| routes.remove(&id));
        self.removed.add(1);
        let mut outbox = self.outbox.lock();
        outbox.clear(id);
        if let Some(reason) = reason {
            outbox.destroy(id, reason);
        }
        // It may hold the last reference to a circuit, which must not be dropped under a lock.
        drop((outbox, route));
    }

    fn is_unused(&self) -> bool {
        self.routes.lock().as_ref().is_none_or(HashMap::is_empty)
    }

    /// Hands the whole cells at the front of `bytes` to their circuits, and gives their length.
    fn dispatch(self: &Arc<Self>, bytes: &[u8]) -> usize {
        let (now, mut rest) = (Instant::now(), bytes);
        while let Some((first, mut len)) = Cell::parse(rest) {
            let mut count = 1;
            while first.command.is_relay()
                && let Some((next, next_len)) = Cell::parse(&rest[len..])
                && (next.circuit, next.command) == (first.circuit, first.command)
            {
                (len, count) = (len + next_len, count + 1);
            }
            self.context.counters.cells_received.add(count);
            self.route(first, &rest[..len], now);
            rest = &rest[len..];
        }
        bytes.len() - rest.len()
    }

    /// Delivers a run of like cells. As in tor, those of unknown kinds or circuits are ignored.
    fn route(self: &Arc<Self>, first: Cell, run: &[u8], now: Instant) {
        match first.command {
            Command::CREATE | Command::CREATE_FAST | Command::CREATE2 | Command::CREATE_WIDE => {
                self.create(first)
            }
            Command::RELAY
            | Command::RELAY_EARLY
            | Command::DESTROY
            | Command::CREATED_FAST
            | Command::CREATED2
            | Command::CREATED_WIDE => {
                let route =
                    self.routes.lock().as_ref().and_then(|all| all.get(&first.circuit).cloned());
                if let Some((circuit, side)) = route {
                    circuit.receive(side, run, now);
                }
            }
            _ => {}
        }
    }

    fn create(self: &Arc<Self>, cell: Cell) {
        let id = cell.circuit;
        let mut guard = self.routes.lock();
        let Some(routes) = guard.as_mut().filter(|routes| id != 0 && !routes.contains_key(&id))
        else {
            return;
        };
        let is_theirs = (id & INITIATOR_BIT == 0) == self.is_outbound;
        let outcome = if !is_theirs {
            Err(DestroyReason::TORPROTOCOL)
        } else if routes.len() >= MAX_CIRCUITS {
            self.context.counters.refuse("circuits");
            Err(DestroyReason::RESOURCELIMIT)
        } else {
            relay::admit(self, cell)
                .inspect(|job| drop(routes.insert(id, (job.circuit.clone(), Side::Near))))
        };
        drop(guard);
        match outcome {
            Ok(job) => job.submit(),
            Err(reason) => self.remove(id, Some(reason)),
        }
    }

    fn close(&self) {
        let routes = self.routes.lock().take();
        for (circuit, _) in routes.into_iter().flat_map(HashMap::into_values) {
            circuit.close(Closure::local(DestroyReason::CHANNEL_CLOSED, "its link closed"));
        }
    }
}
