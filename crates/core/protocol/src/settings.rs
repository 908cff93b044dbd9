//! What a node's user and its network's consensus have decided for all circuits.

use std::time::Duration;

use crate::Parameters;

/// Longer than a handover or a short outage.
pub const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// A circuit keeps the settings that it began with.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long the far end may be silent while it owes an answer.
    pub stall_timeout: Duration,
    pub parameters: Parameters,
}

impl Default for Settings {
    fn default() -> Self {
        Self { stall_timeout: DEFAULT_STALL_TIMEOUT, parameters: Parameters::default() }
    }
}
