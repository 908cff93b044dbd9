//! Turns an inventory into a folder from which Ansible deploys the network.

mod ansible;
mod service;
#[cfg(test)]
mod tests;
mod torrc;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pqntor_identity::RsaId;
use pqntor_node::keys::{AuthorityKeys, Identity, Ids};
use pqntor_node::store::{Store, write_private};

use self::service::Service;
use self::torrc::Roster;
use crate::error::Trying;
use crate::inventory::HostEntry;
use crate::{Error, Inventory, Role};

/// Opens every file that is ours to replace.
const HEADER: &str = "# Written by `pqntor init`. Change the inventory and run that again.\n";
const HOSTS: &str = "hosts";
const INVENTORY_COPY: &str = "inventory.toml";

/// What [`write`] has done.
#[derive(Debug)]
pub struct Written {
    pub hosts: Vec<WrittenHost>,
    /// Folders of hosts that the inventory no longer lists. Their keys are left alone.
    pub retired: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct WrittenHost {
    pub name: String,
    pub folder: PathBuf,
    /// The names of its systemd units.
    pub units: Vec<String>,
    pub relay: Option<Credentials>,
}

/// The public side of a relay's keys.
#[derive(Clone, Copy, Debug)]
pub struct Credentials {
    pub ids: Ids,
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
        let relay = host.relay_role().map(|role| credentials(&store, role)).transpose()?;
        let units = Service::on(host).map(Service::unit_name).collect();
        Ok(WrittenHost { name: host.name().into(), folder, units, relay })
    };
    let hosts: Vec<_> = inventory.hosts().iter().map(prepare).collect::<Result<_, Error>>()?;
    let roster = Roster::new(inventory, hosts.iter().map(|host| host.relay));
    for (host, written) in inventory.hosts().iter().zip(&hosts) {
        write_host(inventory, &roster, host, &written.folder)?;
    }
    for (name, text) in shared.into_iter().chain([(torrc::JOIN, roster.join())]) {
        put(&dir.join(name), &text)?;
    }
    Ok(Written { retired: retired(&dir.join(HOSTS), &hosts)?, hosts, warnings })
}

/// In lower case, so that a change of case alone keeps the keys.
fn folder_of(host: &HostEntry) -> String {
    format!("{HOSTS}/{}", host.name().to_ascii_lowercase())
}

fn credentials(store: &Store, role: Role) -> Result<Credentials, Error> {
    let is_new = !store.path().join("keys/identity").exists();
    let ids = Identity::load_or_create(store)?.ids();
    let authority = (role == Role::Authority).then(|| AuthorityKeys::load_or_create(store));
    Ok(Credentials { ids, v3_identity: authority.transpose()?.map(|keys| keys.v3ident()), is_new })
}

fn write_host(
    inventory: &Inventory,
    roster: &Roster,
    host: &HostEntry,
    folder: &Path,
) -> Result<(), Error> {
    let mut files: Vec<_> =
        Service::on(host).map(|it| (it.unit_name(), it.unit(inventory, host))).collect();
    for node in inventory.nodes_on(host) {
        files.push((Service::of(node.role).torrc_name(), roster.torrc(host, &node)));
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
                fs::remove_file(&path).trying(|| format!("remove {}", path.display()))?;
            }
            None => {}
        }
    }
    Ok(())
}

fn put(path: &Path, text: &str) -> Result<(), Error> {
    Ok(write_private(path, format!("{HEADER}{text}").as_bytes())?)
}

fn check_is_ours(path: &Path) -> Result<(), Error> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(text) if !text.starts_with(HEADER.trim_end().as_bytes()) => {
            Err(Error::Invalid(format!(
                "{} was not written by init; move it away, or choose another --out",
                path.display()
            )))
        }
        read => read.map(drop).trying(|| format!("read {}", path.display())),
    }
}

fn retired(root: &Path, hosts: &[WrittenHost]) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(root).trying(|| format!("read {}", root.display()))?;
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| folder.is_dir() && hosts.iter().all(|host| host.folder != *folder));
    folders.sort();
    Ok(folders)
}
