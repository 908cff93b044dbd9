//! Turns an inventory into a folder from which Ansible deploys the network.
//!
//! The folder has the playbook at its top, and one folder for each host under `hosts/`. Keys are made
//! here and not on the hosts, because each torrc has to name other hosts' keys.

mod ansible;
mod onion;
mod service;
#[cfg(test)]
mod tests;
mod torrc;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pqntor_authority::AuthorityKeys;
use pqntor_host::store::write_private;
use pqntor_host::{Random, Store};
use pqntor_identity::RsaId;
use pqntor_launch::Role;
use pqntor_relay::keys::{Identity, Ids};

pub use self::onion::OnionAddress;
use self::service::Service;
use self::torrc::Membership;
use crate::error::cannot;
use crate::inventory::{Duty, HostEntry};
use crate::{Error, Inventory};

/// Opens every file that is ours to replace.
const HEADER: &str = "# Written by `pqntor init`. Change the inventory and run that again.\n";
const HOSTS: &str = "hosts";
const INVENTORY_COPY: &str = "inventory.toml";

/// What [`write()`] has done.
#[derive(Debug)]
pub struct Written {
    pub hosts: Vec<WrittenHost>,
    /// Folders of hosts that the inventory no longer lists. Their keys are left alone.
    pub retired: Vec<PathBuf>,
    /// What the node's own parser said of the user's torrc lines.
    pub warnings: Vec<String>,
}

/// One host's part of the folder.
#[derive(Debug)]
pub struct WrittenHost {
    pub name: String,
    pub folder: PathBuf,
    /// The names of its systemd units.
    pub units: Vec<String>,
    /// `None` if the host runs no relay, since a client has no identity.
    pub relay: Option<PublicKeys>,
    /// `None` if the host runs no onion service.
    pub onion: Option<OnionAddress>,
}

/// The public side of a relay's keys.
#[derive(Clone, Copy, Debug)]
pub struct PublicKeys {
    pub ids: Ids,
    /// The authority's `v3ident`: the hash of the key that vouches for its lists of relays.
    pub v3_identity: Option<RsaId>,
    /// Whether they were made just now.
    pub is_new: bool,
}

/// Writes the folder, or brings it up to date. Keys that are there already stay. This blocks.
pub fn write(inventory: &Inventory, dir: &Path) -> Result<Written, Error> {
    let warnings = torrc::check(inventory)?;
    let shared = ansible::files(inventory);
    for name in shared.iter().map(|(name, _)| *name).chain([torrc::JOIN]) {
        check_is_ours(&dir.join(name))?;
    }

    let prepare = |host: &HostEntry| {
        let folder = dir.join(folder_of(host));
        let store = Store::open(&folder)?;
        let relay = host.relay_role().map(|role| make_keys(&store, role)).transpose()?;
        let onion = host.has(Duty::Service).then(|| onion::make_key(&folder)).transpose()?;
        let units = Service::on(host).map(Service::unit_name).collect();
        Ok(WrittenHost { name: host.name().into(), folder, units, relay, onion })
    };
    let hosts: Vec<_> = inventory.hosts().iter().map(prepare).collect::<Result<_, Error>>()?;
    let membership = Membership::new(inventory, hosts.iter().map(|host| host.relay));
    for (host, written) in inventory.hosts().iter().zip(&hosts) {
        write_host(inventory, &membership, host, &written.folder)?;
    }
    for (name, text) in shared.into_iter().chain([(torrc::JOIN, membership.join())]) {
        put(&dir.join(name), &text)?;
    }
    Ok(Written { retired: retired(&dir.join(HOSTS), &hosts)?, hosts, warnings })
}

/// In lower case, so that a change of case alone keeps the keys.
fn folder_of(host: &HostEntry) -> String {
    format!("{HOSTS}/{}", host.name().to_ascii_lowercase())
}

/// Loads the keys that an earlier run made, and makes those that are missing.
fn make_keys(store: &Store, role: Role) -> Result<PublicKeys, Error> {
    let is_new = !store.path().join("keys/identity").exists();
    let ids = Identity::load_or_create(store, &Random::system())?.ids();
    let authority =
        (role == Role::Authority).then(|| AuthorityKeys::load_or_create(store, &Random::system()));
    Ok(PublicKeys { ids, v3_identity: authority.transpose()?.map(|keys| keys.v3ident()), is_new })
}

/// Writes a host's units and torrcs, and removes those of services that it no longer runs.
fn write_host(
    inventory: &Inventory,
    membership: &Membership,
    host: &HostEntry,
    folder: &Path,
) -> Result<(), Error> {
    let mut files: Vec<_> =
        Service::on(host).map(|it| (it.unit_name(), it.unit(inventory, host))).collect();
    for node in inventory.nodes_on(host) {
        files.push((Service::of(node.role).torrc_name(), membership.torrc(host, &node)));
    }
    if Service::on(host).any(Service::needs_inventory) {
        files.push((INVENTORY_COPY.into(), inventory.text.clone()));
    }
    let possible = Service::ALL.into_iter().flat_map(|it| [it.unit_name(), it.torrc_name()]);
    for name in possible.chain([INVENTORY_COPY.into()]) {
        let path = folder.join(&name);
        check_is_ours(&path)?;
        match files.iter().find(|(wanted, _)| *wanted == name) {
            Some((_, text)) => put(&path, text)?,
            None if path.exists() => {
                fs::remove_file(&path).map_err(cannot("remove", &path))?;
            }
            None => {}
        }
    }
    Ok(())
}

fn put(path: &Path, text: &str) -> Result<(), Error> {
    Ok(write_private(path, format!("{HEADER}{text}").as_bytes())?)
}

/// Refuses a file without our header, so that a wrong `--out` destroys nobody's work.
fn check_is_ours(path: &Path) -> Result<(), Error> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(text) if !text.starts_with(HEADER.trim_end().as_bytes()) => {
            Err(Error::Invalid(format!(
                "{} was not written by init; move it away, or choose another --out",
                path.display()
            )))
        }
        read => read.map(drop).map_err(cannot("read", path)),
    }
}

/// The folders under `root` that belong to none of these hosts.
fn retired(root: &Path, hosts: &[WrittenHost]) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(root).map_err(cannot("read", root))?;
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| folder.is_dir() && hosts.iter().all(|host| host.folder != *folder));
    folders.sort();
    Ok(folders)
}
