//! The client: builds circuits, and gives each SOCKS stream one that suits it.
//!
//! What to build, attach, retire and save is decided by a [`Pool`](pqntor_paths::Pool). This crate
//! tells the pool what happens on the network, and carries out what it decides.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod build;
mod client;
mod driver;
mod errands;
mod events;
mod guard_files;
mod onion;
mod request;
mod socks;
mod streams;

pub use client::{Client, Parts};
pub use driver::Settings;
pub use errands::OnionEvent;
pub use events::{Event, StreamInfo, StreamState};
pub use onion::{ClientKeys, Credential, ErrandError, KeyFolderError, OnionCircuit, VisitOutcome};
pub use pqntor_paths::{
    CircuitInfo, CircuitPurpose, CircuitState, Errand, Error, LastHop, OnionLabel, OpenHop,
    Protection, Route,
};
pub use pqntor_protocol::circuit::Closure;
pub use socks::{SocksFlags, SocksPort};
