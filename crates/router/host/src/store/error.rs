//! Why a file could not be used.

use std::io;
use std::path::{Path, PathBuf};

/// The message names the file and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}; check its permissions and the free space", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("another node is using {}; stop it, or choose another DataDirectory", path.display())]
    InUse { path: PathBuf },
    #[error("{} has format {found}, and this release reads {known}; upgrade pqntor", path.display())]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{} is damaged ({cause}); restore it, or remove it to start afresh", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} is missing, although {evidence}; restore it, or {remedy}", path.display())]
    Lost { path: PathBuf, evidence: String, remedy: &'static str },
    #[error(
        "tor's identity cannot be kept without {}; put it there unencrypted, or choose another \
         DataDirectory",
        path.display()
    )]
    TorKeyMissing { path: PathBuf },
}

impl Error {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
