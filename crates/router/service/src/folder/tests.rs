use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use pqntor_host::SystemFolders;
use pqntor_onion::{ClientSecretKey, KeyError};
use tempfile::TempDir;

use super::*;

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a key such as tor makes.
    fn imported() -> Self {
        let scratch = Self::new();
        scratch.write(SECRET_KEY, &IdentityKey::from_bytes(&[0x48; 64]).unwrap().to_file());
        scratch
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.file(name), bytes).unwrap();
    }

    fn open_as(&self, mode: Mode) -> Result<Contents, FileProblem> {
        let service = Configured { folder: self.0.path().into(), ..Configured::default() };
        open(&SystemFolders, &service, mode, &Random::system()).map_err(|error| match error {
            Error::File { problem, .. } => problem,
            other => panic!("{other}"),
        })
    }

    fn open(&self) -> Result<Contents, FileProblem> {
        self.open_as(Mode::Hidden)
    }
}

#[test]
fn a_folder_keeps_its_address_and_its_post_quantum_key() {
    for (scratch, is_committed) in [(Scratch::new(), true), (Scratch::imported(), false)] {
        let [first, second] = [(); 2].map(|()| scratch.open().unwrap().keys);
        assert_eq!((first.address(), first.pq_key()), (second.address(), second.pq_key()));
        assert_eq!(first.pq_key().is_committed(), is_committed);
        let hostname = fs::read_to_string(scratch.file(HOSTNAME)).unwrap();
        assert_eq!(hostname, format!("{}\n", first.address()));
    }
}

#[test]
fn a_damaged_key_stops_the_service_and_stays_as_it_is() {
    let scratch = Scratch::new();
    scratch.open().unwrap();
    let key = fs::read(scratch.file(SECRET_KEY)).unwrap();
    for index in [0, 32, 64, 95] {
        let mut damaged = key.clone();
        damaged[index] ^= 1;
        scratch.write(SECRET_KEY, &damaged);
        match scratch.open().err().unwrap() {
            FileProblem::Key(KeyError::Header(_)) => assert_eq!(index, 0),
            problem => assert!(matches!(problem, FileProblem::CommitmentLost), "{problem}"),
        }
        assert_eq!(fs::read(scratch.file(SECRET_KEY)).unwrap(), damaged);
    }
    scratch.write(SECRET_KEY, b"");
    assert!(matches!(scratch.open(), Err(FileProblem::Key(KeyError::Length { .. }))));
    fs::remove_file(scratch.file(SECRET_KEY)).unwrap();
    assert!(matches!(scratch.open(), Err(FileProblem::KeyMissing(_))));
    assert!(!scratch.file(SECRET_KEY).exists());
}

#[test]
fn damage_beside_an_imported_key_stops_the_service_too() {
    let scratch = Scratch::imported();
    scratch.open().unwrap();
    scratch.write(PQ_SEED, FORMAT);
    assert!(matches!(scratch.open(), Err(FileProblem::PqSeed)));
    scratch.write(SECRET_KEY, &IdentityKey::from_bytes(&[0x50; 64]).unwrap().to_file());
    assert!(matches!(scratch.open(), Err(FileProblem::OtherKey)));
}

#[test]
fn a_key_that_has_shown_its_place_never_hides_again() {
    let scratch = Scratch::new();
    scratch.open().unwrap();
    scratch.open_as(Mode::SingleOnion).unwrap();
    assert!(matches!(scratch.open(), Err(FileProblem::Exposed)));
    assert!(scratch.open_as(Mode::SingleOnion).is_ok());
}

#[test]
fn a_slip_in_a_clients_file_never_opens_the_service_to_all() {
    let scratch = Scratch::new();
    assert!(scratch.open().unwrap().clients.is_empty());
    let key = ClientSecretKey::generate(&mut Random::seeded(1).rng()).public();
    scratch.write("authorized_clients/alice.auth.txt", key.to_file().as_bytes());
    assert!(matches!(scratch.open(), Err(FileProblem::Misnamed)));
    scratch.write("authorized_clients/alice.auth", b"descriptor:x25519:");
    assert!(matches!(scratch.open(), Err(FileProblem::Client(_))));
    let as_typed = format!("\u{feff}descriptor:x25519:{key} \r\n\r\n").to_lowercase();
    scratch.write("authorized_clients/alice.auth", as_typed.as_bytes());
    assert_eq!(scratch.open().unwrap().clients, BTreeSet::from([key]));
}

#[test]
fn a_group_that_may_read_the_address_cannot_read_a_key_that_was_copied_in() {
    let scratch = Scratch::imported();
    fs::set_permissions(scratch.file(SECRET_KEY), fs::Permissions::from_mode(0o644)).unwrap();
    let folder = scratch.0.path().into();
    let service = Configured { folder, readers: Readers::Group, ..Configured::default() };
    open(&SystemFolders, &service, Mode::Hidden, &Random::system()).unwrap();
    let mode = |name| fs::metadata(scratch.file(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([SECRET_KEY, PQ_SEED, HOSTNAME].map(mode), [0o600, 0o600, 0o640]);
}
