//! Connections, and the authenticated links that are made of them.
//!
//! A [`Network`] gives plain connections: over [`Tcp`], or in the simulator through memory. A
//! [`Connector`] turns one into a link, by TLS and the link handshake. Nothing above this crate
//! names TCP.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod connector;
mod listener;
mod network;
mod resolver;
mod tcp;
pub mod tls;
mod unix;

pub use connector::{Connector, KeySource, Target};
pub use listener::{AddressPolicy, BindError, Limit, Listener};
pub use network::{Acceptor, Connection, Measured, Network, Socket, Usage, is_shortage};
pub use resolver::{Found, Lookup, LookupError, Resolver, SystemResolver};
pub use tcp::Tcp;
