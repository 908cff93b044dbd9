//! A machine's wall clock, which follows virtual time and can be wrong.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pqntor_host::{Pending, WallClock};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

/// The true time at which every simulation begins.
pub(crate) const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// A node may have read the clock just before it was set, and be about to wait.
const SETTLING: Duration = Duration::from_secs(1);

pub(crate) struct SimulatedClock {
    began: Instant,
    offset: watch::Sender<SignedDuration>,
    last_set: Mutex<Option<Instant>>,
}

impl SimulatedClock {
    pub(crate) fn new(began: Instant) -> Self {
        Self { began, offset: watch::Sender::default(), last_set: Mutex::default() }
    }

    pub(crate) fn offset(&self) -> SignedDuration {
        *self.offset.borrow()
    }

    pub(crate) fn set_offset(&self, offset: SignedDuration) {
        *self.last_set.lock() = Some(Instant::now());
        self.offset.send_replace(offset);
    }
}

impl WallClock for SimulatedClock {
    fn now(&self) -> Timestamp {
        START + self.began.elapsed() + self.offset()
    }

    fn maybe_set(&self) -> Pending<'_, ()> {
        if self.last_set.lock().is_some_and(|set| set.elapsed() < SETTLING) {
            return Box::pin(sleep(SETTLING / 2));
        }
        let mut offset = self.offset.subscribe();
        Box::pin(async move { drop(offset.changed().await) })
    }
}
