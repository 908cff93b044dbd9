//! What is stored comes back, and a failed write loses nothing.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use super::*;

fn store() -> (tempfile::TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir.path().join("data")).unwrap();
    (dir, store)
}

#[test]
fn files_are_private_and_come_back() {
    let (_dir, store) = store();
    assert!(store.read("keys/one", 1).unwrap().is_none());
    store.write("keys/one", 1, b"first\nsecond").unwrap();
    assert_eq!(**store.read("keys/one", 1).unwrap().unwrap(), *b"first\nsecond");

    let mode = |name| fs::metadata(store.path().join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "keys", "keys/one"].map(mode), [0o700, 0o700, 0o600]);
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let (_dir, store) = store();
    let path = store.path().to_owned();
    assert!(matches!(Store::open(&path), Err(Error::InUse { .. })));
    drop(store);
    assert!(Store::open(&path).is_ok());
}

#[test]
fn earlier_formats_are_read_and_later_ones_refused() {
    let (_dir, store) = store();
    store.save("state", 2, &[7]).unwrap();
    assert_eq!(store.load("state", 3).unwrap(), Some([7]));
    assert!(matches!(store.read("state", 1), Err(Error::Newer { found: 2, known: 1, .. })));
}

#[test]
fn a_file_that_an_editor_saved_still_opens() {
    let (_dir, store) = store();
    fs::write(store.path().join("state"), "\u{feff}pqntor-format 1\r\n[7]\r\n\r\n").unwrap();
    assert_eq!(store.load("state", 1).unwrap(), Some([7]));
}

#[test]
fn damage_is_reported_without_the_contents() {
    let (_dir, store) = store();
    for text in
        ["", "pqntor-format 1\nnull", "[7]", "pqntor-format 1\n[7", "pqntor-format 1\n\"hunter2\""]
    {
        fs::write(store.path().join("state"), text).unwrap();
        let error = store.load::<[u8; 1]>("state", 1).unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }), "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn an_interrupted_or_failed_write_keeps_the_old_file() {
    let (_dir, store) = store();
    let draft = store.path().join("state.draft");
    store.save("state", 1, &1).unwrap();
    fs::write(&draft, "pqntor-for").unwrap();
    assert_eq!(store.load("state", 1).unwrap(), Some(1));
    store.save("state", 1, &2).unwrap();
    assert!(!draft.exists());

    fs::create_dir(&draft).unwrap();
    assert!(matches!(store.save_and_erase("state", 1, &3), Err(Error::Io { .. })));
    assert_eq!(store.load("state", 1).unwrap(), Some(2));
}

#[test]
fn replaced_secrets_are_overwritten_but_backups_are_not() {
    let (dir, store) = store();
    let (path, backup) = (store.path().join("key"), dir.path().join("backup"));
    store.save("key", 1, &"first").unwrap();
    let old = File::open(&path).unwrap();
    store.save_and_erase("key", 1, &"second").unwrap();
    assert_eq!(io::read_to_string(old).unwrap(), "\0".repeat(24));

    fs::hard_link(&path, &backup).unwrap();
    store.save_and_erase("key", 1, &"third").unwrap();
    assert!(fs::read_to_string(backup).unwrap().contains("second"));
}
