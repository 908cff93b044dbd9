//! A node as a process of its own: under its controllers, and under signals.

use pqntor_control::ControlPort;
use pqntor_torrc::Config;
use tokio::signal::unix::{SignalKind, signal};

use crate::log::Logs;
use crate::node::{Node, StartError, Surroundings};

/// Runs a node, and returns when a controller, or its owner's death, ends it. Dropping the future
/// stops it too.
pub async fn run(config: Config, logs: Logs) -> Result<(), StartError> {
    // Until these are caught, each of them would end the process.
    let mut hangups = signal(SignalKind::hangup())?;
    let mut status_requests = signal(SignalKind::user_defined1())?;
    let mut debug_requests = signal(SignalKind::user_defined2())?;
    std::thread::spawn(pqntor_handshake::warm_up);
    keep_heap();

    let around = Surroundings::system(&config)?;
    let node = Node::start(config, around.clone())?;
    let (handles, reloaded_logs) = (node.handles(), logs.clone());
    let client = handles.client.clone();
    let control = ControlPort::open(handles.clone(), &*around.network, move || {
        reloaded_logs.reopen();
        // Programs send SIGHUP to get a new circuit, since tor gives them one.
        client.iter().for_each(|client| client.new_identity());
    })?;
    let stop_request = control.stop_request();
    tokio::pin!(stop_request);
    loop {
        tokio::select! {
            () = &mut stop_request => return Ok(()),
            Some(()) = hangups.recv() => control.reload(),
            Some(()) = status_requests.recv() => log_status(&node),
            Some(()) = debug_requests.recv() => logs.show_everything(),
        }
    }
}

fn log_status(node: &Node) {
    let (health, counters) = (node.handles().health(), &node.handles().env.counters);
    let [links, circuits, streams] =
        [&counters.links, &counters.circuits, &counters.streams].map(|it| it.get());
    let state = health.map_or_else(|reason| format!("Not usable ({reason})"), |()| "Usable".into());
    tracing::info!("{state}, with {links} links, {circuits} circuits and {streams} streams.");
}

/// Once it has freed a block this large, glibc stops handing the heap back to the kernel between
/// batches of cells, only to fault it in again.
fn keep_heap() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(2 << 20)));
}
