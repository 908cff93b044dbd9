//! A node's secret keys: the identities that last, and the keys that rotate.
//!
//! `docs/links-and-keys.md` lists the keys, their files and their lifetimes.

mod identity;
mod keyring;
mod onion;
mod secret;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pqntor_directory::check_clock;
pub use pqntor_identity::SigningKey;
use pqntor_protocol::link::Credentials;

pub use self::identity::{AuthorityKeys, Identity, Ids};
pub use self::keyring::Keyring;
pub use self::onion::OnionKeys;
use crate::tls;

/// The keys of a relay at one moment. A rotation makes a new value that shares what stayed.
#[derive(Clone)]
pub struct RelayKeys {
    pub identity: Arc<Identity>,
    pub signing: Arc<SigningKey>,
    /// The keys to publish.
    pub onion: Arc<OnionKeys>,
    /// Still accepted, for clients whose directory is older than the last rotation.
    pub previous_onion: Option<Arc<OnionKeys>>,
    pub(crate) link: Arc<LinkKeys>,
}

/// How long each key is in use before the next takes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    pub signing: Duration,
    pub link: Duration,
    pub onion: Duration,
    /// For how much longer certificates stay valid, and a replaced onion key is accepted.
    pub overlap: Duration,
}

pub(crate) struct LinkKeys {
    pub(crate) credentials: Credentials,
    pub(crate) tls: tls::ServerKeys,
}

const DAY: Duration = Duration::from_hours(24);

impl RelayKeys {
    pub fn ids(&self) -> Ids {
        self.identity.ids()
    }

    /// The onion keys that a handshake may use, the current ones first.
    pub fn onion_keys(&self) -> impl Iterator<Item = &Arc<OnionKeys>> {
        [&self.onion].into_iter().chain(&self.previous_onion)
    }
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { signing: 30 * DAY, link: DAY, onion: 14 * DAY, overlap: 7 * DAY }
    }
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// Whether a key made at `created` has served for `lifetime`.
fn is_due(created: Timestamp, lifetime: Duration, now: Timestamp) -> bool {
    // A key made by a clock that ran ahead would otherwise stay for ever. A clock that
    // shows 1970 is no reason to drop any.
    let from_the_future = created > later(now, DAY) && check_clock(now).is_ok();
    now >= later(created, lifetime) || from_the_future
}
