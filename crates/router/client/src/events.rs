//! What the client tells a controller of its circuits and streams.

use std::net::{IpAddr, SocketAddr};

use pqntor_cell::stream::EndReason;
use pqntor_paths::{CircuitId, CircuitInfo, StreamId};

/// A circuit or a stream, just after its state changed.
#[derive(Clone, Debug)]
pub enum Event {
    Circuit(CircuitInfo),
    Stream(StreamInfo),
}

#[derive(Clone, Debug)]
pub struct StreamInfo {
    pub id: StreamId,
    pub state: StreamState,
    pub circuit: Option<CircuitId>,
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
