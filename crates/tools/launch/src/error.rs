//! What can go wrong in starting a network.

use std::io;
use std::path::PathBuf;

use crate::Death;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The plan is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error(transparent)]
    Store(#[from] pqntor_host::store::Error),
    #[error("{0}")]
    Died(Death),
    #[error("gave up waiting for {0}")]
    Timeout(String),
    #[error("{} made no keys for {name}: {said}", .tor.display())]
    NoStockKeys { tor: PathBuf, name: String, said: String },
    /// A port could not be had, or a node's port did not answer as it should.
    #[error(transparent)]
    Client(#[from] pqntor_clients::Error),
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
