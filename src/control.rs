//! Finds a running node's control port, for the commands that ask it something.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use pqntor_clients::{Controller, Error, Host};

/// Where tor and `pqntor up` listen.
pub const USUAL: &str = "127.0.0.1:9051";
/// Unlike an argument, the environment is hidden from other users.
pub const PASSWORD_VARIABLE: &str = "PQNTOR_CONTROL_PASSWORD";
pub const PASSWORD_HELP: &str =
    "If the control port wants a password, set PQNTOR_CONTROL_PASSWORD.";
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Connects and authenticates. Each error has its remedy.
pub async fn connect(address: SocketAddr) -> anyhow::Result<Controller> {
    let outcome = tokio::time::timeout(PATIENCE, log_in(address)).await.ok();
    outcome.with_context(|| format!("no control port answers at {address}"))?
}

/// As [`connect`], to a node that has post-quantum onion services.
pub async fn connect_for_onions(address: SocketAddr) -> anyhow::Result<Controller> {
    let mut controller = connect(address).await?;
    match controller.services().await {
        Ok(_) => Ok(controller),
        Err(Error::Refused { code: 552, .. }) => Err(anyhow!(
            "the node at {address} is a stock tor, or a pqntor from before onion services; \
             name a newer pqntor with --control"
        )),
        Err(error) => Err(error.into()),
    }
}

/// A peer may have chosen some of a node's words, which must not steer a terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

async fn log_in(address: SocketAddr) -> anyhow::Result<Controller> {
    let stream = Host::loopback().connect(address).await;
    let stream = stream
        .map_err(|error| anyhow!("{error}; start `pqntor up`, or name a client with --control"))?;
    let password = std::env::var(PASSWORD_VARIABLE).ok();
    Controller::authenticate(stream, password.as_deref()).await.map_err(|error| match error {
        Error::NeedsPassword => anyhow!("{error}; put it in {PASSWORD_VARIABLE}"),
        _ => anyhow!("{address}: {error}"),
    })
}
