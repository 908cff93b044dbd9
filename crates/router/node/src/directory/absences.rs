//! The admitted relays that the authority cannot reach, and why: the consensus just omits them.

use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;
use pqntor_directory::{Descriptor, Roster};
use pqntor_identity::RsaId;
use serde::{Deserialize, Serialize};

use super::server::printable;
use crate::tls::{self, Cause};

/// Where the authority serves them, as a JSON list. Nothing signs it.
pub const ABSENCES_PATH: &str = "/pqntor/absent";
/// Keeps the answer small.
const MAX_SERVED: usize = 64;

/// A relay whose latest probe failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absence {
    pub nickname: String,
    pub fingerprint: String,
    pub address: String,
    pub cause: Cause,
    pub detail: String,
}

#[derive(Default)]
pub(super) struct Absences(Mutex<BTreeMap<RsaId, Absence>>);

impl Absences {
    pub fn note(&self, relay: &Descriptor, outcome: &io::Result<()>) {
        let Err(error) = outcome else { return drop(self.0.lock().remove(&relay.rsa_id)) };
        let link_error = error.get_ref().and_then(|error| error.downcast_ref::<tls::Error>());
        let absence = Absence {
            nickname: relay.nickname.clone(),
            fingerprint: relay.rsa_id.to_string(),
            address: relay.addresses[0].to_string(),
            cause: link_error.map_or(Cause::Unreachable, tls::Error::cause),
            detail: printable(&error.to_string()),
        };
        self.0.lock().insert(relay.rsa_id, absence);
    }

    /// Forgets the relays that have left the roster.
    pub fn prune(&self, roster: &Roster) {
        self.0.lock().retain(|id, _| roster.descriptor(id).is_some());
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self.0.lock().values().take(MAX_SERVED).collect::<Vec<_>>()).to_string()
    }
}
