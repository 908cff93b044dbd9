//! Gets a relay's descriptor to one authority, and again whenever the consensus lacks it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use pqntor_directory::Descriptor;
use tokio::time::sleep;

use super::Error;
use super::backoff::Backoff;
use super::describe::Own;
use super::source::Source;
use super::state::State;

pub(super) async fn run(state: Arc<State>, authority: Source, mut own: Own) {
    loop {
        let descriptor = own.borrow_and_update().clone();
        let changed = match descriptor {
            None => own.changed().await,
            Some(descriptor) => tokio::select! {
                changed = own.changed() => changed,
                never = keep_listed(&state, &authority, &descriptor) => match never {},
            },
        };
        if changed.is_err() {
            return;
        }
    }
}

const JOB: &str = "This relay is not listed";
const FIRST_CHECK: Duration = Duration::from_secs(2);
const LAST_CHECK: Duration = Duration::from_secs(128);

async fn keep_listed(state: &State, authority: &Source, descriptor: &Descriptor) -> Infallible {
    let mut patience = FIRST_CHECK;
    loop {
        deliver(state, authority, descriptor).await;
        let mut unlisted_for = Duration::ZERO;
        while unlisted_for < patience {
            sleep(FIRST_CHECK).await;
            unlisted_for += FIRST_CHECK;
            if is_listed(state, descriptor) {
                (unlisted_for, patience) = (Duration::ZERO, FIRST_CHECK);
                if state.listing_problem.clear() {
                    tracing::info!("This relay is listed in the consensus.");
                }
            }
        }
        if patience >= LAST_CHECK / 4 && state.usable().is_ok() {
            state.listing_problem.warn(JOB, Error::Unlisted { server: authority.name.clone() });
        }
        patience = LAST_CHECK.min(patience * 2);
    }
}

/// Returns once the authority has accepted the descriptor.
async fn deliver(state: &State, authority: &Source, descriptor: &Descriptor) {
    let mut backoff = Backoff::new();
    while let Err(error) = authority.post(descriptor.text()).await {
        let pause = backoff.next(Duration::from_secs(5));
        let pause = if error.may_pass() { pause } else { pause.max(FIRST_CHECK) };
        // Among several authorities, one that is down does not keep a relay out.
        if is_listed(state, descriptor) {
            tracing::debug!("Cannot upload the descriptor: {error}");
        } else if error.may_pass() && !backoff.is_lasting() {
            state.listing_problem.note(error);
        } else {
            state.listing_problem.warn(JOB, error);
        }
        sleep(pause).await;
    }
    tracing::debug!("Directory server {} has this relay's descriptor.", authority.name);
}

fn is_listed(state: &State, own: &Descriptor) -> bool {
    let Ok(netdir) = state.usable() else { return false };
    netdir.by_rsa_id(&own.rsa_id).is_some_and(|listed| {
        listed.addresses.first() == own.addresses.first()
            && listed.onion_keys.ntor() == own.onion_keys.ntor()
    })
}
