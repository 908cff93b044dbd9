//! A pause that doubles each time that it is needed.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_millis(100);

pub(super) struct Backoff {
    next: Duration,
    longest: Duration,
    /// The end of the latest pause.
    until: Option<Instant>,
}

impl Backoff {
    pub(super) fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest, until: None }
    }

    /// Starts a pause, unless one is under way: what fails together counts once.
    pub(super) fn pause(&mut self, now: Instant) {
        if self.until.is_some_and(|until| now > until + 5 * self.longest) {
            self.reset();
        }
        if self.end(now).is_none() {
            self.until = Some(now + self.next);
            self.next = self.longest.min(2 * self.next);
        }
    }

    /// When the pause ends, if one is under way.
    pub(super) fn end(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|until| *until > now)
    }

    pub(super) fn reset(&mut self) {
        *self = Self::up_to(self.longest);
    }
}
