//! Pauses between attempts that keep failing.

use std::time::Duration;

use pqntor_host::Random;
use rand::RngExt;

/// Starts short, so that nodes started together find each other at once.
pub struct Backoff {
    next: Duration,
    waited: Duration,
    random: Random,
}

impl Backoff {
    pub fn new(random: Random) -> Self {
        Self { next: Duration::from_millis(20), waited: Duration::ZERO, random }
    }

    /// The next pause, scattered so that nodes do not retry in step.
    pub fn next(&mut self, longest: Duration) -> Duration {
        let pause = self.next.min(longest);
        self.next = pause.mul_f64(1.3);
        self.waited += pause;
        pause.mul_f64(self.random.rng().random_range(0.7..1.0))
    }

    /// Whether the failures have outlasted the start of a network.
    pub fn is_lasting(&self) -> bool {
        self.waited > Duration::from_secs(3)
    }
}
