//! The beat at which everything is sampled: once a second.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior, interval};

/// Loss is worked out over this many ticks, as one holds too few packets.
pub const LOSS_SAMPLES: usize = 10;

/// A slow sample delays the next ones, and causes no burst of them.
pub fn ticks() -> Interval {
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
