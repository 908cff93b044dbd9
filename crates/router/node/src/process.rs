//! A node as a process of its own: under its controllers, and under signals.

use std::pin::pin;

use pqntor_control::{ControlPort, remove_stale_files};
use pqntor_torrc::Config;

use crate::log::Logs;
use crate::node::{Node, StartError, Surroundings};
use crate::signals::Signals;
use crate::tors_files;

/// Runs a node until `stop` comes, or a controller or its owner's death ends it.
///
/// `on_start` is called once its ports are open and its files are written.
pub async fn run(
    config: Config,
    logs: Logs,
    mut signals: Signals,
    stop: impl Future<Output = ()>,
    on_start: impl FnOnce(),
) -> Result<(), StartError> {
    std::thread::spawn(pqntor_handshake::warm_up);

    let around = Surroundings::system(&config)?;
    remove_stale_files(&config);
    let node = Node::start(config, around.clone())?;
    let changed_logs = logs.clone();
    node.handles().config.prepare_changes_by(move |config| changed_logs.configure(config));
    let control = ControlPort::open(node.handles().clone(), &*around.network, logs)?;
    let _pid_file = tors_files::write(node.handles(), &around.store)?;
    on_start();

    let (mut stop, mut stop_request) = (pin!(stop), pin!(control.stop_request()));
    loop {
        tokio::select! {
            () = &mut stop => {
                tracing::info!("Stopping, as a signal has asked");
                return Ok(());
            }
            () = &mut stop_request => return Ok(()),
            signal = signals.next() => control.signal(signal),
        }
    }
}
