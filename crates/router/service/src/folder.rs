//! A `HiddenServiceDir`: tor's files, and ours beside them, which tor ignores.
//!
//! A key that is there is never replaced, and none is made while anything shows that there was one.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use pqntor_host::{Folders, Random, Readers};
use pqntor_onion::service::Mode;
use pqntor_onion::{Address, ClientPublicKey, IdentityKey, ServiceKeys};
use rand::RngExt;
use zeroize::Zeroizing;

use crate::error::{Error, FileProblem};
use crate::settings::Configured;

const SECRET_KEY: &str = "hs_ed25519_secret_key";
const PUBLIC_KEY: &str = "hs_ed25519_public_key";
const HOSTNAME: &str = "hostname";
const CLIENTS: &str = "authorized_clients";
const EXPOSED: &str = "onion_service_non_anonymous";
/// Without it, one damaged bit would make a committed key pass for an imported one.
const COMMITTED: &str = "pq_committed";
/// The seed of an imported key's ML-KEM key.
const PQ_SEED: &str = "pq_secret_key";
const FORMAT: &[u8] = b"pqntor-format 1\n";

/// What a folder holds.
pub(crate) struct Contents {
    pub(crate) keys: ServiceKeys,
    pub(crate) clients: BTreeSet<ClientPublicKey>,
}

struct Folder<'a> {
    disk: &'a dyn Folders,
    path: &'a Path,
}

/// Gives a folder its key before any node runs, unless it has one, and tells its address.
pub fn prepare_folder(disk: &dyn Folders, path: &Path, random: &Random) -> Result<Address, Error> {
    let service = Configured { folder: path.into(), ..Configured::default() };
    Ok(open(disk, &service, Mode::Hidden, random)?.keys.address())
}

/// Reads a service's folder, and first makes whatever a new one lacks.
pub(crate) fn open(
    disk: &dyn Folders,
    service: &Configured,
    mode: Mode,
    random: &Random,
) -> Result<Contents, Error> {
    let folder = Folder { disk, path: &service.folder };
    if service.readers == Readers::Group {
        // A key that was copied in may have had only the folder's mode to guard it.
        for name in [SECRET_KEY, PQ_SEED] {
            disk.make_private(&folder.path.join(name))
                .map_err(|cause| folder.fault(name, cause))?;
        }
    }
    let prepared = disk.prepare(folder.path, service.readers);
    prepared.map_err(|cause| Error::File { path: folder.path.into(), problem: cause.into() })?;
    let clients = folder.clients()?;
    let keys = folder.keys(random)?;
    folder.check_exposure(mode)?;
    let hostname = format!("{}\n", keys.address());
    folder.update(HOSTNAME, hostname.as_bytes(), service.readers)?;
    Ok(Contents { keys, clients })
}

impl Folder<'_> {
    fn keys(&self, random: &Random) -> Result<ServiceKeys, Error> {
        let identity = match self.read(SECRET_KEY)? {
            Some(file) => IdentityKey::from_file(&file).map_err(|it| self.fault(SECRET_KEY, it))?,
            None => self.make_key(random)?,
        };
        let committed = ServiceKeys::committed(&identity);
        if committed.is_none() && self.read(COMMITTED)?.is_some() {
            return Err(self.fault(SECRET_KEY, FileProblem::CommitmentLost));
        }
        self.check_public_key(identity.address())?;
        let Some(keys) = committed else {
            return Ok(ServiceKeys::imported(identity, &*self.pq_seed(random)?));
        };
        self.update(COMMITTED, FORMAT, Readers::Owner)?;
        Ok(keys)
    }

    fn make_key(&self, random: &Random) -> Result<IdentityKey, Error> {
        for trace in [PUBLIC_KEY, HOSTNAME, COMMITTED, PQ_SEED] {
            if self.read(trace)?.is_some_and(|file| !file.is_empty()) {
                return Err(self.fault(SECRET_KEY, FileProblem::KeyMissing(trace)));
            }
        }
        let identity = ServiceKeys::generate(&mut random.for_keys()).identity().clone();
        self.create(SECRET_KEY, &identity.to_file())?;
        Ok(identity)
    }

    /// It is all that can show damage to an imported key.
    fn check_public_key(&self, address: Address) -> Result<(), Error> {
        match self.read(PUBLIC_KEY)? {
            None => self.create(PUBLIC_KEY, &address.to_key_file()),
            Some(file) if Address::from_key_file(&file) == Ok(address) => Ok(()),
            Some(_) => Err(self.fault(PUBLIC_KEY, FileProblem::OtherKey)),
        }
    }

    fn pq_seed(&self, random: &Random) -> Result<Zeroizing<[u8; 32]>, Error> {
        let Some(file) = self.read(PQ_SEED)? else {
            let seed = Zeroizing::new(random.for_keys().random::<[u8; 32]>());
            self.create(PQ_SEED, &Zeroizing::new([FORMAT, &*seed].concat()))?;
            return Ok(seed);
        };
        let seed = file.strip_prefix(FORMAT).and_then(|seed| seed.try_into().ok());
        seed.map(Zeroizing::new).ok_or_else(|| self.fault(PQ_SEED, FileProblem::PqSeed))
    }

    fn check_exposure(&self, mode: Mode) -> Result<(), Error> {
        match (mode, self.read(EXPOSED)?) {
            (Mode::Hidden, Some(_)) => Err(self.fault(EXPOSED, FileProblem::Exposed)),
            (Mode::SingleOnion, None) => self.create(EXPOSED, b""),
            _ => Ok(()),
        }
    }

    /// A key that can't be read stops the service: leaving the only one out would let everyone in.
    fn clients(&self) -> Result<BTreeSet<ClientPublicKey>, Error> {
        let folder = self.path.join(CLIENTS);
        let names =
            self.disk.prepare(&folder, Readers::Owner).and_then(|()| self.disk.list(&folder));
        let (mut clients, mut misnamed) = (BTreeSet::new(), None);
        for name in names.map_err(|cause| self.fault(CLIENTS, cause))? {
            let name = format!("{CLIENTS}/{name}");
            if name.to_ascii_lowercase().ends_with(".auth") {
                clients.insert(self.client(&name)?);
                continue;
            }
            let path = self.path.join(&name);
            tracing::warn!("{} is ignored, as its name does not end in .auth", path.display());
            misnamed = misnamed.or(self.client(&name).is_ok().then_some(name));
        }
        match misnamed.filter(|_| clients.is_empty()) {
            Some(name) => Err(self.fault(&name, FileProblem::Misnamed)),
            None => Ok(clients),
        }
    }

    fn client(&self, name: &str) -> Result<ClientPublicKey, Error> {
        let file = self.read(name)?.unwrap_or_default();
        ClientPublicKey::from_file(&String::from_utf8_lossy(&file))
            .map_err(|it| self.fault(name, it))
    }

    fn read(&self, name: &str) -> Result<Option<Zeroizing<Vec<u8>>>, Error> {
        self.disk.read(&self.path.join(name)).map_err(|cause| self.fault(name, cause))
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.disk.create(&self.path.join(name), bytes).map_err(|cause| self.fault(name, cause))
    }

    fn update(&self, name: &str, bytes: &[u8], readers: Readers) -> Result<(), Error> {
        let updated = self.disk.update(&self.path.join(name), bytes, readers);
        updated.map_err(|cause| self.fault(name, cause))
    }

    fn fault(&self, name: &str, problem: impl Into<FileProblem>) -> Error {
        Error::File { path: self.path.join(name), problem: problem.into() }
    }
}
