//! Why a service can't be started. No message repeats a key or an address.

use std::io;
use std::path::PathBuf;

use pqntor_onion::{ClientKeyError, DescriptorError, KeyError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {} for an onion service: {problem}", path.display())]
    File { path: PathBuf, problem: FileProblem },
    #[error("this node already hosts an onion service with that key")]
    Duplicate,
    #[error("controllers have added {0} onion services, which is the most; remove one first")]
    TooMany(usize),
    #[error(transparent)]
    TooLarge(#[from] DescriptorError),
}

/// What is wrong with a file in a `HiddenServiceDir`, or with that folder.
#[derive(Debug, thiserror::Error)]
pub enum FileProblem {
    #[error(transparent)]
    System(#[from] io::Error),
    #[error("{0}. Restore it from a backup")]
    Key(#[from] KeyError),
    #[error(
        "the key is missing, though {0} beside it shows that there was one. Restore it, \
         or empty the folder to get a new address"
    )]
    KeyMissing(&'static str),
    #[error(
        "it does not belong to hs_ed25519_secret_key. Restore both from a backup, \
         or remove this file if you have put another key there"
    )]
    OtherKey,
    #[error(
        "the key is damaged: pq_committed beside it says that its address commits to a \
         post-quantum key, and it does not. Restore it from a backup, \
         or remove pq_committed if you have put another key there"
    )]
    CommitmentLost,
    #[error(
        "it is damaged, or from a later release. Restore it, or remove it to get a new \
         post-quantum key, with which visitors' PQOnionPin lines stop working"
    )]
    PqSeed,
    #[error(
        "its key has served a single onion service, which showed where it is. \
         Use a new folder for one that hides"
    )]
    Exposed,
    #[error(transparent)]
    Client(#[from] ClientKeyError),
    #[error(
        "it holds a client's key, but only names that end in .auth count, so everyone would be \
         let in. Rename it, or move it away if that is what you want"
    )]
    Misnamed,
    #[error(transparent)]
    TooLarge(#[from] DescriptorError),
    #[error("this node already hosts an onion service with the key that is in it")]
    Duplicate,
}
