//! Why a message of the introduction or the rendezvous is refused.

use pqntor_cell::Malformed;

/// A refusal. Each is the fault of whoever supplied the bytes, and is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MessageError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The sender lacks a key that it should have, or the message was changed or moved.
    #[error("{0} failed authentication")]
    Authentication(&'static str),
    /// An X25519 key is of low order.
    #[error("the peer's key is invalid")]
    InvalidKey,
    /// The client asks for an upgrade that this release lacks, and would accept nothing else.
    #[error("the client asks for the unknown upgrade {0:#06x}")]
    UnknownUpgrade(u16),
}
