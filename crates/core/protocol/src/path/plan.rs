//! Decides each hop's handshake from the directory alone, so that no reply can weaken it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pqntor_directory::Relay;
use pqntor_handshake::Suite;

use super::{NoPath, Rules};

/// One CREATE, and as many EXTENDs as there are RELAY_EARLY cells, less one.
const MAX_HOPS: usize = 8;
const MAX_ONE_PASS_HOPS: usize = 3;

/// A relay of a path, and how the client agrees keys with it.
#[derive(Clone, Debug)]
pub struct Hop {
    pub relay: Arc<Relay>,
    pub suite: Suite,
    pub carriage: Carriage,
    /// Some hop before it is stock tor.
    pub follows_stock: bool,
}

/// Gives an enum the words by which users know its values.
macro_rules! worded {
    ($(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $type { $($(#[$doc])* $variant,)* }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("{text:?} is not one of {}", [$($word),*].join(", "))),
                }
            }
        }
    };
}

worded!(
    /// How a circuit is built.
    Build {
        #[default]
        Telescoping = "telescoping",
        OnePass = "one-pass",
    }
);

worded!(
    /// Which hops must be post-quantum.
    Requirement {
        #[default]
        All = "all",
        Any = "any",
        None = "none",
    }
);

worded!(
    /// How one hop's handshake travels.
    Carriage {
        #[default]
        Telescoping = "telescoping",
        OnePass = "one-pass",
        /// Inside the circuit, after ntor-v3, because the hop before is stock tor.
        Upgrade = "upgrade",
    }
);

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

impl Rules<'_> {
    /// The handshakes for this path, or the rule that it breaks.
    pub fn plan(&self, path: &[Arc<Relay>]) -> Result<Vec<Hop>, NoPath> {
        let longest = if self.build == Build::OnePass { MAX_ONE_PASS_HOPS } else { MAX_HOPS };
        if !(1..=longest).contains(&path.len()) {
            return Err(NoPath::Length(longest));
        }
        let mut hops: Vec<Hop> = Vec::new();
        for relay in path {
            if hops.iter().any(|hop| hop.relay.rsa_id == relay.rsa_id) {
                return Err(NoPath::Repeated(relay.nickname.clone()));
            }
            if let Some(option) = self.forbids_stock().filter(|_| !relay.is_pqntor()) {
                return Err(NoPath::StockHop { relay: relay.nickname.clone(), option });
            }
            let suite = if relay.is_pqntor() { self.suite } else { Suite::Ntor };
            let behind_stock = hops.last().is_some_and(|hop| !hop.relay.is_pqntor());
            let carriage = match self.build {
                Build::OnePass => Carriage::OnePass,
                Build::Telescoping if behind_stock && suite != Suite::Ntor => Carriage::Upgrade,
                Build::Telescoping => Carriage::Telescoping,
            };
            let follows_stock = hops.iter().any(|hop| !hop.relay.is_pqntor());
            hops.push(Hop { relay: relay.clone(), suite, carriage, follows_stock });
        }
        if self.require != Requirement::None && hops.iter().all(|hop| hop.suite == Suite::Ntor) {
            return Err(NoPath::NoPqHop);
        }
        Ok(hops)
    }

    /// The option, if any, that keeps stock relays out of every position.
    pub(super) fn forbids_stock(&self) -> Option<&'static str> {
        match (self.require, self.build) {
            (Requirement::All, _) => Some("PQRequire all"),
            (_, Build::OnePass) => Some("PQBuild one-pass"),
            _ => None,
        }
    }
}
