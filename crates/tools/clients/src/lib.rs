//! Talks to a running node, and sends traffic through it, as any outside program would.
//!
//! A node offers programs two ports. Through its *SOCKS port* a program opens TCP connections that
//! travel over a circuit, which is an encrypted path through three relays: see [`socks`], and
//! [`http`] for a request on such a connection. On its *control port* a program asks questions and
//! gives orders in Tor's line protocol: see [`Controller`]. Both work with stock tor too.
//! [`onion`] has what a program needs to offer an onion service, or to say why one can't be reached.
//!
//! [`Origin`] is the web server at the far end of test traffic, and [`server`] is the accept loop
//! that the tools share. A [`Host`] says in which network namespace a socket is made.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod controller;
mod error;
mod host;
pub mod http;
pub mod onion;
mod origin;
mod pattern;
pub mod server;
pub mod socks;

pub use pqntor_control::{
    CircuitReport, HealthReport, HopReport, PortReport, ServiceReport, VisitReport,
};

pub use crate::controller::{Bootstrap, Controller};
pub use crate::error::{Error, OnionFailure};
pub use crate::host::Host;
pub use crate::origin::Origin;
