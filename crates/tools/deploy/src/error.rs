//! Why an inventory could not be read, or its folder not written.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's inventory, or their choice of folder, is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot {verb} {}: {cause}", .path.display())]
    File { verb: &'static str, path: PathBuf, cause: io::Error },
    /// Keys or a file could not be stored.
    #[error(transparent)]
    Store(#[from] pqntor_host::store::Error),
}

/// For `map_err`: says what was being done to which file.
pub(crate) fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File { verb, path: path.to_owned(), cause }
}
