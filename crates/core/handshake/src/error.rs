//! The ways a handshake fails, by whose fault it is.

/// Why a handshake failed. No variant carries a secret, so all are safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer's message has an impossible length or layout.
    #[error("malformed handshake message")]
    Malformed,
    /// A public key has the wrong length, is out of range, or is of low order.
    #[error("invalid public key")]
    InvalidKey,
    /// The peer lacks the secret it should have, or the message was changed on its way.
    #[error("the handshake failed authentication")]
    Authentication,
    /// The request names another relay.
    #[error("the request is for another relay")]
    WrongRelay,
    /// The request names an onion key that this relay doesn't hold.
    #[error("the request is for an unknown onion key")]
    UnknownOnionKey,
    /// The relay publishes no onion key for the suite that the caller chose.
    #[error("the relay has no onion key for this suite")]
    MissingOnionKey,
    /// The caller's own callback declined the client's message.
    #[error("the relay refused the client's extensions")]
    Refused,
    /// A cryptographic library failed for a reason of its own, such as having no entropy.
    #[error("the cryptographic library failed")]
    Backend,
    /// The caller asked for something that the protocol can't carry.
    #[error("unsupported use of the handshake: {0}")]
    Unsupported(&'static str),
}
