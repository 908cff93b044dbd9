//! What the tasks of one node share.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::circuit::Registry;
use crate::config::Config;
use crate::counters::Counters;
use crate::directory::Directory;
use crate::link::Links;
use crate::relay::Relay;

pub(crate) struct Context {
    pub(crate) config: watch::Receiver<Arc<Config>>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) directory: Directory,
    pub(crate) links: Links,
    pub(crate) circuits: Registry,
    pub(crate) relay: Option<Relay>,
    /// Its sender is dropped with the node.
    pub(crate) alive: watch::Receiver<()>,
}

impl Context {
    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Runs a task that ends, at the latest, with the node.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut alive = self.alive.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = alive.changed() => {}
                () = task => {}
            }
        });
    }
}

/// The next connection. Errors pass, as when descriptors have run out, so it waits them out.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, std::net::SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
