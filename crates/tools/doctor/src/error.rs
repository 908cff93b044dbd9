//! Why a diagnosis could not be made. A fault that it finds is a result, not an error.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's torrc, or their request, is at fault.
    #[error("{0}")]
    Invalid(String),
    /// A relay's stored keys could not be read.
    #[error(transparent)]
    Store(#[from] pqntor_host::store::Error),
    #[error("cannot make a temporary folder: {0}")]
    TemporaryFolder(io::Error),
    /// The client that tries circuits could not start.
    #[error("{0}")]
    TrialClient(String),
    #[error("gave up waiting for a second copy of the directory")]
    NoDirectory,
    #[error("the circuit failed: {0}")]
    Circuit(String),
    /// A running client's control port did not answer as it should.
    #[error(transparent)]
    Control(#[from] pqntor_clients::Error),
}
