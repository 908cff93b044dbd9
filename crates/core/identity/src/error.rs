//! Why a key, signature or certificate was refused.

use jiff::Timestamp;

/// A refusal. The text in each variant names the object at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not an identifier; the field says what was expected.
    #[error("expected {0}")]
    BadId(&'static str),
    /// The bytes do not have the object's format.
    #[error("malformed {0}")]
    Malformed(&'static str),
    /// The signature was not made by the expected key over these bytes.
    #[error("bad signature on {0}")]
    BadSignature(&'static str),
    /// A genuine certificate, but of another kind or for another key.
    #[error("the {0} certifies something else")]
    WrongSubject(&'static str),
    /// A genuine certificate whose time is up, by the clock that the caller supplied.
    #[error("the {what} expired at {at}")]
    Expired { what: &'static str, at: Timestamp },
}
