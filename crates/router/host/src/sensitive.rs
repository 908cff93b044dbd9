//! Keeps users' addresses and destinations out of the log.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

static SCRUB: AtomicBool = AtomicBool::new(true);

/// A destination or a client's address, which shows only under `SafeLogging 0`.
pub struct Sensitive<T>(pub T);

/// Like the log, this concerns the whole process.
pub fn set_scrubbing(is_on: bool) {
    SCRUB.store(is_on, Ordering::Relaxed);
}

impl<T: fmt::Display> fmt::Display for Sensitive<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if SCRUB.load(Ordering::Relaxed) { f.write_str("[scrubbed]") } else { self.0.fmt(f) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_scrubbed_by_default() {
        assert_eq!(Sensitive("example.org").to_string(), "[scrubbed]");
    }
}
