//! Starts and controls local pqntor networks.
//!
//! A [`Plan`] says which nodes there are. A [`Network`] writes their keys and torrcs and
//! supervises their processes. A [`Controller`] talks to one of them, and [`socks`], [`http`] and
//! [`Origin`] send traffic through. An [`Inventory`] lists real hosts, for which [`deploy`] writes
//! what Ansible installs.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod controller;
pub mod deploy;
pub mod diagnosis;
mod error;
mod host;
pub mod http;
pub mod inventory;
mod network;
mod node;
mod origin;
mod plan;
mod process;
pub mod socks;
mod sweeper;
mod testbed;
mod torrc;
mod usage;

pub use pqntor_node::config::AllowedRelay;
pub use pqntor_node::control::{CircuitReport, HopReport};

pub use crate::controller::Controller;
pub use crate::error::Error;
pub use crate::host::Host;
pub use crate::inventory::Inventory;
pub use crate::network::Network;
pub use crate::node::Node;
pub use crate::origin::Origin;
pub use crate::plan::{NodePlan, Plan, Role};
pub use crate::process::Death;
pub use crate::sweeper::Sweeper;
pub use crate::testbed::Testbed;
pub use crate::usage::Usage;
