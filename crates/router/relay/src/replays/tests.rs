//! No request is answered twice, whatever becomes of the process, the keys and the clock.

use std::fs;

use pqntor_host::Random;
use tempfile::TempDir;

use super::*;
use crate::keys::{Keyring, Lifetimes};

const NOW: i64 = 1_800_000_000;
const AHEAD: i64 = NOW + 5 * 3600;

struct Relay {
    folder: TempDir,
    store: Store,
    ring: Keyring,
    replays: Replays,
}

impl Relay {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::start(Store::open(folder.path()).unwrap(), folder)
    }

    fn start(store: Store, folder: TempDir) -> Self {
        let now = Timestamp::constant(NOW, 0);
        let ring =
            Keyring::open(store.clone(), Random::system(), Lifetimes::default(), now).unwrap();
        let replays = Replays::open(store.clone(), ring.subscribe()).unwrap();
        Self { folder, store, ring, replays }
    }

    fn restarted(self) -> Self {
        Self::start(self.store, self.folder)
    }

    /// For the current onion keys.
    fn request(&self, valid_after: i64, tag: u8) -> Request {
        let onion_key = *self.ring.subscribe().borrow().onion.secret.public().ntor();
        Request { onion_key, valid_after, h1: [tag; 32] }
    }

    fn admits(&self, request: Request) -> bool {
        self.replays.record(NOW, &request)
    }

    /// What the relay's tasks do when it gets a consensus.
    fn review(&mut self) {
        self.replays.review(NOW + MAX_LEAD);
        self.ring.rotate(Timestamp::constant(NOW, 0)).unwrap();
        self.replays.review(NOW + MAX_LEAD);
    }
}

#[test]
fn a_request_is_refused_again_after_a_restart() {
    let relay = Relay::new();
    let request = relay.request(NOW, 1);
    assert!(relay.admits(request) && !relay.admits(request));

    let mut relay = relay.restarted();
    relay.review();
    assert_eq!(relay.request(NOW, 1).onion_key, request.onion_key);
    assert!(!relay.admits(request) && relay.admits(relay.request(NOW + 1, 2)));
}

#[test]
fn old_times_cost_one_write_between_them() {
    let relay = Relay::new();
    let stored = || relay.store.load::<Floors>(FILE, VERSION).unwrap().map(|it| it.latest);
    assert!(!relay.admits(relay.request(NOW - MAX_AGE, 1)));
    assert_eq!(stored(), None);
    for age in [9, 8] {
        assert!(relay.admits(relay.request(NOW - age, 1)));
        assert_eq!(stored(), Some(NOW));
    }
}

#[test]
fn a_floor_that_is_ahead_stays_with_its_keys_and_new_keys_take_over() {
    let relay = Relay::new();
    let answered = [relay.request(NOW, 1), relay.request(AHEAD, 2)];
    assert!(answered.iter().all(|request| relay.admits(*request)));
    let mut relay = relay.restarted();
    assert!(!relay.admits(relay.request(NOW + 1, 3)));

    relay.review();
    let relay = relay.restarted();
    let new = relay.request(NOW + 1, 3);
    assert!(relay.admits(new));
    let relay = relay.restarted();
    assert!(!answered.iter().chain([&new]).any(|request| relay.admits(*request)));
    assert!(relay.admits(relay.request(NOW + 2, 4)));
}

#[test]
fn a_floor_of_format_1_holds_for_all_stored_keys() {
    let mut relay = Relay::new();
    let for_previous = relay.request(NOW, 1);
    relay.ring.rotate(Timestamp::constant(NOW + 14 * 86_400, 0)).unwrap();
    relay.store.save(FILE, 1, &NOW).unwrap();
    let relay = relay.restarted();
    assert!(!relay.admits(for_previous) && !relay.admits(relay.request(NOW, 1)));
    assert!(relay.admits(relay.request(NOW + 1, 1)));
    assert!(!relay.restarted().admits(for_previous));
}

#[test]
fn keys_that_come_back_from_a_backup_answer_nothing_twice() {
    let mut relay = Relay::new();
    let (path, request) = (relay.folder.path().join("keys/onion"), relay.request(NOW, 1));
    let backup = fs::read(&path).unwrap();
    assert!(relay.admits(request));
    for weeks in [2, 4] {
        relay.ring.rotate(Timestamp::constant(NOW + weeks * 7 * 86_400, 0)).unwrap();
    }
    assert!(relay.admits(relay.request(NOW, 2)));
    fs::write(&path, backup).unwrap();
    assert!(!relay.restarted().admits(request));
}

#[test]
fn nothing_is_answered_while_its_time_cannot_be_stored() {
    let relay = Relay::new();
    fs::create_dir(relay.folder.path().join("one-pass-floor.draft")).unwrap();
    assert!(!relay.admits(relay.request(NOW, 1)) && !relay.admits(relay.request(NOW, 2)));
}
