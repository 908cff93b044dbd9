//! Why a link could not be opened.

use std::io;

use pqntor_protocol::link;
use serde::{Deserialize, Serialize};

use super::HANDSHAKE_TIMEOUT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("the peer closed the connection during the handshake")]
    Closed,
    #[error("the handshake took more than {} s", HANDSHAKE_TIMEOUT.as_secs())]
    Timeout,
    #[error("the TLS handshake failed: {0}")]
    Tls(rustls::Error),
    #[error("{0}; our clock is ahead, or the peer's is behind")]
    Expired(link::Error),
    #[error(transparent)]
    Link(link::Error),
}

/// What an operator should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The connection could not be made, broke or stalled.
    Unreachable,
    /// Someone answered, and did not prove the identity expected.
    WrongKey,
    /// The peer's certificates have expired by our clock.
    Clock,
    /// What answered does not speak our protocol.
    Protocol,
}

impl Error {
    pub fn cause(&self) -> Cause {
        use link::Error::{BadProof, Certificate, MissingCertificate, NoPqProof, WrongIdentity};
        match self {
            Self::Io(_) | Self::Closed | Self::Timeout => Cause::Unreachable,
            Self::Expired(_) => Cause::Clock,
            Self::Link(WrongIdentity { .. } | NoPqProof | BadProof(_))
            | Self::Link(Certificate(_) | MissingCertificate(_))
            | Self::Tls(rustls::Error::InvalidCertificate(_)) => Cause::WrongKey,
            Self::Link(_) | Self::Tls(_) => Cause::Protocol,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(error) => Self::Tls(error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Closed,
            Err(error) => Self::Io(error),
        }
    }
}

impl From<link::Error> for Error {
    fn from(error: link::Error) -> Self {
        if error.is_expiry() { Self::Expired(error) } else { Self::Link(error) }
    }
}
