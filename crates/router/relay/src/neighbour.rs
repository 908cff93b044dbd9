//! The node that a circuit came from, and whether the directory lists it.
//!
//! An exit serves only circuits that came from a listed relay. Otherwise it would be a one-hop proxy,
//! which knows both user and destination, and so is worth seizing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pqntor_cell::stream::EndReason;
use pqntor_dirsync::Directory;
use pqntor_onion::relay::Origin;
use pqntor_protocol::link::Peer;
use tokio::time::timeout;

/// How long a stream waits for a consensus that lists the previous hop.
const PATIENCE: Duration = Duration::from_secs(5);

/// The other end of one link.
pub(crate) struct Neighbour {
    /// `None` for a client.
    pub(crate) peer: Option<Peer>,
    was_listed: AtomicBool,
}

impl Neighbour {
    pub(crate) fn new(peer: Option<Peer>) -> Self {
        Self { peer, was_listed: AtomicBool::new(false) }
    }

    /// For onion services, as in tor, whoever has proved an identity on the link counts as a relay.
    pub(crate) fn origin(&self) -> Origin {
        if self.peer.is_some() { Origin::Relay } else { Origin::Client }
    }

    /// Whether the directory lists it, or did at an earlier call. So a relay that the authority
    /// loses sight of keeps the links that it has.
    pub(crate) fn note_listing(&self, directory: &Directory) -> bool {
        let Some(peer) = &self.peer else { return false };
        let is_listed = self.was_listed.load(Relaxed)
            || (directory.netdir().borrow().as_ref())
                .is_some_and(|netdir| netdir.by_ed25519_id(&peer.ed25519).is_some());
        self.was_listed.fetch_or(is_listed, Relaxed) || is_listed
    }

    /// Passes a listed relay. The reasons for refusing any other are tor's.
    pub(crate) async fn check_listed(&self, directory: &Directory) -> Result<(), EndReason> {
        if self.peer.is_none() {
            return Err(EndReason::TORPROTOCOL);
        }
        let mut netdir = directory.netdir();
        if self.note_listing(directory) {
            return Ok(());
        }
        // The client may hold a newer consensus than this relay.
        directory.refresh();
        let listed =
            async { while netdir.changed().await.is_ok() && !self.note_listing(directory) {} };
        timeout(PATIENCE, listed).await.ok();
        self.note_listing(directory).then_some(()).ok_or(EndReason::MISC)
    }
}
