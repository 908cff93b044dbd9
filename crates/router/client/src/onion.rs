//! Visits onion services, and builds the circuits that services need.

mod circuit;

pub use self::circuit::{ErrandError, OnionCircuit};
