//! Runs one service: gives it the time and the directory, and starts a task for each of its actions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pqntor_host::Sensitive;
use pqntor_onion::service::Action;

use crate::hosted::Hosted;
use crate::{points, uploads};

/// A service that can't be found for so long is worth a warning.
const QUIET_TIME: Duration = Duration::from_secs(60);

/// What the log has said about whether visitors find the service.
#[derive(Clone, Copy)]
enum Logged {
    /// They don't, and the warning is due at this time.
    NothingYet {
        warning_due: Instant,
        was_published: bool,
    },
    Unpublished,
    Published,
}

pub(crate) async fn run(hosted: Arc<Hosted>) {
    let env = hosted.env();
    let mut netdir = hosted.shared.parts.directory.netdir();
    netdir.mark_changed();
    // Dropping a point's scope ends its task, and so closes its circuit.
    let mut points = HashMap::new();
    let mut logged =
        Logged::NothingYet { warning_due: env.clock.instant() + QUIET_TIME, was_published: false };
    let mut deadline = None;
    loop {
        tokio::select! {
            biased;
            Ok(()) = netdir.changed() => {
                let netdir = netdir.borrow_and_update().clone();
                hosted.consult(|service, _| service.set_directory(netdir.as_deref()));
            }
            () = hosted.wake.notified() => {}
            () = env.clock.sleep_until(deadline) => {}
        }
        let (actions, next) = hosted.consult(|service, now| {
            let actions = service.poll(now, env.clock.now(), &mut env.random.for_keys());
            (actions, service.next_deadline(now))
        });
        for action in actions {
            match action {
                Action::Establish(order) => {
                    points.insert(
                        order.point,
                        env.tasks.spawn_owned(points::keep(hosted.clone(), order)),
                    );
                }
                Action::Close(point) => drop(points.remove(&point)),
                Action::Upload(upload) => hosted.spawn(uploads::send(hosted.clone(), upload)),
            }
        }
        logged = logged.update(&hosted);
        deadline = next.into_iter().chain(logged.deadline()).min();
    }
}

impl Logged {
    fn update(self, hosted: &Hosted) -> Self {
        let (obstacle, now) = hosted.consult(|service, now| (service.progress().obstacle, now));
        let name = Sensitive(hosted.keys.address());
        match (self, obstacle) {
            (Self::Published | Self::NothingYet { was_published: true, .. }, None) => {
                Self::Published
            }
            (_, None) => {
                tracing::info!("The onion service {name} is published.");
                Self::Published
            }
            (Self::Published, Some(_)) => {
                Self::NothingYet { warning_due: now + QUIET_TIME, was_published: true }
            }
            (Self::NothingYet { warning_due, .. }, Some(obstacle)) if warning_due <= now => {
                tracing::warn!("Visitors cannot find the onion service {name}, as {obstacle}");
                Self::Unpublished
            }
            (unchanged, Some(_)) => unchanged,
        }
    }

    fn deadline(self) -> Option<Instant> {
        match self {
            Self::NothingYet { warning_due, .. } => Some(warning_due),
            Self::Unpublished | Self::Published => None,
        }
    }
}
