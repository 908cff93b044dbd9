//! One step of a planned circuit.

use std::sync::Arc;

use pqntor_directory::Relay;
use pqntor_handshake::Suite;

/// A relay of a path, and how the client agrees keys with it.
#[derive(Clone, Debug)]
pub struct Hop {
    pub relay: Arc<Relay>,
    pub suite: Suite,
    pub carriage: Carriage,
    /// Some hop before it is stock tor.
    pub follows_stock: bool,
}

/// How one hop's handshake travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Carriage {
    /// Through the hops before it, once they are open. Each hop costs a round trip.
    Telescoping,
    /// In one nested request with all the other hops' handshakes.
    OnePass,
    /// Inside the circuit, after ntor-v3, because the hop before is stock tor and can't pass on a
    /// request as large as ours.
    Upgrade,
}

impl Hop {
    /// The kind of onion key whose secret the relay must hold to finish the handshake.
    pub fn authentication(&self) -> &'static str {
        match (self.suite, self.carriage) {
            (Suite::Ntor, _) => "x25519",
            (Suite::Hybrid, _) | (_, Carriage::Upgrade) => "x25519+ml-kem",
            (Suite::Unauth512, _) => "none",
            _ => "ml-kem",
        }
    }
}
