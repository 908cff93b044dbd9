//! What controllers are told of onion services.

use pqntor_identity::RsaId;
use pqntor_onion::service::{Mode, Port, Progress};
use pqntor_onion::{Address, BlindedKey, PqKey};

#[derive(Clone, Debug)]
pub struct Status {
    pub address: Address,
    pub pq_key: PqKey,
    pub mode: Mode,
    pub authorized_clients: usize,
    pub progress: Progress,
    pub ports: Vec<PortStatus>,
}

#[derive(Clone, Debug)]
pub struct PortStatus {
    pub port: Port,
    /// Why the latest connection to its target failed, if it did.
    pub problem: Option<String>,
}

/// A step of one descriptor's way to one directory.
#[derive(Clone, Debug)]
pub struct UploadEvent {
    pub address: Address,
    pub blinded_key: BlindedKey,
    pub directory: RsaId,
    pub nickname: String,
    pub stage: UploadStage,
}

/// Every start is followed by one of the others, unless the service is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UploadStage {
    Started,
    Accepted,
    Rejected,
    /// The directory was not reached, or gave no verdict.
    Failed,
}
