//! What a controller can see of a node, and act on.

use std::net::SocketAddr;
use std::sync::Arc;

use pqntor_client::Client;
use pqntor_dirsync::Directory;
use pqntor_host::Environment;
use pqntor_relay::keys::Ids;
use pqntor_service::Services;
use pqntor_torrc::LiveConfig;

/// The public handles of a running node's roles.
#[derive(Clone)]
pub struct Handles {
    pub env: Environment,
    pub config: Arc<LiveConfig>,
    pub directory: Directory,
    pub client: Option<Client>,
    /// There whenever the client is.
    pub services: Option<Services>,
    /// Its identities, if it is a relay.
    pub ids: Option<Ids>,
    pub listeners: Listeners,
}

/// The addresses that a node has bound.
#[derive(Clone, Debug, Default)]
pub struct Listeners {
    pub or: Vec<SocketAddr>,
    pub dir: Vec<SocketAddr>,
    pub socks: Vec<SocketAddr>,
    pub metrics: Vec<SocketAddr>,
}

impl Handles {
    /// `Ok` if every role can do its job now, and otherwise the reason why not: a client's request
    /// would work, and a relay is listed.
    pub fn health(&self) -> Result<(), String> {
        let netdir =
            self.directory.usable().map_err(|error| format!("no usable directory: {error}"))?;
        if self.ids.is_some_and(|ids| netdir.by_rsa_id(&ids.rsa).is_none()) {
            let problem = self.directory.listing_problem().get();
            let cause = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
            return Err(format!("the consensus does not list this relay{cause}"));
        }
        self.client.as_ref().map_or(Ok(()), Client::health)
    }
}
