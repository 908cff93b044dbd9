//! Finds out why something does not work, and names the remedy.
//!
//! [`host`] asks whether this machine is fit to run a node. [`network`] starts from a node's
//! settings file (its torrc), and tries each part of the network that the node depends on. Both
//! give a list of [`Check`]s.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod check;
mod error;
pub mod host;
pub mod network;

pub use crate::check::{Cause, Check, Report, Status};
pub use crate::error::Error;
