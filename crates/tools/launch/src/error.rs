//! What can go wrong in starting a network, or in talking to one.

use std::io;
use std::net::SocketAddr;

use crate::Death;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The plan, or a URL, is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is in use; stop what listens there, or choose another port (0 picks a free one)")]
    PortTaken(SocketAddr),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error(transparent)]
    Store(#[from] pqntor_node::store::Error),
    #[error("{0}")]
    Died(Death),
    #[error("gave up waiting for {0}")]
    Timeout(String),
    #[error("the control port wants a password")]
    NeedsPassword,
    /// The control port understood a command and refused it.
    #[error("the control port answered {code} {message}")]
    Refused { code: u16, message: String },
    #[error("the circuit failed: {0}")]
    Circuit(String),
    #[error("the proxy could not connect: {0}")]
    Socks(&'static str),
    #[error("the HTTP exchange failed: {0}")]
    Http(String),
    /// The other side does not speak the protocol that it should.
    #[error("{0}")]
    Peer(String),
}

/// Says what was being tried when an I/O error came.
pub(crate) trait Trying<T> {
    fn trying(self, action: impl FnOnce() -> String) -> Result<T, Error>;
}

impl<T> Trying<T> for io::Result<T> {
    fn trying(self, action: impl FnOnce() -> String) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action(), cause })
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error);
        Self::Http(cause.map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
    }
}
