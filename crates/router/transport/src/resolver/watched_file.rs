//! A file of the system's that is parsed on first use, and again after each edit.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use pqntor_host::Tasks;
use tokio::sync::Mutex;

use super::lookup::LookupError;
use crate::network::is_shortage;

pub(super) struct WatchedFile<T> {
    path: PathBuf,
    parse: Arc<dyn Fn(&str) -> T + Send + Sync>,
    /// Locked while the file is read, so a crowd of lookups reads it once.
    loaded: Mutex<Option<Loaded<T>>>,
}

struct Loaded<T> {
    /// `None` if the file was missing.
    version: Option<Version>,
    value: Arc<T>,
}

/// Differs once a file has been written to or replaced.
#[derive(PartialEq, Eq)]
struct Version {
    inode: u64,
    len: u64,
    changed_s: i64,
    changed_ns: i64,
}

impl<T: Send + Sync + 'static> WatchedFile<T> {
    pub(super) fn new(path: PathBuf, parse: impl Fn(&str) -> T + Send + Sync + 'static) -> Self {
        Self { path, parse: Arc::new(parse), loaded: Mutex::default() }
    }

    /// A file that is missing or unreadable counts as empty. It is an error only if this host lacks
    /// the means to read it, since that says nothing of the file.
    pub(super) async fn current(&self, tasks: &Tasks) -> Result<Arc<T>, LookupError> {
        let mut loaded = self.loaded.lock().await;
        // The kernel has this in its cache, so it is not worth a thread.
        let version = fs::metadata(&self.path).ok().map(Version::from);
        if let Some(loaded) = loaded.as_ref().filter(|loaded| loaded.version == version) {
            return Ok(loaded.value.clone());
        }
        let (path, parse) = (self.path.clone(), self.parse.clone());
        let load = move || match fs::read(&path) {
            Ok(bytes) => Ok(parse(&String::from_utf8_lossy(&bytes))),
            Err(error) if is_shortage(&error) => Err(LookupError::Shortage),
            Err(error) => {
                tracing::warn!("cannot read {}: {error}", path.display());
                Ok(parse(""))
            }
        };
        let value = Arc::new(tasks.blocking(load).await?);
        *loaded = Some(Loaded { version, value: value.clone() });
        Ok(value)
    }
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        Self {
            inode: file.ino(),
            len: file.len(),
            changed_s: file.ctime(),
            changed_ns: file.ctime_nsec(),
        }
    }
}
