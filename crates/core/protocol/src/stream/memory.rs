//! Keeps what paused readers hold within the node's memory.
//!
//! XOFF alone does not. By the time it reaches the sender, a whole window is on its way, and the
//! stream must keep all of that: up to 8 MB, against the 249 kB that set XOFF off. A small window
//! would waste long paths. So the window is as large as the sender likes while memory is free, and
//! the receiver narrows it as memory fills. Each further paused stream then costs less.

use super::congestion::MAX_WINDOW;
use super::rules::CELL_DATA_LEN;

/// With all memory free, one window may come to this fraction of it.
const SHARES: u64 = 16;
/// The window halves with each of this many steps from empty to full.
const STEPS: u64 = 10;
/// Enough for a few SENDMEs to be on their way.
pub(super) const MIN_RECEIVE_WINDOW: u32 = 128;

/// The bytes in all of a node's queues and streams, and the most that there may be.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    pub used: u64,
    pub limit: u64,
}

impl MemoryUse {
    /// The most DATA cells that a sender should have in flight, if that is fewer than any would.
    ///
    /// All of a node's circuits are told the same figure, so it is only ever a power of two, which
    /// says little about whose circuits they are.
    pub(super) fn receive_window(self) -> Option<u32> {
        let step = (self.used.saturating_mul(STEPS) / self.limit.max(1)).min(STEPS);
        let cells = (self.limit / SHARES / CELL_DATA_LEN as u64) >> step;
        let cells = cells.clamp(MIN_RECEIVE_WINDOW.into(), MAX_WINDOW.into());
        Some(1 << cells.ilog2()).filter(|cells| *cells < MAX_WINDOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_free_at_first_and_halves_as_memory_fills() {
        let at = |megabytes: u64| MemoryUse { used: megabytes << 20, limit: 128 << 20 };
        let windows = [0, 12, 13, 64, 90, 9000].map(|used| at(used).receive_window());
        assert_eq!(windows, [None, None, Some(8192), Some(512), Some(128), Some(128)]);
    }
}
