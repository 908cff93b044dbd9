//! An onion service's key, which is made here so that its address outlasts its host.

use std::path::Path;

use pqntor_host::{Random, SystemFolders};
use pqntor_onion::Address;

use crate::Error;

/// The files in a host's `keys/` that go into the service's `HiddenServiceDir`. The node derives the rest.
pub(super) const FILES: [&str; 2] = ["hs_ed25519_secret_key", "hs_ed25519_public_key"];

/// Where visitors find a host's onion service.
#[derive(Clone, Copy, Debug)]
pub struct OnionAddress {
    pub address: Address,
    /// Whether its key was made just now.
    pub is_new: bool,
}

/// Loads the key that an earlier run made, or makes one.
pub(super) fn make_key(host_folder: &Path) -> Result<OnionAddress, Error> {
    let keys = host_folder.join("keys");
    let is_new = !keys.join(FILES[0]).exists();
    let address = pqntor_service::prepare_folder(&SystemFolders, &keys, &Random::system());
    Ok(OnionAddress { address: address.map_err(|it| Error::Invalid(it.to_string()))?, is_new })
}
