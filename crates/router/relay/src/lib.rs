//! The relay: admits circuits, extends them, and hands their streams to the exit or the directory.
//!
//! It also keeps its own [`keys`], and the descriptor in which it publishes them.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod describe;
mod exit;
pub mod keys;
mod neighbour;
mod points;
mod relay;
mod replays;
mod serving;
mod settings;
mod upload;
mod workers;

pub use describe::OwnDescriptor;
pub use relay::{Parts, Relay, StartError};
pub use settings::Settings;
