//! Keeps an exit from being a one-hop proxy, which would make it worth seizing.

use std::time::Duration;

use pqntor_cell::stream::EndReason;
use tokio::time::timeout;

use crate::link::Link;

/// How long a stream waits for a consensus that lists the previous hop.
const PATIENCE: Duration = Duration::from_secs(5);

/// Passes a link from a listed relay. The reasons for refusing any other are tor's.
pub(super) async fn check(link: &Link) -> Result<(), EndReason> {
    if link.peer.is_none() {
        return Err(EndReason::TORPROTOCOL);
    }
    let directory = &link.context.directory;
    let mut netdir = directory.netdir();
    if link.note_listing() {
        return Ok(());
    }
    // The client may hold a newer consensus than this relay.
    directory.refresh();
    let listed = async { while netdir.changed().await.is_ok() && !link.note_listing() {} };
    timeout(PATIENCE, listed).await.ok();
    link.note_listing().then_some(()).ok_or(EndReason::MISC)
}
