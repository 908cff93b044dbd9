//! When a consensus may be used, and how far clocks may disagree.

use jiff::{SignedDuration, Timestamp};

use crate::Error;

/// How far ahead of our clock a document may be dated.
pub const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_hours(1);

/// The three times of a consensus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    /// When it was made. Each consensus has a later one than the last.
    pub valid_after: Timestamp,
    /// When its successor is due.
    pub fresh_until: Timestamp,
    /// When it may no longer be used.
    pub valid_until: Timestamp,
}

impl Lifetime {
    /// The lifetime that our authority gives: a day, so that clients outlast its absence.
    pub fn starting(valid_after: Timestamp, fresh: SignedDuration) -> Self {
        let after = |span| valid_after.checked_add(span).unwrap_or(Timestamp::MAX);
        let valid_until = after(SignedDuration::from_hours(24));
        Self { valid_after, fresh_until: after(fresh), valid_until }
    }

    /// Refuses a consensus that has expired or is not yet valid.
    pub fn check(&self, now: Timestamp) -> Result<(), Error> {
        check_period("consensus", self.valid_after, self.valid_until, now)
    }
}

/// Refuses a clock that shows a time before this program existed, as on a board with no battery.
pub fn check_clock(now: Timestamp) -> Result<(), Error> {
    const START_OF_2025: Timestamp = Timestamp::constant(1_735_689_600, 0);
    if now < START_OF_2025 { Err(Error::ClockUnset { now }) } else { Ok(()) }
}

pub(crate) fn check_period(
    document: &'static str,
    from: Timestamp,
    until: Timestamp,
    now: Timestamp,
) -> Result<(), Error> {
    if from.duration_since(now) > CLOCK_TOLERANCE {
        return Err(Error::NotYetValid { document, from, now });
    }
    if now > until {
        return Err(Error::Expired { document, until, now });
    }
    Ok(())
}
