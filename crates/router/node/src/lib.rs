//! The sockets, files and tasks of a pqntor node.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod circuit;
pub mod client;
pub mod config;
mod context;
pub mod control;
pub mod counters;
pub mod directory;
mod entropy;
pub mod keys;
mod link;
pub mod log;
mod metrics;
mod node;
mod relay;
pub mod store;
mod stream;
pub mod tls;
mod transport;

pub use node::{Listeners, Node, StartError};
