mod store;
mod switchboard;

use std::time::Instant;

/// An `Instant` has no constant. The tests use only differences from this one.
#[expect(clippy::disallowed_methods)]
fn epoch() -> Instant {
    Instant::now()
}
