//! Keys across restarts, rotations, wrong clocks and a disk that fails.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use pqntor_host::store::{Error, Store};
use pqntor_host::{Environment, Random};
use pqntor_identity::{Ed25519KeyPair, RsaKeyPair, RsaSize};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use tempfile::TempDir;

use super::lifetimes::DAY;
use super::*;

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn day(days: u32) -> Timestamp {
    START + days * DAY
}

fn open(dir: &TempDir, now: Timestamp) -> Result<Keyring, Error> {
    Keyring::open(Store::open(dir.path())?, Random::system(), Lifetimes::default(), now)
}

fn keys(ring: &Keyring) -> Arc<RelayKeys> {
    ring.subscribe().borrow().clone()
}

fn seeds(ring: &Keyring) -> Vec<[u8; 32]> {
    keys(ring).onion_keys().map(|keys| *keys.secret.seed()).collect()
}

fn new_relay(now: Timestamp) -> (TempDir, Keyring) {
    let dir = tempfile::tempdir().unwrap();
    let ring = open(&dir, now).unwrap();
    (dir, ring)
}

#[test]
fn a_restart_keeps_the_identity_and_the_onion_keys() {
    let (dir, mut ring) = new_relay(START);
    ring.rotate(day(14)).unwrap();
    let (ids, before) = (keys(&ring).ids(), seeds(&ring));
    assert!(keys(&ring).onion_keys().all(|keys| keys.fresh));
    drop(ring);

    let ring = open(&dir, day(15)).unwrap();
    assert_eq!((keys(&ring).ids(), seeds(&ring)), (ids, before));
    assert!(keys(&ring).onion_keys().all(|keys| !keys.fresh));
}

#[test]
fn each_key_rotates_at_its_own_age() {
    let (_dir, mut ring) = new_relay(START);
    let mut watcher = ring.subscribe();
    ring.rotate(START + DAY / 2).unwrap();
    assert!(!watcher.has_changed().unwrap());

    let (mut signing, mut onion) = (Vec::new(), Vec::new());
    for today in 1..=31 {
        let old = watcher.borrow_and_update().clone();
        ring.rotate(day(today)).unwrap();
        let new = watcher.borrow().clone();
        assert!(!Arc::ptr_eq(&old.link, &new.link));
        assert!(old.signing.cert.verify_signing_key(day(today + 7)).is_ok());
        signing.extend((old.signing.key.id() != new.signing.key.id()).then_some(today));
        onion.extend((old.onion.secret.seed() != new.onion.secret.seed()).then_some(today));
    }
    assert_eq!((signing, onion), (vec![30], vec![14, 28]));
}

#[test]
fn an_old_onion_key_serves_through_the_overlap_and_is_then_gone() {
    let (dir, mut ring) = new_relay(START);
    let (seed, in_memory) = (seeds(&ring)[0], Arc::downgrade(&keys(&ring).onion));
    let on_disk = || {
        fs::read_to_string(dir.path().join("keys/onion")).unwrap().contains(&STANDARD.encode(seed))
    };
    for today in [14, 20] {
        ring.rotate(day(today)).unwrap();
        assert_eq!(seeds(&ring)[1], seed);
        assert!(on_disk());
    }
    ring.rotate(day(21)).unwrap();
    assert!(!on_disk());
    assert!(in_memory.upgrade().is_none());
}

#[test]
fn an_onion_key_that_cannot_be_stored_is_not_published() {
    let (dir, ring) = new_relay(START);
    let (before, obstacle) = (seeds(&ring), dir.path().join("keys/onion.draft"));
    fs::create_dir(&obstacle).unwrap();
    drop(ring);

    let mut ring = open(&dir, day(14)).unwrap();
    assert!(ring.rotate(day(60)).is_err());
    assert_eq!(seeds(&ring), before);
    assert!(keys(&ring).signing.cert.verify_signing_key(day(60)).is_ok());

    fs::remove_dir(&obstacle).unwrap();
    ring.rotate(day(60)).unwrap();
    assert_eq!(seeds(&ring)[1..], before);
}

/// A limit on file size stops a child process part of the way through its write.
#[test]
fn a_kill_in_the_middle_of_a_write_loses_no_key() {
    const DIRECTORY: &str = "PQNTOR_TEST_VICTIM";
    if let Some(path) = env::var_os(DIRECTORY) {
        for (resource, limit) in [(Resource::Core, Some(0)), (Resource::Fsize, Some(100))] {
            setrlimit(resource, Rlimit { current: limit, maximum: limit }).unwrap();
        }
        let store = Store::open(path.as_ref()).unwrap();
        return Keyring::open(store, Random::system(), Lifetimes::default(), START)
            .unwrap()
            .rotate(day(14))
            .unwrap();
    }
    let (dir, ring) = new_relay(START);
    let before = (keys(&ring).ids(), seeds(&ring));
    drop(ring);

    let mut child = Command::new(env::current_exe().unwrap());
    child.arg("a_kill_in_the_middle_of_a_write").env(DIRECTORY, dir.path());
    assert_eq!(child.output().unwrap().status.signal(), Some(Signal::XFSZ.as_raw()));
    assert_eq!(fs::metadata(dir.path().join("keys/onion.draft")).unwrap().len(), 100);

    let mut ring = open(&dir, day(14)).unwrap();
    assert_eq!((keys(&ring).ids(), seeds(&ring)), before);
    ring.rotate(day(14)).unwrap();
}

#[test]
fn key_files_of_format_1_open() {
    let dir = tempfile::tempdir().unwrap();
    let rsa = RsaKeyPair::generate(RsaSize::Bits1024, &mut Random::system().rng());
    let pq_id = "pq1:vBWgufwyB4dez2jQAydq8dd08FWLJRpySvjtjtNqu2g";
    let identity = serde_json::json!({
        "fingerprint": rsa.public().id().to_string(),
        "ed25519_id": Ed25519KeyPair::from_seed(&[2; 32]).id().to_string(),
        "pq_id": pq_id,
        "rsa": STANDARD.encode(rsa.to_der()),
        "tap": STANDARD.encode(rsa.to_der()),
        "ml_dsa": STANDARD.encode([1; 32]),
        "ed25519": STANDARD.encode([2; 32]),
    });
    let onion = serde_json::json!({
        "current": { "created": "2027-01-15T08:00:00Z", "seed": STANDARD.encode([3; 32]) },
        "previous": null,
    });
    fs::create_dir(dir.path().join("keys")).unwrap();
    for (name, json) in [("keys/identity", identity), ("keys/onion", onion)] {
        fs::write(dir.path().join(name), format!("pqntor-format 1\n{json}")).unwrap();
    }
    let ring = open(&dir, day(1)).unwrap();
    assert_eq!(keys(&ring).ids().pq.to_string(), pq_id);
    assert_eq!((seeds(&ring), keys(&ring).onion.created), (vec![[3; 32]], START));
}

#[test]
fn a_boot_in_1970_keeps_the_keys_and_recovers_when_the_clock_is_set() {
    let (dir, ring) = new_relay(START);
    let before = seeds(&ring);
    drop(ring);

    let mut ring = open(&dir, Timestamp::UNIX_EPOCH).unwrap();
    ring.rotate(Timestamp::UNIX_EPOCH).unwrap();
    assert!(keys(&ring).signing.cert.verify_signing_key(day(1)).is_err());
    ring.rotate(day(1)).unwrap();
    assert!(keys(&ring).signing.cert.verify_signing_key(day(1)).is_ok());
    assert_eq!(seeds(&ring), before);
}

#[test]
fn a_clock_that_ran_ahead_neither_prolongs_a_key_nor_drops_the_one_that_clients_know() {
    let (_dir, mut ring) = new_relay(START);
    let listed = seeds(&ring)[0];
    ring.rotate(day(9000)).unwrap();
    ring.rotate(START).unwrap();
    assert_eq!(seeds(&ring)[1], listed);
    assert_eq!(keys(&ring).onion.created, START);
    assert!(keys(&ring).signing.cert.expires() < day(40));
}

#[test]
fn the_tap_key_changes_with_the_onion_keys_and_outlives_a_restart() {
    let (dir, mut ring) = new_relay(START);
    let tap = |ring: &Keyring| keys(ring).onion.tap.as_ref().unwrap().public().id();
    let [first, second] = [14, 28].map(|today| {
        ring.rotate(day(today)).unwrap();
        tap(&ring)
    });
    assert_ne!(first, second);
    drop(ring);
    assert_eq!(tap(&open(&dir, day(29)).unwrap()), second);
}

#[test]
fn a_damaged_key_file_is_reported_and_left_alone() {
    let (dir, ring) = new_relay(START);
    let identity_seed = *keys(&ring).identity.hybrid.ml_dsa_seed();
    let files = [("keys/identity", identity_seed), ("keys/onion", seeds(&ring)[0])];
    drop(ring);
    for (name, seed) in files {
        let path = dir.path().join(name);
        let text = fs::read_to_string(&path).unwrap();
        let with_seed = |json: &str| text.replace(&format!("{:?}", STANDARD.encode(seed)), json);
        let other_seed = format!("{:?}", STANDARD.encode([0; 32]));
        let bad_seeds = [&other_seed, "\"AAAA\"", "7", "null"].map(with_seed);
        let bad_bodies = ["", "null", "{}", "[]"].map(|body| format!("pqntor-format 1\n{body}"));
        let cut = [0, text.len() / 2].map(|length| text[..length].to_owned());
        for damaged in bad_seeds.iter().chain(&bad_bodies).chain(&cut) {
            fs::write(&path, damaged).unwrap();
            assert!(matches!(open(&dir, START), Err(Error::Damaged { .. })), "{damaged}");
            assert_eq!(&fs::read_to_string(&path).unwrap(), damaged);
        }
        fs::write(&path, text).unwrap();
    }
}

#[test]
fn a_link_to_nothing_is_not_taken_for_a_missing_key() {
    for name in ["keys", "keys/identity", "keys/onion"] {
        let (dir, _) = new_relay(START);
        let (link, volume) = (dir.path().join(name), dir.path().join("volume"));
        fs::rename(&link, dir.path().join("unmounted")).unwrap();
        symlink(&volume, &link).unwrap();
        assert!(matches!(open(&dir, START), Err(Error::Io { .. })));

        fs::rename(dir.path().join("unmounted"), &volume).unwrap();
        open(&dir, START).unwrap().rotate(day(14)).unwrap();
        assert!(link.is_symlink());
    }
}

#[test]
fn a_relay_that_has_lost_its_identity_does_not_make_another() {
    let (dir, _) = new_relay(START);
    fs::remove_file(dir.path().join("keys/identity")).unwrap();
    assert!(matches!(open(&dir, START), Err(Error::Lost { .. })));
    fs::remove_file(dir.path().join("keys/onion")).unwrap();
    fs::write(dir.path().join("keys/ed25519_master_id_secret_key"), "").unwrap();
    assert!(matches!(open(&dir, START), Err(Error::TorKeyMissing { .. })));
    assert!(!dir.path().join("keys/identity").exists());
}

#[test]
fn a_relay_takes_over_both_of_tors_identities_or_does_not_start() {
    let dir = tempfile::tempdir().unwrap();
    let rsa = RsaKeyPair::generate(RsaSize::Bits1024, &mut Random::system().rng());
    let body = STANDARD.encode(rsa.to_der());
    let pem = format!("-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----\n");
    fs::create_dir(dir.path().join("keys")).unwrap();
    fs::write(dir.path().join("keys/secret_id_key"), pem).unwrap();
    assert!(matches!(open(&dir, START), Err(Error::TorKeyMissing { .. })));

    let file = [&b"== ed25519v1-secret: type0 ==\0\0\0"[..], &[0x48; 64]].concat();
    fs::write(dir.path().join("keys/ed25519_master_id_secret_key"), file).unwrap();
    let ids = keys(&open(&dir, START).unwrap()).ids();
    assert_eq!(ids.rsa, rsa.public().id());
    assert_eq!(ids.ed25519, Ed25519KeyPair::from_expanded(&[0x48; 64]).id());
    assert_eq!(keys(&open(&dir, START).unwrap()).ids(), ids);
}

#[tokio::test]
async fn a_running_keyring_follows_the_wall_clock() {
    let (_dir, ring) = new_relay(Timestamp::UNIX_EPOCH);
    let mut watcher = ring.subscribe();
    let env = Environment::system();
    env.tasks.spawn(ring.run(env.clone()));
    watcher.changed().await.unwrap();
    assert!(watcher.borrow().signing.cert.verify_signing_key(env.clock.now()).is_ok());
}
