//! Whole networks of real nodes in one process, in virtual time. For tests.
//!
//! Each node runs on a [`Machine`] with a wall clock, a disk and a seeded random source of its own,
//! and they talk through memory. Tokio's clock is paused, so it jumps to the next timer whenever
//! every task waits, and hours pass in seconds. A test is a story:
//!
//! ```
//! # use pqntor_sim::{Layout, Simulation};
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let net = Simulation::start(1, Layout { guards: 3, exits: 1, clients: 1 }).await;
//! net.guard_of("c0").freeze();
//! net["c0"].get(1000).await.unwrap();
//! # }
//! ```
//!
//! The simulator checks behaviour. It models no bandwidth, loss or CPU time, so it gives no timings.
//! TLS and the order of tasks keep their own randomness: a seed fixes the faults, not every cell.

mod clock;
mod disk;
mod faults;
mod internet;
mod journal;
mod keys;
mod machine;
mod process;
mod simulation;
mod socket;
mod web;

pub use disk::Disk;
pub use faults::{Episode, Fault, Schedule};
pub use internet::LinkState;
pub use machine::Machine;
pub use simulation::{Layout, SERVICE_FOLDER, Simulation, until};
pub use web::{Download, Failure, SERVER};
