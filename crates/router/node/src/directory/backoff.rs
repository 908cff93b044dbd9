//! Pauses between attempts that keep failing.

use std::time::Duration;

/// Starts short, so that nodes started together find each other at once.
pub(super) struct Backoff {
    next: Duration,
    waited: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { next: Duration::from_millis(20), waited: Duration::ZERO }
    }

    /// The next pause, scattered so that nodes do not retry in step.
    pub fn next(&mut self, longest: Duration) -> Duration {
        let pause = self.next.min(longest);
        self.next = pause.mul_f64(1.3);
        self.waited += pause;
        pause.mul_f64(rand::random_range(0.7..1.0))
    }

    /// Whether the failures have outlasted the start of a network.
    pub fn is_lasting(&self) -> bool {
        self.waited > Duration::from_secs(3)
    }
}
