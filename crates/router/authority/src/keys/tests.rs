//! The signing key across months, restarts, wrong clocks and a disk that fails.

use std::fs;

use tempfile::TempDir;

use super::*;

struct Host {
    folder: TempDir,
    store: Store,
    keys: AuthorityKeys,
}

/// What a stock client would cache.
#[derive(Debug, PartialEq)]
struct Published {
    key: RsaId,
    certificate: String,
}

fn day(days: i32) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + DAY * days
}

impl Host {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let keys = AuthorityKeys::load_or_create(&store, &Random::system()).unwrap();
        Self { folder, store, keys }
    }

    fn restart(&mut self) -> Result<(), Error> {
        AuthorityKeys::load_or_create(&self.store, &Random::system()).map(|keys| self.keys = keys)
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn publish(&mut self, today: i32) -> Published {
        self.keys.rotate(&self.store, &Random::system(), day(today)).ok();
        let (key, certificate) = self.keys.signing_key(day(today), day(today + 1)).unwrap();
        assert!(certificate.expires() >= day(today + 1));
        Published { key: key.public().id(), certificate: certificate.text().into() }
    }
}

#[test]
fn a_key_serves_sixty_days_under_one_certificate_however_often_the_authority_restarts() {
    let mut host = Host::new();
    let (backup, first_key) =
        (fs::read(host.path(AUTHORITY)).unwrap(), host.keys.signing.public().id());
    let (mut last, mut changes) = (host.publish(0), Vec::new());
    assert_eq!(last.key, first_key);
    for today in (10..=130).step_by(10) {
        host.restart().unwrap();
        let next = host.publish(today);
        assert_eq!(next.key == last.key, next.certificate == last.certificate);
        changes.extend((next.key != last.key).then_some(today));
        last = next;
    }
    assert_eq!(changes, [60, 120]);
    assert_eq!(fs::read(host.path(AUTHORITY)).unwrap(), backup);
}

#[test]
fn a_key_whose_certificates_are_not_on_record_is_replaced_at_once() {
    let mut host = Host::new();
    let (v3ident, before) = (host.keys.v3ident(), host.publish(0));
    fs::remove_file(host.path(SIGNING)).unwrap();
    host.restart().unwrap();
    assert_ne!(host.publish(1).key, before.key);
    assert_eq!(host.keys.v3ident(), v3ident);
}

#[test]
fn a_key_certified_under_a_clock_that_ran_ahead_is_replaced() {
    let mut host = Host::new();
    let ahead = host.publish(300);
    assert_ne!(host.publish(0).key, ahead.key);
}

#[test]
fn a_key_that_cannot_be_stored_signs_nothing() {
    let mut host = Host::new();
    let (first, obstacle) = (host.publish(0), host.path("keys/authority-signing.draft"));
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(host.publish(89), first);
    assert_eq!(host.publish(95).key, first.key);

    fs::remove_dir(&obstacle).unwrap();
    let second = host.publish(96);
    assert_ne!(second.key, first.key);
    host.restart().unwrap();
    assert_eq!(host.publish(97), second);
}

#[test]
fn a_damaged_or_lost_file_stops_the_authority_and_is_left_alone() {
    let mut host = Host::new();
    for path in [AUTHORITY, SIGNING].map(|name| host.path(name)) {
        let text = fs::read_to_string(&path).unwrap();
        let renamed = text.replace(&host.keys.v3ident().to_string(), "nobody");
        let bad_key = text.replace("\"signing\": \"MII", "\"signing\": \"AAA");
        for damaged in ["", "pqntor-format 1\nnull", &text[..text.len() / 2], &renamed, &bad_key] {
            fs::write(&path, damaged).unwrap();
            assert!(matches!(host.restart(), Err(Error::Damaged { .. })));
            assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
        }
        fs::write(&path, text).unwrap();
    }
    fs::remove_file(host.path(AUTHORITY)).unwrap();
    assert!(matches!(host.restart(), Err(Error::Lost { .. })));
    assert!(!host.path(AUTHORITY).exists());
}
