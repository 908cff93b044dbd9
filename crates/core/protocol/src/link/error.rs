//! Why a link handshake failed.

use pqntor_cell::Command;

use super::MAX_HANDSHAKE_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the peer sent a malformed {0} cell")]
    Malformed(Command),
    #[error("the peer sent cell {0} out of turn")]
    Unexpected(Command),
    #[error("the peer's handshake is longer than {MAX_HANDSHAKE_BYTES} bytes")]
    TooLong,
    /// The field names what the peer lacks.
    #[error("the peer does not support {0}")]
    Incompatible(&'static str),
    #[error("the peer sent no certificate of type {0}")]
    MissingCertificate(u8),
    #[error("the peer's certificates are not valid: {0}")]
    Certificate(#[from] pqntor_identity::Error),
    #[error("the relay's identity is {found}, not {expected}")]
    WrongIdentity { expected: String, found: String },
    #[error("the relay did not prove its post-quantum identity")]
    NoPqProof,
    #[error("the peer's {0} cell does not prove its identity in this TLS session")]
    BadProof(Command),
}

impl Error {
    /// Whether a genuine certificate seems to have expired, as happens when a clock is wrong.
    pub fn is_expiry(&self) -> bool {
        matches!(self, Self::Certificate(pqntor_identity::Error::Expired { .. }))
    }
}
