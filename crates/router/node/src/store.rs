//! The data directory: private files that carry a format version and are replaced whole.
//!
//! Every call here blocks until the disk has answered.

#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

/// A data directory, locked against other processes until the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Store(Arc<Locked>);

/// Why a file could not be used. The message names the file and the remedy.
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
    #[error(
        "tor's identity cannot be kept without {}; put it there unencrypted, or choose another \
         DataDirectory",
        path.display()
    )]
    TorKeyMissing { path: PathBuf },
}

#[derive(Debug)]
struct Locked {
    path: PathBuf,
    lock: File,
    /// Two writers of one file would share its draft.
    writing: Mutex<()>,
}

const MAGIC: &str = "pqntor-format ";

impl Store {
    /// Opens the directory at `path`, and makes it if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        make_directory(path).map_err(Error::io("create", path))?;
        // tor locks the same file, so the two never share a directory either.
        let lock = path.join("lock");
        let lock = private().create(true).open(&lock).map_err(Error::io("open", &lock))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self(Arc::new(Locked { path: path.into(), lock, writing: ().into() }))),
            Err(TryLockError::WouldBlock) => Err(Error::InUse { path: path.into() }),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path)(cause)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// What [`Self::write`] last stored under `name`, in format `version` or an earlier one.
    pub fn read(&self, name: &str, version: u32) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let Some(mut bytes) = self.read_foreign(name)? else { return Ok(None) };
        let header = bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let (found, header_len) = (parse_header(header), header.len());
        let found = found.ok_or_else(|| self.damaged(name, "its first line names no format"))?;
        if found > version {
            return Err(Error::Newer { path: self.path().join(name), found, known: version });
        }
        bytes.drain(..header_len);
        Ok(Some(bytes))
    }

    /// Replaces the file `name`, which may lie in a folder. On failure the old one is intact.
    pub fn write(&self, name: &str, version: u32, body: &[u8]) -> Result<(), Error> {
        let bytes = Zeroizing::new([format!("{MAGIC}{version}\n").as_bytes(), body].concat());
        let path = self.path().join(name);
        let _writing = self.0.writing.lock();
        make_directory(folder_of(&path)).map_err(Error::io("write", &path))?;
        write_private(&path, &bytes)
    }

    /// As [`Self::read`], for JSON.
    pub fn load<T: DeserializeOwned>(&self, name: &str, version: u32) -> Result<Option<T>, Error> {
        let Some(body) = self.read(name, version)? else { return Ok(None) };
        // The parser's own message may quote a secret.
        serde_json::from_slice(&body)
            .map_err(|error| self.damaged(name, format!("at line {}", error.line() + 1)))
    }

    /// As [`Self::write`], for JSON.
    pub fn save(&self, name: &str, version: u32, value: &impl Serialize) -> Result<(), Error> {
        // Room for any key file: a buffer that grew would leave unwiped copies behind.
        let mut body = Zeroizing::new(Vec::with_capacity(8192));
        serde_json::to_writer_pretty(&mut *body, value)
            .map_err(|cause| Error::io("write", &self.path().join(name))(cause.into()))?;
        body.push(b'\n');
        self.write(name, version, &body)
    }

    /// As [`Self::save`], and then overwrites the secrets that the file held before.
    pub(crate) fn save_and_erase(
        &self,
        name: &str,
        version: u32,
        value: &impl Serialize,
    ) -> Result<(), Error> {
        let old = private().open(self.path().join(name));
        self.save(name, version, value)?;
        if let Err(cause) = old.and_then(erase)
            && cause.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("The old keys in {name} are deleted but not overwritten: {cause}");
        }
        Ok(())
    }

    /// Reads a file that has no format line.
    pub(crate) fn read_foreign(&self, name: &str) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        let path = self.path().join(name);
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(Zeroizing::new(bytes))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("read", &path)(cause)),
        }
    }

    pub(crate) fn damaged(&self, name: &str, cause: impl ToString) -> Error {
        Error::Damaged { path: self.path().join(name), cause: cause.to_string() }
    }
}

/// Replaces a file with one that only its owner can read. A crash leaves the old or the new one.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = draft_of(path);
    // A crash may have left a draft, and a failed write leaves one on a disk that is full.
    let _ = fs::remove_file(&draft);
    replace(path, &draft, bytes).map_err(|cause| {
        let _ = fs::remove_file(&draft);
        Error::io("write", path)(cause)
    })
}

impl Error {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child, forked but not yet started, holds a copy.
        let _ = self.lock.unlock();
    }
}

fn replace(path: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private().create_new(true).open(draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder_of(path))?.sync_all()
}

fn erase(mut file: File) -> io::Result<()> {
    let metadata = file.metadata()?;
    // A file that still has a name is someone's backup.
    if metadata.nlink() == 0 {
        io::copy(&mut io::repeat(0).take(metadata.len()), &mut file)?;
        file.sync_data()?;
    }
    Ok(())
}

/// Makes the folders that are missing, each one durably: keys are only as safe as their path.
fn make_directory(path: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|at| !at.as_os_str().is_empty() && !at.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    missing.into_iter().try_for_each(|made| File::open(folder_of(made))?.sync_all())
}

fn parse_header(line: &[u8]) -> Option<u32> {
    let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}');
    line.strip_prefix(MAGIC)?.trim_end().parse().ok()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_of(path: &Path) -> PathBuf {
    let mut draft = OsString::from(path);
    draft.push(".draft");
    draft.into()
}
