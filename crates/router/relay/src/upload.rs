//! Gets a relay's descriptor to one authority, and again whenever the consensus lacks it.

use std::convert::Infallible;
use std::time::Duration;

use pqntor_directory::Descriptor;
use pqntor_dirsync::{Backoff, Directory, Error, Source};
use pqntor_host::Environment;
use tokio::time::sleep;

use crate::describe::{OwnDescriptor, is_listed};

pub(crate) async fn run(
    env: Environment,
    directory: Directory,
    authority: Source,
    mut own: OwnDescriptor,
) {
    loop {
        let descriptor = own.borrow_and_update().clone();
        let changed = match descriptor {
            None => own.changed().await,
            Some(descriptor) => tokio::select! {
                changed = own.changed() => changed,
                never = keep_listed(&env, &directory, &authority, &descriptor) => match never {},
            },
        };
        if changed.is_err() {
            return;
        }
    }
}

const JOB: &str = "This relay is not listed";
const FIRST_CHECK: Duration = Duration::from_secs(2);
const EARLY_CHECK: Duration = Duration::from_secs(16);
const LAST_CHECK: Duration = Duration::from_secs(128);

async fn keep_listed(
    env: &Environment,
    directory: &Directory,
    authority: &Source,
    descriptor: &Descriptor,
) -> Infallible {
    let mut patience = FIRST_CHECK;
    loop {
        deliver(env, directory, authority, descriptor).await;
        let mut unlisted_for = Duration::ZERO;
        let mut consensuses = directory.netdir();
        // A later consensus that still lacks it may come from an authority that has lost it.
        while unlisted_for < patience
            && !(unlisted_for >= EARLY_CHECK && consensuses.has_changed().unwrap_or(false))
        {
            sleep(FIRST_CHECK).await;
            unlisted_for += FIRST_CHECK;
            if is_listed(directory, descriptor) {
                (unlisted_for, patience) = (Duration::ZERO, FIRST_CHECK);
                if directory.listing_problem().clear() {
                    tracing::info!("This relay is listed in the consensus.");
                }
                // Only a new consensus can change that, or the expiry of this one.
                while is_listed(directory, descriptor) && consensuses.changed().await.is_ok() {}
            }
        }
        if patience >= LAST_CHECK / 4 && directory.usable().is_ok() {
            directory
                .listing_problem()
                .warn(JOB, Error::Unlisted { server: authority.name.clone() });
        }
        patience = LAST_CHECK.min(patience * 2);
    }
}

/// Returns once the authority has accepted the descriptor.
async fn deliver(
    env: &Environment,
    directory: &Directory,
    authority: &Source,
    descriptor: &Descriptor,
) {
    let mut backoff = Backoff::new(env.random.clone());
    while let Err(error) = authority.post(descriptor.text()).await {
        let pause = backoff.next(Duration::from_secs(5));
        let pause = if error.may_pass() { pause } else { pause.max(FIRST_CHECK) };
        // Among several authorities, one that is down does not keep a relay out.
        if is_listed(directory, descriptor) {
            tracing::debug!("Cannot upload the descriptor: {error}");
        } else if error.may_pass() && !backoff.is_lasting() {
            directory.listing_problem().note(error);
        } else {
            directory.listing_problem().warn(JOB, error);
        }
        sleep(pause).await;
    }
    tracing::debug!("Directory server {} has this relay's descriptor.", authority.name);
}
