//! Opens a node's control ports, and writes the files by which controllers find them.

use std::io;
use std::sync::Arc;

use pqntor_host::store;
use pqntor_transport::{BindError, Limit, Listener, Network, Usage};
use rand::RngExt;
use tokio::sync::{Notify, broadcast};

use crate::control::{Control, LogControl};
use crate::cookie::Cookie;
use crate::handles::Handles;
use crate::run_files::{RunFile, cookie_path};
use crate::signal::Signal;
use crate::{bootstrap, owner, session};

/// For each control port.
const MAX_CONNECTIONS: usize = 256;

/// A node's control ports, of which it may have none.
pub struct ControlPort {
    control: Arc<Control>,
    _files: Vec<RunFile>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl ControlPort {
    pub fn open(
        node: Handles,
        network: &dyn Network,
        logs: impl LogControl + 'static,
    ) -> Result<Self, StartError> {
        let (config, env) = (node.config.get(), node.env.clone());
        let bind = |address| Listener::bind(network, "ControlPort", address, Usage::Other);
        let listeners = config.control_ports.iter().map(|port| bind(port.address));
        let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
        let addresses: Vec<_> = listeners.iter().map(Listener::address).collect();

        let cookie_path = cookie_path(&config).map(std::path::absolute).transpose()?;
        let cookie = cookie_path.map(|path| (Cookie(env.random.for_keys().random()), path));
        let ports: String = addresses.iter().map(|address| format!("PORT={address}\n")).collect();
        // Whoever sees the port file goes on to read the cookie.
        let files = [
            cookie.as_ref().map(|(secret, path)| (path.as_path(), &secret.0[..])),
            config.control_port_file.as_deref().map(|path| (path, ports.as_bytes())),
        ];
        let files = RunFile::write_all(files.into_iter().flatten().collect())?;

        let control = Arc::new(Control {
            node,
            cookie,
            addresses,
            started: env.clock.instant(),
            notices: broadcast::Sender::new(256),
            detached: Default::default(),
            halt: Notify::new(),
            logs: Box::new(logs),
        });
        for (kind, addresses) in control.listeners() {
            addresses
                .iter()
                .for_each(|address| tracing::info!("Opened {kind} listener on {address}"));
        }
        env.tasks.spawn(bootstrap::announce(control.clone()));
        for listener in listeners {
            let (control, limit) = (control.clone(), Limit::new(MAX_CONNECTIONS, "control"));
            listener.serve(
                &env,
                limit,
                |_| true,
                move |stream| session::run(control.clone(), stream),
            );
        }
        Ok(Self { control, _files: files })
    }

    /// Does what the `SIGNAL` command does. A failure is in the log.
    pub fn signal(&self, signal: Signal) {
        let _ = signal.deliver(&self.control);
    }

    /// Returns when a controller, or the death of the owning process, calls for the node to stop.
    pub async fn stop_request(&self) {
        tokio::select! {
            () = self.control.halt.notified() => tracing::info!("Stopping, as a controller has asked"),
            () = owner::gone(self.control.node.config.subscribe()) => {
                tracing::info!("Stopping, as the owning process has ended");
            }
        }
    }
}
