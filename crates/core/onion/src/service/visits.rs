//! How many visitors a service takes on.
//!
//! An introduction costs its sender one cell, and the service a whole circuit. So the service
//! builds those circuits at a bounded rate, and drops the introductions beyond it. What a flood can
//! take from the streams that are open is thus bounded too.

use std::time::{Duration, Instant};

use crate::hs_ntor::Introduction;

/// Circuits that are on their way to a rendezvous point.
pub(super) const MAX_PENDING: usize = 128;
/// Those, and the circuits that have been joined to a visitor's.
pub(super) const MAX_VISITS: usize = 4096;
pub(super) const CIRCUITS: Rate = Rate { spacing: Duration::from_millis(20), burst: 200 };
/// Decrypting takes one X25519 operation, also for an introduction that turns out to be junk.
pub(super) const DECRYPTIONS: Rate = Rate { spacing: Duration::from_micros(500), burst: 500 };
/// A visitor gives up at about this time, so a second attempt would find nobody.
const RETRY_WITHIN: Duration = Duration::from_secs(30);

/// An introduction that is to be answered.
#[derive(Debug)]
pub struct Visit {
    pub introduction: Introduction,
    /// For a classical visitor. `None` stands for fixed windows.
    pub sendme_increment: Option<u8>,
    /// Its introduction point is now due to be replaced, so the service must be polled.
    pub wears_out_point: bool,
    pub(super) began: Instant,
}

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

pub(super) struct Rate {
    pub(super) spacing: Duration,
    pub(super) burst: u32,
}

#[derive(Default)]
pub(super) struct Visits {
    pending: usize,
    joined: usize,
    circuits: Pace,
    decryptions: Pace,
}

/// Each turn moves this time on by a rate's spacing, and it may run a burst ahead of the clock.
#[derive(Default)]
struct Pace {
    booked_until: Option<Instant>,
}

impl Visit {
    /// How long a joined circuit waits for its first stream. Idle ones would use up the room.
    pub const FIRST_STREAM: Duration = Duration::from_secs(60);
    /// How long it is kept without a stream after that. Visitors use one for ten minutes.
    pub const IDLE: Duration = Duration::from_mins(10);
    /// The same once the service has stopped: time for data that is still on its way.
    pub const LAST_DATA: Duration = Duration::from_secs(30);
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

impl Visits {
    pub(super) fn has_room(&self, now: Instant) -> bool {
        self.pending < MAX_PENDING
            && self.pending + self.joined < MAX_VISITS
            && self.circuits.allows(&CIRCUITS, now)
    }

    pub(super) fn take_turn_to_decrypt(&mut self, now: Instant) -> bool {
        self.decryptions.take_turn(&DECRYPTIONS, now)
    }

    pub(super) fn take_turn_to_retry(&mut self, visit: &Visit, now: Instant) -> bool {
        now < visit.began + RETRY_WITHIN && self.circuits.take_turn(&CIRCUITS, now)
    }

    /// Call it only if there [is room](Self::has_room).
    pub(super) fn begin(&mut self, now: Instant) {
        self.pending += 1;
        self.circuits.take_turn(&CIRCUITS, now);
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

impl Pace {
    fn allows(&self, rate: &Rate, now: Instant) -> bool {
        self.booked_until.is_none_or(|until| until < now + rate.burst * rate.spacing)
    }

    fn take_turn(&mut self, rate: &Rate, now: Instant) -> bool {
        let is_allowed = self.allows(rate, now);
        if is_allowed {
            self.booked_until =
                Some(self.booked_until.map_or(now, |it| it.max(now)) + rate.spacing);
        }
        is_allowed
    }
}
