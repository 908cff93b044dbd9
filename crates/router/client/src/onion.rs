//! Visits onion services, and builds the circuits that services need.

mod circuit;
mod keys;
mod sites;
mod visit;

pub use self::circuit::{ErrandError, OnionCircuit};
pub use self::keys::{ClientKeys, Credential, KeyFolderError};
pub use self::sites::VisitOutcome;
pub(crate) use self::sites::{Sites, Visitation};
