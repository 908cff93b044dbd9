//! How many visitors a service takes on.
//!
//! An introduction costs its sender one cell, and the service a whole circuit. So the service
//! builds those circuits at a bounded rate, and drops the introductions beyond it.

use std::time::{Duration, Instant};

/// Circuits that are on their way to a rendezvous point.
pub(super) const MAX_PENDING: usize = 128;
/// Those, and the circuits that have been joined to a visitor's.
pub(super) const MAX_VISITS: usize = 4096;
/// A hundred circuits a second take about a tenth of a core.
pub(super) const SPACING: Duration = Duration::from_millis(10);
pub(super) const BURST: u32 = 200;
/// A visitor gives up at about this time, so a second attempt would find nobody.
const RETRY_WITHIN: Duration = Duration::from_secs(30);

/// Why an introduction gets no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Too many have come.
    Busy,
    /// It was not made for this service, or for an introduction point that is still in use.
    Invalid,
    Replayed,
    /// It asks for no post-quantum keys, and the service insists on them.
    Classical,
}

#[derive(Default)]
pub(super) struct Visits {
    pending: usize,
    joined: usize,
    /// Each admission moves this on by [`SPACING`], and it may run a burst ahead of the clock.
    booked_until: Option<Instant>,
}

impl Refusal {
    /// The name under which it is counted.
    pub fn name(self) -> &'static str {
        match self {
            Self::Busy => "onion_busy",
            Self::Invalid => "onion_invalid",
            Self::Replayed => "onion_replay",
            Self::Classical => "onion_classical",
        }
    }
}

/// Whether a first attempt to reach a rendezvous point, which failed after this time, gets a second.
pub fn deserves_retry(took: Duration) -> bool {
    took < RETRY_WITHIN
}

impl Visits {
    pub(super) fn has_room(&self, now: Instant) -> bool {
        self.pending < MAX_PENDING
            && self.pending + self.joined < MAX_VISITS
            && self.booked_until.is_none_or(|until| until < now + BURST * SPACING)
    }

    pub(super) fn begin(&mut self, now: Instant) {
        self.pending += 1;
        self.booked_until = Some(self.booked_until.map_or(now, |until| until.max(now)) + SPACING);
    }

    pub(super) fn arrive(&mut self, is_joined: bool) {
        self.pending = self.pending.saturating_sub(1);
        self.joined += usize::from(is_joined);
    }

    pub(super) fn end(&mut self) {
        self.joined = self.joined.saturating_sub(1);
    }

    pub(super) fn joined(&self) -> usize {
        self.joined
    }
}
