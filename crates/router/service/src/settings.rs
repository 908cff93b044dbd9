//! What the torrc says about onion services.

use std::path::PathBuf;

use pqntor_host::Readers;
use pqntor_onion::service::{Mode, Options};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub services: Vec<Configured>,
    /// It holds for every service of the node, and can't be changed while that runs.
    pub mode: Mode,
    pub is_test_network: bool,
}

/// A service whose keys are in a `HiddenServiceDir`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Configured {
    pub folder: PathBuf,
    /// Who may read its `hostname`.
    pub readers: Readers,
    pub options: Options,
}
