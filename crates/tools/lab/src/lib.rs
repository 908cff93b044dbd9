//! Scenarios, trials and run files of the pqntor lab.
//!
//! A [`Scenario`] describes a network and an [`Emulation`] runs it. An
//! [`Experiment`](experiment::Experiment) measures such networks, or deployed ones, and its
//! [`Journal`] writes the files that [`record`] reads and [`report`] turns into a page.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod emulation;
mod error;
pub mod experiment;
mod forward;
mod journal;
mod probe;
pub mod record;
pub mod report;
pub mod scenario;

pub use emulation::Emulation;
pub use error::Error;
pub use forward::Forward;
pub use journal::Journal;
pub use scenario::Scenario;
