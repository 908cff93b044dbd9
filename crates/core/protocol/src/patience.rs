//! Decides when a peer has owed something for too long.
//!
//! A deadline that has passed proves little. This node may itself have been frozen or suspended,
//! and the answer may lie unread in a socket. So the last part of every wait counts only from a
//! moment at which this node was seen to be running, and starts again if the node wakes late.

use std::time::{Duration, Instant};

/// The last part of a wait: enough to read what has piled up, and for one round trip.
const LONGEST_GRACE: Duration = Duration::from_secs(5);

/// A time limit. Its owner knows since when it has been waiting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    limit: Duration,
    /// When the last part of a wait most recently began.
    grace_began: Option<Instant>,
}

impl Patience {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, grace_began: None }
    }

    /// When [`Self::has_run_out`] must next be asked.
    pub(crate) fn deadline(&self, since: Instant) -> Instant {
        match self.grace_of(since) {
            Some(began) => began + self.grace(),
            None => self.grace_is_due(since),
        }
    }

    pub(crate) fn has_run_out(&mut self, since: Instant, now: Instant) -> bool {
        let Some(lateness) = now.checked_duration_since(self.deadline(since)) else {
            return false;
        };
        if self.grace_of(since).is_some() && lateness <= self.grace() {
            return true;
        }
        self.grace_began = Some(now);
        false
    }

    fn grace(&self) -> Duration {
        LONGEST_GRACE.min(self.limit / 4)
    }

    fn grace_is_due(&self, since: Instant) -> Instant {
        since + (self.limit - self.grace())
    }

    /// When this wait's last part began. That of an earlier wait does not count.
    fn grace_of(&self, since: Instant) -> Option<Instant> {
        self.grace_began.filter(|began| *began >= self.grace_is_due(since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::epoch;

    const LIMIT: Duration = Duration::from_secs(120);

    #[test]
    fn a_node_that_wakes_on_time_waits_for_exactly_the_limit() {
        let (mut patience, since) = (Patience::new(LIMIT), epoch());
        assert!(!patience.has_run_out(since, patience.deadline(since)));
        assert_eq!(patience.deadline(since), since + LIMIT);
        assert!(!patience.has_run_out(since, since + LIMIT - Duration::from_millis(1)));
        assert!(patience.has_run_out(since, since + LIMIT));
    }

    #[test]
    fn a_node_that_slept_gets_time_to_read_however_often_it_sleeps() {
        let (mut patience, since) = (Patience::new(LIMIT), epoch());
        for woken in [since + LIMIT, since + 10 * LIMIT] {
            assert!(!patience.has_run_out(since, woken));
            assert_eq!(patience.deadline(since), woken + LONGEST_GRACE);
        }
        assert!(patience.has_run_out(since, patience.deadline(since)));
    }

    #[test]
    fn progress_at_the_last_moment_earns_the_whole_time_again() {
        let (mut patience, since) = (Patience::new(LIMIT), epoch());
        let progress = patience.deadline(since);
        assert!(!patience.has_run_out(since, progress));
        assert!(!patience.has_run_out(progress, since + LIMIT));
        assert_eq!(patience.deadline(progress), progress + LIMIT - LONGEST_GRACE);
    }
}
