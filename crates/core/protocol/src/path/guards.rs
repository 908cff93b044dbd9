//! The few first hops that a client keeps to, so that few relays ever see its address.

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::NetDir;
use pqntor_identity::RsaId;

/// However many guards a local attacker blocks, a client tries no more than this.
const MAX_LISTED: usize = 20;
const LIFETIME: SignedDuration = SignedDuration::from_hours(120 * 24);

/// A client's guards, the most favoured first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guards(pub Vec<Guard>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub id: RsaId,
    /// The valid-after time of the consensus that it was drawn from.
    pub since: Timestamp,
}

impl Guards {
    pub(super) fn expire(&mut self, directory: &NetDir) {
        let now = directory.lifetime().valid_after;
        self.0.retain(|guard| now.duration_since(guard.since) < LIFETIME);
    }

    pub(super) fn has_room(&self, directory: &NetDir) -> bool {
        self.0.iter().filter(|guard| directory.by_rsa_id(&guard.id).is_some()).count() < MAX_LISTED
    }

    pub(super) fn adopt(&mut self, id: RsaId, directory: &NetDir) {
        if self.0.iter().all(|guard| guard.id != id) {
            self.0.push(Guard { id, since: directory.lifetime().valid_after });
        }
    }
}
