//! The control port: tor's control protocol, as much of it as stem's users need.
//!
//! `docs/control-port.md` lists the commands.

mod auth;
mod bootstrap;
mod circuits;
mod conf;
mod cookie;
mod events;
mod info;
mod owner;
mod report;
mod session;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, broadcast};
use tokio::task::JoinSet;

pub use self::cookie::{Cookie, Proofs};
use self::events::Kind;
pub use self::report::{CircuitReport, HopReport};
use self::wire::{Answer, Reply};
use crate::context::accept;
use crate::node::{Node, StartError, bind};
use crate::store::write_private;

/// Controllers choose their commands by tor's version, so this names the one that we follow.
const VERSION: &str = concat!("0.4.9.11 (pqntor-", env!("CARGO_PKG_VERSION"), ")");
/// For each control port.
const MAX_CONNECTIONS: usize = 256;

/// Runs the node under its controllers, and returns when one of them, or its owner's death, ends it.
pub async fn serve(node: Node) -> Result<(), StartError> {
    let config = node.config().borrow().clone();
    let listeners = config.control_ports.iter().map(|port| bind("ControlPort", port.address));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    let addresses = listeners.iter().map(TcpListener::local_addr);
    let addresses = addresses.collect::<Result<Vec<_>, _>>().map_err(StartError::System)?;
    let hangups = signal(SignalKind::hangup()).map_err(StartError::System)?;

    let cookie = config.cookie_authentication.then(|| {
        let usual = || config.data_directory.join("control_auth_cookie");
        let path = std::path::absolute(config.cookie_file.clone().unwrap_or_else(usual));
        let (cookie, path) = (Cookie(rand::random()), path.map_err(StartError::System)?);
        write_private(&path, &cookie.0)?;
        Ok::<_, StartError>((cookie, path))
    });
    let cookie = cookie.transpose()?;
    if let Some(path) = &config.control_port_file {
        let lines: String = addresses.iter().map(|address| format!("PORT={address}\n")).collect();
        write_private(path, lines.as_bytes())?;
    }

    let control = Arc::new(Control {
        node,
        cookie,
        addresses,
        started: Instant::now(),
        notices: broadcast::Sender::new(256),
        halt: Notify::new(),
    });
    for (kind, addresses) in control.listeners() {
        addresses.iter().for_each(|address| tracing::info!("Opened {kind} listener on {address}"));
    }
    let mut tasks = JoinSet::new();
    tasks.spawn(bootstrap::announce(control.clone()));
    tasks.spawn(control.clone().reload_on(hangups));
    for listener in listeners {
        tasks.spawn(control.clone().listen(listener));
    }
    tokio::select! {
        () = control.halt.notified() => tracing::info!("Stopping, as a controller has asked"),
        () = owner::gone(control.node.config().subscribe()) => {
            tracing::info!("Stopping, as the owning process has ended");
        }
    }
    Ok(())
}

/// What a node's controllers share.
struct Control {
    node: Node,
    cookie: Option<(Cookie, PathBuf)>,
    addresses: Vec<SocketAddr>,
    started: Instant,
    /// The events that don't come from the client.
    notices: broadcast::Sender<(Kind, Reply)>,
    halt: Notify,
}

impl Control {
    fn listeners(&self) -> [(&'static str, &[SocketAddr]); 5] {
        let bound = self.node.listeners();
        [
            ("OR", &bound.or),
            ("Dir", &bound.dir),
            ("Socks", &bound.socks),
            ("Metrics", &bound.metrics),
            ("Control", &self.addresses),
        ]
    }

    fn notify(&self, kind: Kind, details: impl std::fmt::Display) {
        let _ = self.notices.send((kind, Reply::event(format_args!("{} {details}", kind.name()))));
    }

    fn reload(&self) -> Answer {
        conf::reload(self.node.config()).inspect(|_| self.notify(Kind::Signal, "RELOAD"))
    }

    async fn reload_on(self: Arc<Self>, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            // A refusal is in the log.
            let _ = self.reload();
        }
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut sessions = JoinSet::new();
        loop {
            let (stream, _) = accept(&listener).await;
            while sessions.try_join_next().is_some() {}
            if sessions.len() < MAX_CONNECTIONS && stream.set_nodelay(true).is_ok() {
                sessions.spawn(session::run(self.clone(), stream));
            }
        }
    }
}
