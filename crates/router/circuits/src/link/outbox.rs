//! The cells that wait for a link, served so that no circuit delays another.
//!
//! Busy circuits take turns. One that had nothing queued goes first, so an interactive circuit
//! waits only for what the socket already holds.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use bytes::{Buf, Bytes};
use pqntor_cell::create::DestroyReason;
use pqntor_cell::{CELL_LEN, Cell, Command};

use pqntor_host::Counters;

/// One circuit's turn, in bytes.
const TURN: usize = 8 * CELL_LEN;

pub(super) struct Outbox {
    queues: HashMap<u32, Queue>,
    fresh: VecDeque<u32>,
    busy: VecDeque<u32>,
    /// These have no circuit to be charged to, so they wait in 8 bytes each rather than as cells.
    destroys: VecDeque<(u32, DestroyReason)>,
    /// Keeps a stream of fresh circuits from starving the busy ones.
    fresh_turns: u8,
    waker: Option<Waker>,
    counters: Arc<Counters>,
}

/// A queue exists for as long as its id is in `fresh` or `busy`.
#[derive(Default)]
struct Queue {
    chunks: VecDeque<Bytes>,
    len: usize,
}

impl Outbox {
    pub(super) fn new(counters: Arc<Counters>) -> Self {
        let (queues, fresh, busy, destroys) = Default::default();
        Self { queues, fresh, busy, destroys, fresh_turns: 0, waker: None, counters }
    }

    pub(super) fn push(&mut self, id: u32, cells: Vec<u8>) -> usize {
        let queue = self.queues.entry(id).or_insert_with(|| {
            self.fresh.push_back(id);
            Queue::default()
        });
        self.counters.queued_bytes.add(cells.len());
        queue.len += cells.len();
        queue.chunks.push_back(cells.into());
        let len = queue.len;
        self.wake();
        len
    }

    pub(super) fn destroy(&mut self, id: u32, reason: DestroyReason) {
        self.destroys.push_back((id, reason));
        self.wake();
    }

    pub(super) fn clear(&mut self, id: u32) {
        if let Some(queue) = self.queues.get_mut(&id) {
            self.counters.queued_bytes.sub(std::mem::take(queue).len);
        }
    }

    pub(super) fn queued(&self, id: u32) -> usize {
        self.queues.get(&id).map_or(0, |queue| queue.len)
    }

    /// How many circuits, open or not, have a queue.
    pub(super) fn circuits(&self) -> usize {
        self.queues.len() + self.destroys.len()
    }

    pub(super) fn wake_on_push(&mut self, waker: &Waker) {
        self.waker = Some(waker.clone());
    }

    /// Moves about `limit` bytes of whole cells to `batch`.
    pub(super) fn take(&mut self, limit: usize, batch: &mut Vec<Bytes>) {
        let (mut taken, mut cells) = (0, self.destroys.len().min(limit / 2 / CELL_LEN + 1));
        for (circuit, DestroyReason(reason)) in self.destroys.drain(..cells) {
            let mut cell = Vec::new();
            Cell { circuit, command: Command::DESTROY, body: &[reason] }.encode(&mut cell);
            batch.push(cell.into());
        }
        while taken < limit
            && let Some(id) = self.next_turn()
        {
            let turn = if self.queues.len() == 1 { limit - taken } else { TURN };
            let Entry::Occupied(mut entry) = self.queues.entry(id) else { continue };
            let (queue, end) = (entry.get_mut(), taken + turn);
            while taken < end
                && let Some(chunk) = queue.chunks.front_mut()
            {
                let mut len = 0;
                while taken + len < end
                    && let Some((_, cell_len)) = Cell::parse(&chunk[len..])
                {
                    (len, cells) = (len + cell_len, cells + 1);
                }
                batch.push(chunk.split_to(len));
                (taken, queue.len) = (taken + len, queue.len - len);
                queue.chunks.pop_front_if(|chunk| !chunk.has_remaining());
            }
            if queue.len == 0 {
                entry.remove();
            } else {
                self.busy.push_back(id);
            }
        }
        self.counters.queued_bytes.sub(taken);
        self.counters.cells_sent.add(cells);
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn next_turn(&mut self) -> Option<u32> {
        if self.fresh.is_empty() || self.fresh_turns >= 4 && !self.busy.is_empty() {
            self.fresh_turns = 0;
            return self.busy.pop_front();
        }
        self.fresh_turns = self.fresh_turns.saturating_add(1);
        self.fresh.pop_front()
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.counters.queued_bytes.sub(self.queues.values().map(|queue| queue.len).sum());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(circuit: u32, count: usize) -> Vec<u8> {
        let mut cell = Vec::new();
        Cell { circuit, command: Command::RELAY, body: &[] }.encode(&mut cell);
        cell.repeat(count)
    }

    fn take(outbox: &mut Outbox, count: usize) -> Vec<u32> {
        let mut batch = Vec::new();
        outbox.take(count * CELL_LEN, &mut batch);
        batch.concat().chunks(CELL_LEN).map(|cell| Cell::parse(cell).unwrap().0.circuit).collect()
    }

    #[test]
    fn a_quiet_circuit_overtakes_busy_ones_which_share_alike() {
        let counters = Arc::new(Counters::default());
        let mut outbox = Outbox::new(counters.clone());
        outbox.push(1, cells(1, 1000));
        outbox.push(2, cells(2, 100));
        let shared = take(&mut outbox, 64);
        assert_eq!(shared.iter().filter(|id| **id == 1).count(), 32);

        outbox.push(3, cells(3, 1));
        assert_eq!(take(&mut outbox, 1), [3]);

        outbox.clear(1);
        outbox.destroy(1, DestroyReason::NONE);
        assert_eq!(counters.queued_bytes.get() as usize, 68 * CELL_LEN);
        assert_eq!(take(&mut outbox, 0), [1]);
        assert_eq!(take(&mut outbox, 1000), [2; 68]);
        assert_eq!((counters.queued_bytes.get(), outbox.circuits()), (0, 0));
    }
}
