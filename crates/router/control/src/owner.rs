//! `__OwningControllerProcess`: a node that ends with the process that started it.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio::sync::watch;

use pqntor_torrc::Config;

/// Returns once the process that the configuration names at that time has ended.
pub(crate) async fn gone(mut config: watch::Receiver<Arc<Config>>) {
    loop {
        let owner = config.borrow_and_update().owning_process;
        let ended = async {
            match owner.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
                Some(pid) => end_of(pid).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = ended => return,
            Ok(()) = config.changed() => {}
        }
    }
}

async fn end_of(pid: Pid) {
    // A dead parent answers signals until it is reaped, but its children pass to another at once.
    let is_parent = || rustix::process::getppid() == Some(pid);
    let was_parent = is_parent();
    while is_parent() == was_parent && test_kill_process(pid) != Err(Errno::SRCH) {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
