//! Link, circuit and stream state machines of pqntor.
//!
//! Internal to `pqntor`: this interface may change in any release.

pub mod circuit;
pub mod link;
pub mod path;
pub mod replay;
pub mod socks;

pub use path::Build;
