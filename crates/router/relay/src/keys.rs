//! A relay's secret keys: the identities that last, and the keys that rotate.
//!
//! `docs/links-and-keys.md` lists the keys, their files and their lifetimes.

mod identity;
mod keyring;
mod lifetimes;
mod onion;
mod secret;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use pqntor_identity::SigningKey;
use pqntor_transport::tls::LinkKeys;

pub use self::identity::{Identity, Ids};
pub use self::keyring::Keyring;
pub use self::lifetimes::Lifetimes;
pub use self::onion::OnionKeys;
pub use self::secret::Secret;

/// The keys of a relay at one moment. A rotation makes a new value that shares what stayed.
#[derive(Clone)]
pub struct RelayKeys {
    pub identity: Arc<Identity>,
    pub signing: Arc<SigningKey>,
    /// The keys to publish.
    pub onion: Arc<OnionKeys>,
    /// Still accepted, for clients whose directory is older than the last rotation.
    pub previous_onion: Option<Arc<OnionKeys>>,
    pub link: Arc<LinkKeys>,
}

impl RelayKeys {
    pub fn ids(&self) -> Ids {
        self.identity.ids()
    }

    /// The onion keys that a handshake may use, the current ones first.
    pub fn onion_keys(&self) -> impl Iterator<Item = &Arc<OnionKeys>> {
        [&self.onion].into_iter().chain(&self.previous_onion)
    }
}
