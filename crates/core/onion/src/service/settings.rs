//! All that a service is told besides its keys, and the descriptor that follows from it.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use pqntor_cell::create::NextHop;
use rand::CryptoRng;

use super::options::Options;
use crate::calendar::Period;
use crate::client_auth::ClientPublicKey;
use crate::contact::{Contact, IntroPoint};
use crate::descriptor::{Descriptor, DescriptorError, Publication};
use crate::hs_ntor::IntroKeys;
use crate::keys::ServiceKeys;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub options: Options,
    /// Those who may visit. With none, everyone may who knows the address.
    pub clients: BTreeSet<ClientPublicKey>,
    pub mode: Mode,
    /// The node's `TestingTorNetwork`, which bears on the calendar.
    pub is_test_network: bool,
}

/// Whether a service hides where it is. Its visitors do in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Hidden,
    /// It goes straight to its introduction and rendezvous points.
    SingleOnion,
}

impl Settings {
    /// Fails if the descriptor could come out larger than directories take.
    pub fn check_size(
        &self,
        keys: &ServiceKeys,
        rng: &mut impl CryptoRng,
    ) -> Result<(), DescriptorError> {
        // The most points fit while no client is listed.
        if self.clients.is_empty() {
            return Ok(());
        }
        let addresses = vec![(Ipv4Addr::LOCALHOST, 1).into(), (Ipv6Addr::LOCALHOST, 1).into()];
        let widest = NextHop { addresses, rsa_id: [0; 20], ed25519_id: Some([0; 32]) };
        let point = IntroKeys::generate(rng).intro_point(Contact::new(&widest, [0; 32]));
        let publication = Publication {
            identity: keys.identity(),
            period: Period { number: 0, minutes: 1 },
            revision: u64::MAX,
            clients: &Vec::from_iter(self.clients.iter().copied()),
            now: Timestamp::UNIX_EPOCH,
        };
        let points = vec![point; self.options.points.into()];
        self.descriptor(keys, points, Some(u8::MAX)).seal(&publication, rng).map(drop)
    }

    pub(super) fn descriptor(
        &self,
        keys: &ServiceKeys,
        intro_points: Vec<IntroPoint>,
        sendme_increment: Option<u8>,
    ) -> Descriptor {
        let single_onion = self.mode == Mode::SingleOnion;
        Descriptor {
            intro_points,
            sendme_increment,
            single_onion,
            pq_key: Some(keys.pq_key().clone()),
        }
    }

    pub(super) fn shuts_out_any_of(&self, old: &Self) -> bool {
        !self.clients.is_empty()
            && (old.clients.is_empty() || !old.clients.is_subset(&self.clients))
    }
}
