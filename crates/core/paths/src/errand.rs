//! The circuits that onion services and their visitors need, and the relays that those may have.
//!
//! Most such circuits end at a relay that somebody else has picked: the service, the visitor, or the
//! ring of directories. An attacker can so have any number built to a relay of his own, and learn
//! each one's last hop but one. Therefore three hops of our own choice come first, of which the
//! second is one of a few long-lived [vanguards](crate::vanguards). Those three are the *stem*.

use std::sync::Arc;

use pqntor_cell::create::NextHop;
use pqntor_directory::{Flags, NetDir, Position, Protocol, Protocols, Relay};
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};
use rand::Rng;

use crate::choice::Candidates;
use crate::rules::{NoPath, Requirement, Rules};

/// What a circuit does for an onion service or for its visitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// A visitor asks a directory for a descriptor.
    FetchDescriptor,
    /// A visitor sends its request to an introduction point.
    Introduce,
    /// A visitor waits at its rendezvous point, and then talks to the service.
    AwaitService,
    /// A service gives its descriptor to a directory.
    PublishDescriptor,
    /// A service waits at an introduction point.
    AwaitVisitors,
    /// A service goes to a visitor's rendezvous point, and then talks to the visitor.
    MeetVisitor,
}

/// The circuit that an errand needs.
#[derive(Clone, Debug)]
pub struct Route {
    pub errand: Errand,
    pub last: LastHop,
    /// For a service that doesn't hide: the last hop is the only one, if the directory lists it.
    pub is_direct: bool,
}

/// Where a route ends.
#[derive(Clone, Debug)]
pub enum LastHop {
    /// At any relay that can do the job, other than these.
    AnyBut(Vec<RsaId>),
    Listed(Arc<Relay>),
    /// Where a peer has said. If the directory lists that relay, only its entry is believed.
    Described {
        next: NextHop,
        ntor_key: [u8; 32],
    },
}

impl Route {
    /// A route that hides who takes it.
    pub fn hidden(errand: Errand, last: LastHop) -> Self {
        Self { errand, last, is_direct: false }
    }

    /// Whether the relay can be the last hop, where that is our own choice.
    pub(crate) fn may_end_at(&self, relay: &Relay) -> bool {
        let protocol = match self.errand {
            Errand::FetchDescriptor | Errand::PublishDescriptor => Protocol::HS_DIR,
            Errand::Introduce | Errand::AwaitVisitors => Protocol::HS_INTRO,
            Errand::AwaitService | Errand::MeetVisitor => Protocol::HS_REND,
        };
        let is_shunned = matches!(&self.last, LastHop::AnyBut(ids) if ids.contains(&relay.rsa_id));
        relay.protocols.supports(protocol)
            && !relay.flags.contains(Flags::MIDDLE_ONLY)
            && !is_shunned
    }
}

/// The relay that a peer has described.
pub(crate) fn described(
    directory: &NetDir,
    next: &NextHop,
    ntor_key: [u8; 32],
) -> Result<Arc<Relay>, NoPath> {
    let (rsa_id, ed25519_id) = (RsaId(next.rsa_id), next.ed25519_id.map(Ed25519Id));
    let listed = ed25519_id.and_then(|id| directory.by_ed25519_id(&id));
    if let Some(relay) = listed.or(directory.by_rsa_id(&rsa_id)) {
        return Ok(relay.clone());
    }
    let (ed25519_id, address) =
        ed25519_id.zip(next.addresses.first()).ok_or(NoPath::Undescribed)?;
    let keys = OnionPublicKeys::new(ntor_key);
    Ok(Arc::new(Relay {
        addresses: next.addresses.clone(),
        protocols: Protocols::default(),
        ..Relay::new("Unnamed", rsa_id, ed25519_id, *address, keys)
    }))
}

impl Rules {
    /// Draws a relay for any hop of an errand but the first: one that is `preferred`, if there is one.
    ///
    /// Families and networks play no part. The next hop sees the outcome of many draws, and would
    /// learn the guard from the relays that never come up.
    pub(crate) fn draw(
        &self,
        directory: &NetDir,
        fits: impl Fn(&Relay) -> bool,
        preferred: impl Fn(&Relay) -> bool,
        rng: &mut impl Rng,
    ) -> Option<Arc<Relay>> {
        let fits = |relay: &Relay| self.permits(relay, Position::Middle) && fits(relay);
        Candidates::new(directory, Position::Middle, fits).take_preferring(preferred, rng).cloned()
    }

    /// Whether a stem that starts with these relays must end at a post-quantum one.
    pub(crate) fn still_needs_pq(&self, start: &[&Relay]) -> bool {
        self.require == Requirement::Any && !start.iter().any(|relay| relay.is_pqntor())
    }
}
