//! The admitted relays that the authority cannot reach, and why: the consensus just omits them.

use pqntor_transport::tls::Cause;
use serde::{Deserialize, Serialize};

/// Where the authority serves them, as a JSON list. Nothing signs it.
pub const ABSENCES_PATH: &str = "/pqntor/absent";

/// A relay whose latest probe failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Absence {
    pub nickname: String,
    pub fingerprint: String,
    pub address: String,
    pub cause: Cause,
    pub detail: String,
}
