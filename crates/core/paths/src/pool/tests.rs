//! The pool's tests, each a story of one client in a small network.

mod controllers;
mod directory;
mod errands;
mod exits;
mod health;
mod random;
mod sharing;
mod spares;

use crate::Settings;
use crate::fixtures::{Network, secs, settings};

/// A client that keeps spares, and has had the time to build them.
fn with_spares(names: &str) -> Network {
    let mut network = Network::with(Settings { keep_spares: true, ..settings() }, names);
    network.run_for(secs(1));
    network
}
