//! Knows every circuit of a node, to close those that hold too much or wait too long.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_cell::create::DestroyReason;
use tokio::sync::Notify;

use super::{Circuit, Closure};
use crate::context::Context;
use crate::counters::Counters;

/// A fragment, an upgrade or an extension has between once and twice this time.
const SWEEP_PERIOD: Duration = Duration::from_secs(60);

pub(crate) struct Registry {
    by_address: Mutex<HashMap<usize, Weak<Circuit>>>,
    max_queued: u64,
    over_limit: Notify,
}

impl Registry {
    pub(crate) fn new(max_queued: u64) -> Self {
        Self { by_address: Mutex::default(), max_queued, over_limit: Notify::new() }
    }

    pub(super) fn insert(&self, circuit: &Arc<Circuit>) {
        circuit.context.counters.circuits.add(1);
        self.by_address.lock().insert(Arc::as_ptr(circuit).addr(), Arc::downgrade(circuit));
    }

    pub(super) fn remove(&self, circuit: &Circuit) {
        circuit.context.counters.circuits.sub(1);
        self.by_address.lock().remove(&std::ptr::from_ref(circuit).addr());
    }

    pub(super) fn check_memory(&self, counters: &Counters) {
        if counters.queued_bytes.get() > self.max_queued {
            self.over_limit.notify_one();
        }
    }

    fn all(&self) -> Vec<Arc<Circuit>> {
        self.by_address.lock().values().filter_map(Weak::upgrade).collect()
    }
}

pub(crate) async fn watch_over(context: Arc<Context>) {
    let mut sweeps = tokio::time::interval(SWEEP_PERIOD);
    sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = context.circuits.over_limit.notified() => shed(&context),
            _ = sweeps.tick() => context.circuits.all().iter().for_each(close_if_overdue),
        }
    }
}

/// Closes the circuits that hold most, until a quarter of `MaxMemInQueues` is free.
fn shed(context: &Context) {
    let (queued, limit) = (&context.counters.queued_bytes, context.circuits.max_queued);
    if queued.get() <= limit {
        return;
    }
    let mut circuits: Vec<_> = context.circuits.all().into_iter().map(|c| (c.held(), c)).collect();
    circuits.sort_unstable_by_key(|(held, _)| Reverse(*held));
    let victims = circuits.iter().take_while(|(held, _)| *held > 0 && queued.get() > limit / 4 * 3);
    let closed = victims.map(|(_, circuit)| circuit.evict("memory")).count();
    tracing::warn!("queues passed MaxMemInQueues; closed the {closed} circuits that held most");
}

fn close_if_overdue(circuit: &Arc<Circuit>) {
    let mut state = circuit.state.lock();
    let is_waiting = state.machine.is_unsettled();
    let was_waiting = std::mem::replace(&mut state.is_overdue, is_waiting);
    drop(state);
    if is_waiting && was_waiting {
        circuit.context.counters.refuse("timeout");
        circuit.close(Closure::local(DestroyReason::TIMEOUT, "a peer left a message unfinished"));
    }
}
