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
    #[error("cannot reach the onion service: {0}")]
    Onion(OnionFailure),
    #[error("the node offers {0} already; stop what has it, or use another key")]
    AlreadyServed(pqntor_onion::Address),
    #[error("nothing listens on {0}")]
    NotListening(String),
    #[error("TLS with {host} failed: {cause}")]
    Tls { host: String, cause: io::Error },
    #[error("the HTTP exchange failed: {0}")]
    Http(String),
    /// The other side does not speak the protocol that it should.
    #[error("{0}")]
    Peer(String),
}

/// Why a node could not connect to an onion service, as its SOCKS reply tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OnionFailure {
    #[error("its descriptor was not found; the service is not running, or not in this network")]
    NoDescriptor,
    #[error("its descriptor is invalid; it is damaged, or its keys are not those of the address")]
    InvalidDescriptor,
    #[error("every introduction point failed; the service may have stopped or be overloaded")]
    Introduction,
    #[error("the rendezvous failed; the service may be overloaded, so try again")]
    Rendezvous,
    #[error("it admits only visitors with a key; put yours in the client's ClientOnionAuthDir")]
    NoClientKey,
    #[error("it does not accept this client's key; ask its operator for the right one")]
    WrongClientKey,
    #[error("the client takes the address for mistyped; copy it again")]
    Address,
    #[error("the introduction points did not answer in time; try again")]
    IntroductionTimeout,
    #[error(
        "it lacks the post-quantum authentication that `pq.`, PQOnionRequire or PQOnionPin demands"
    )]
    NotPostQuantum,
    #[error("it answered, but that port is closed, or nothing listens behind it")]
    Port,
    /// The port lacks the flag `ExtendedErrors`, or the cause has no code of its own.
    #[error("the client gave no cause; `pqntor doctor --to URL` says at which step it fails")]
    Unspecified,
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
