//! What a node is handed by whoever runs it: the time, randomness, a way to run tasks, and files.
//!
//! No other crate of the router reads the system's clock, draws from its random source or spawns on
//! its runtime. So the same code runs as a process, and in the simulator's virtual time.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod clock;
pub mod counters;
mod folders;
mod random;
mod sensitive;
pub mod store;
mod tasks;

use std::pin::Pin;
use std::sync::Arc;

pub use clock::{Clock, JumpDetector, WallClock};
pub use counters::Counters;
pub use folders::{Folders, Readers, SystemFolders};
pub use random::Random;
pub use sensitive::{Sensitive, set_scrubbing};
pub use store::Store;
pub use tasks::{Executor, Scope, Tasks};

/// A future that a trait object can return.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The handles that every part of a node uses.
#[derive(Clone)]
pub struct Environment {
    pub clock: Clock,
    pub random: Random,
    pub tasks: Tasks,
    pub counters: Arc<Counters>,
}

impl Environment {
    /// The system's clock and random source, and the tokio runtime of whoever spawns a task.
    pub fn system() -> Self {
        Self {
            clock: Clock::system(),
            random: Random::system(),
            tasks: Tasks::system(),
            counters: Arc::default(),
        }
    }
}
