//! When keys are replaced.

use std::time::Duration;

use jiff::Timestamp;
use pqntor_directory::check_clock;

/// How long each key is in use before the next takes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    pub signing: Duration,
    pub link: Duration,
    pub onion: Duration,
    /// For how much longer certificates stay valid, and a replaced onion key is accepted.
    pub overlap: Duration,
}

pub(super) const DAY: Duration = Duration::from_hours(24);

impl Default for Lifetimes {
    fn default() -> Self {
        Self { signing: 30 * DAY, link: DAY, onion: 14 * DAY, overlap: 7 * DAY }
    }
}

pub(super) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// Whether a key made at `created` has served for `lifetime`.
pub(super) fn is_due(created: Timestamp, lifetime: Duration, now: Timestamp) -> bool {
    now >= later(created, lifetime) || is_from_the_future(created, now)
}

/// A key made by a clock that ran ahead would stay for too long. But a clock that shows 1970 says
/// nothing about any key.
pub(super) fn is_from_the_future(created: Timestamp, now: Timestamp) -> bool {
    created > later(now, DAY) && check_clock(now).is_ok()
}
