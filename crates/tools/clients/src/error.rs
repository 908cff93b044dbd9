//! What can go wrong in talking to a node, or through one.

use std::io;
use std::net::SocketAddr;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller is at fault: a bad URL, name or command.
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is in use; stop what listens there, or choose another port (0 picks a free one)")]
    PortTaken(SocketAddr),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("gave up waiting for {0}")]
    Timeout(String),
    #[error("the control port wants a password")]
    NeedsPassword,
    /// The control port understood a command and refused it.
    #[error("the control port answered {code} {message}")]
    Refused { code: u16, message: String },
    /// A circuit that was asked for could not be built, for the reason that the node gave.
    #[error("the circuit failed: {0}")]
    Circuit(String),
    /// The proxy understood a request, and says why it could not carry it out.
    #[error("the proxy could not connect: {0}")]
    Socks(&'static str),
    #[error("TLS with {host} failed: {cause}")]
    Tls { host: String, cause: io::Error },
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
