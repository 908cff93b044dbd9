//! The file in which a user keeps an address's secret key.
//!
//! Ours is one line, `ED25519-V3:` and the key in base64, as the control port has it and as other
//! controllers store it. Tor's binary `hs_ed25519_secret_key` is read too.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pqntor_host::{Folders, SystemFolders};
use pqntor_onion::{IdentityKey, ServiceKeys};
use zeroize::Zeroizing;

use crate::Error;

const KIND: &str = "ED25519-V3:";

/// A key, and what its owner should know of its file.
#[derive(Debug)]
pub struct KeyFile {
    pub key: IdentityKey,
    /// Whether others than its owner may read it.
    pub is_exposed: bool,
}

/// The key of a new address, which commits to a post-quantum key.
pub fn new_key() -> IdentityKey {
    ServiceKeys::generate(&mut rand::rng()).identity().clone()
}

impl KeyFile {
    /// Reads the file, or makes it with a new key if it is missing. One that exists never changes.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let fault = |verb, cause: &dyn Display| {
            Error::Invalid(format!("cannot {verb} the key file {}: {cause}", path.display()))
        };
        let Some(bytes) = SystemFolders.read(path).map_err(|cause| fault("read", &cause))? else {
            let key = new_key();
            let line = Zeroizing::new(format!("{KIND}{}\n", *key.to_base64()));
            SystemFolders.create(path, line.as_bytes()).map_err(|cause| fault("make", &cause))?;
            return Ok(Self { key, is_exposed: false });
        };
        let key = parse(&bytes).map_err(|cause| {
            fault("use", &format!("{cause}; restore it, or name a new file for a new address"))
        })?;
        Ok(Self { key, is_exposed: path.metadata().is_ok_and(|file| file.mode() & 0o044 != 0) })
    }
}

/// No error repeats any of the file.
fn parse(bytes: &[u8]) -> Result<IdentityKey, String> {
    if bytes.starts_with(b"== ed25519v1-") {
        return IdentityKey::from_file(bytes).map_err(|error| error.to_string());
    }
    let text = str::from_utf8(bytes).map_err(|_| "it is not text in UTF-8")?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    // An editor or a mail program may have wrapped the line.
    let words = lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let text: Zeroizing<String> = Zeroizing::new(words.collect());
    let base64 = match text.split_once(':') {
        Some((kind, rest)) if kind.to_ascii_uppercase().ends_with(KIND.trim_end_matches(':')) => {
            rest
        }
        None if text.is_empty() => return Err("it is empty".into()),
        None => &text,
        Some(_) => return Err(format!("it does not begin with {KIND}")),
    };
    IdentityKey::from_base64(base64).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_missing_file_is_made_private_and_gives_the_same_address_later() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let made = KeyFile::open(&path).unwrap();
        assert!(ServiceKeys::committed(&made.key).is_some());
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        assert!(!KeyFile::open(&path).unwrap().is_exposed);

        fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        let read = KeyFile::open(&path).unwrap();
        assert_eq!((read.key.address(), read.is_exposed), (made.key.address(), true));
    }

    #[test]
    fn a_key_is_read_as_people_and_other_programs_save_it() {
        let key = ServiceKeys::from_seed(&[7; 32]).identity().clone();
        let text = key.to_base64().to_string();
        let (start, end) = text.split_at(60);
        for saved in [
            text.clone().into_bytes(),
            format!("\u{feff}ED25519-V3:{text}\r\n\r\n").into(),
            format!("# the wiki\n  ed25519-v3: {start}\n{end} ").into(),
            format!("250-PrivateKey=ED25519-V3:{text}\r\n").into(),
            key.to_file().to_vec(),
        ] {
            assert_eq!(parse(&saved).unwrap().address(), key.address());
        }
    }

    #[test]
    fn a_faulty_file_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let (path, key) = (folder.path().join("key"), ServiceKeys::from_seed(&[7; 32]));
        let text = key.identity().to_base64().to_string();
        for (saved, cause) in [
            (Vec::new(), "it is empty"),
            (format!("ED25519-V3:{}", &text[..40]).into(), "not 64 bytes"),
            (format!("RSA1024:{text}").into(), "does not begin with ED25519-V3:"),
            (b"\xff\xfeE\0D\0".into(), "UTF-8"),
            (key.address().to_key_file(), "not that kind of key"),
        ] {
            fs::write(&path, &saved).unwrap();
            let complaint = KeyFile::open(&path).unwrap_err().to_string();
            assert!(complaint.contains(cause) && !complaint.contains(&text[..8]), "{complaint}");
            assert_eq!(fs::read(&path).unwrap(), saved);
        }
    }
}
