//! Opens a node's control ports, and writes the files by which controllers find them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use pqntor_host::store::{self, write_private};
use pqntor_transport::{BindError, Limit, Listener, Network, Usage};
use rand::RngExt;
use tokio::sync::{Notify, broadcast};

use crate::control::Control;
use crate::cookie::Cookie;
use crate::handles::Handles;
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

/// A file that is true of this run alone. It is removed when dropped, or a program that waits for
/// it to appear would read the last run's.
struct RunFile(PathBuf);

impl ControlPort {
    /// `on_reload` is called at the start of each reload.
    pub fn open(
        node: Handles,
        network: &dyn Network,
        on_reload: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let (config, env) = (node.config.get(), node.env.clone());
        let bind = |address| Listener::bind(network, "ControlPort", address, Usage::Other);
        let listeners = config.control_ports.iter().map(|port| bind(port.address));
        let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
        let addresses: Vec<_> = listeners.iter().map(Listener::address).collect();

        let (mut files, mut cookie) = (Vec::new(), None);
        if config.cookie_authentication {
            let usual = || config.data_directory.join("control_auth_cookie");
            let path = std::path::absolute(config.cookie_file.clone().unwrap_or_else(usual))?;
            let secret = Cookie(env.random.for_keys().random());
            files.push(RunFile::write(&path, &secret.0)?);
            cookie = Some((secret, path));
        }
        if let Some(path) = &config.control_port_file {
            let lines: String =
                addresses.iter().map(|address| format!("PORT={address}\n")).collect();
            files.push(RunFile::write(path, lines.as_bytes())?);
        }

        let control = Arc::new(Control {
            node,
            cookie,
            addresses,
            started: env.clock.instant(),
            notices: broadcast::Sender::new(256),
            halt: Notify::new(),
            on_reload: Box::new(on_reload),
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

    /// Does what `SIGNAL RELOAD` does. A refusal is in the log.
    pub fn reload(&self) {
        let _ = self.control.reload();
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

impl RunFile {
    fn write(path: &Path, bytes: &[u8]) -> Result<Self, store::Error> {
        write_private(path, bytes).map(|()| Self(path.into()))
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
