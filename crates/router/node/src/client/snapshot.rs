//! What the client tells a controller of its circuits and streams.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pqntor_cell::Cipher;
use pqntor_cell::stream::EndReason;
use pqntor_protocol::path::Hop;

use crate::circuit::Closure;

/// A circuit or a stream, just after its state changed.
#[derive(Clone, Debug)]
pub enum Event {
    Circuit(CircuitInfo),
    Stream(StreamInfo),
}

#[derive(Clone, Debug)]
pub struct CircuitInfo {
    pub id: u64,
    pub state: CircuitState,
    pub purpose: CircuitPurpose,
    pub created: Timestamp,
    /// All the hops that it will have.
    pub path: Arc<[Hop]>,
    /// The first of them, which are open.
    pub open: Vec<OpenHop>,
    pub streams: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenHop {
    pub cipher: Cipher,
    /// The time that it added to the build. In a one-pass build the first hop has it all.
    pub took: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CircuitState {
    Launched,
    Extended,
    Built,
    /// It closed before it was built.
    Failed(Closure),
    Closed(Closure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CircuitPurpose {
    General,
    /// Only a controller puts streams on it.
    Controller,
}

#[derive(Clone, Debug)]
pub struct StreamInfo {
    pub id: u64,
    pub state: StreamState,
    pub circuit: Option<u64>,
    pub is_resolve: bool,
    pub host: String,
    pub port: u16,
    pub source: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamState {
    New,
    Sent,
    /// With the address, if that is what was asked for.
    Succeeded(Option<IpAddr>),
    /// Its circuit did not serve it, and it waits for another.
    Detached(EndReason),
    Failed(EndReason),
    Closed(EndReason),
}

impl CircuitInfo {
    /// From the launch to the last hop, once it is there.
    pub fn build_time(&self) -> Option<Duration> {
        (self.open.len() == self.path.len()).then(|| self.open.iter().map(|hop| hop.took).sum())
    }
}
