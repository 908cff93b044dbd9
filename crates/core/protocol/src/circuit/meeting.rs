//! What an onion service and its visitor each bring to their rendezvous point.
//!
//! Their handshake starts outside the circuit, in the visitor's introduction. It ends here, with the
//! message that the rendezvous point passes on as it joins their two circuits.

use pqntor_handshake::upgrade::Offer;
use pqntor_handshake::{KeySeed, ServicePublicKey, ServiceSecretKey};
use rand::{CryptoRng, RngExt};
use zeroize::Zeroizing;

use super::request::UpgradeSeed;
use crate::features::NegotiatedFeatures;

/// What the visitor's introduction has asked for.
pub enum Terms<Key> {
    /// Tor's own. With no increment the windows are fixed.
    Classical { sendme_increment: Option<u8> },
    /// The two change to post-quantum keys before anything else, and never fall back.
    Upgraded(Key),
}

/// The visitor's part.
pub struct Visitor {
    pub(super) finish: Finish,
    pub(super) terms: Terms<ServicePublicKey>,
    pub(super) upgrade_seed: UpgradeSeed,
}

type Finish = Box<dyn FnOnce(&[u8]) -> Option<KeySeed> + Send>;

/// The service's part.
pub struct Host {
    /// The data of its RENDEZVOUS1.
    pub rendezvous1: Vec<u8>,
    pub seed: KeySeed,
    pub terms: Terms<(ServiceSecretKey, Offer)>,
}

impl Visitor {
    /// `finish` checks the data of a RENDEZVOUS2, and gives the keys if it is the service's.
    pub fn new(
        finish: impl FnOnce(&[u8]) -> Option<KeySeed> + Send + 'static,
        terms: Terms<ServicePublicKey>,
        rng: &mut impl CryptoRng,
    ) -> Self {
        Self { finish: Box::new(finish), terms, upgrade_seed: Zeroizing::new(rng.random()) }
    }
}

impl<Key> Terms<Key> {
    pub(super) fn features(&self) -> NegotiatedFeatures {
        match *self {
            Self::Classical { sendme_increment } => {
                NegotiatedFeatures::of_rendezvous(sendme_increment)
            }
            Self::Upgraded(_) => NegotiatedFeatures::UPGRADED_RENDEZVOUS,
        }
    }
}
