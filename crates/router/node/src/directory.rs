//! The directory service: keeps a verified consensus, serves it on, and at the authority makes it.
//!
//! `docs/directory.md` has the protocol, the schedules and the limits.

mod absences;
mod authority;
mod backoff;
mod describe;
mod disk;
mod error;
mod fetch;
mod follow;
mod probe;
mod server;
mod source;
mod state;
#[cfg(test)]
mod tests;
mod transport;
mod upload;

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use pqntor_directory::{Cache, Flavor, NetDir, Scope, check_clock};
use pqntor_identity::RsaId;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use self::absences::{ABSENCES_PATH, Absence};
pub use self::error::Error;
use self::fetch::Fetch;
use self::source::Source;
use self::state::State;
use self::transport::Dialer;
pub use self::transport::{Peer, Transport};
use crate::config::Config;
use crate::keys::{AuthorityKeys, RelayKeys};
use crate::store::Store;

/// A handle on a node's directory. Nothing is fetched until [`Self::run`] is polled.
#[derive(Clone)]
pub struct Directory(Arc<State>);

/// What a relay adds to the service of a client.
pub struct RelaySetup {
    pub keys: watch::Receiver<Arc<RelayKeys>>,
    /// Makes the relay its network's authority.
    pub authority: Option<AuthorityKeys>,
    /// The ORPorts to advertise, with the ports that were really bound.
    pub or_addresses: Vec<SocketAddr>,
    pub dir_listeners: Vec<TcpListener>,
}

impl Directory {
    pub fn new(config: watch::Receiver<Arc<Config>>, store: Store) -> Self {
        Self(Arc::new(State::new(config, store, Arc::new(Timestamp::now))))
    }

    /// Does all the work, until the future is dropped.
    pub async fn run(self, transport: impl Transport, relay: Option<RelaySetup>) {
        let (state, dialer) = (self.0, Arc::new(transport));
        let mut tasks = JoinSet::new();
        tasks.spawn(state.clone().watch_the_clock());
        match relay {
            Some(relay) => relay.spawn(&mut tasks, state, dialer),
            None => drop(tasks.spawn(follow::run(state, dialer, Scope::Client))),
        }
        tasks.join_all().await;
    }

    /// The usable consensus with its relays, or `None` while there is none.
    pub fn netdir(&self) -> watch::Receiver<Option<Arc<NetDir>>> {
        self.0.netdir.subscribe()
    }

    /// The usable consensus, or the reason why there is none.
    pub fn usable(&self) -> Result<Arc<NetDir>, Error> {
        self.0.usable()
    }

    /// Why the last attempt to renew the consensus failed, even if the one held is still usable.
    pub fn fetch_problem(&self) -> Option<Error> {
        self.0.fetch_problem.get()
    }

    /// Why this relay's descriptor was not accepted, or has not led to a listing.
    pub fn listing_problem(&self) -> Option<Error> {
        self.0.listing_problem.get()
    }

    /// Asks for a newer consensus now. Our servers hold the request for a while if they have none.
    pub fn refresh(&self) {
        self.0.refresh.notify_one();
    }

    /// Sends a client's further requests to its guard, which knows the client's address already.
    pub fn prefer(&self, guard: RsaId) {
        *self.0.guard.lock() = Some(guard);
    }

    /// Answers one HTTP request on a BEGIN_DIR stream.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        server::serve(self.0.clone(), stream).await;
    }
}

impl RelaySetup {
    fn spawn(self, tasks: &mut JoinSet<()>, state: Arc<State>, dialer: Dialer) {
        let Self { keys, authority, or_addresses, dir_listeners } = self;
        let identity = keys.borrow().identity.clone();
        state.own_id.get_or_init(|| identity.ids().rsa);
        let bound = dir_listeners.iter().filter_map(|listener| listener.local_addr().ok());
        let dir_port = describe::dir_port(&state.config(), bound);
        for listener in dir_listeners {
            tasks.spawn(server::listen(state.clone(), listener));
        }
        let (described, own) = watch::channel(None);
        tasks.spawn(describe::run(state.clone(), keys, or_addresses, dir_port, described));
        if let Some(keys) = authority {
            let signer = authority::Signer { identity, keys, dir_port };
            tasks.spawn(authority::run(state, dialer, signer, own));
            return;
        }
        for authority in &state.config().authorities {
            tasks.spawn(upload::run(state.clone(), Source::dir_port(authority), own.clone()));
        }
        tasks.spawn(follow::run(state, dialer, Scope::Mirror));
    }
}

/// Fetches and verifies the directory once, from the authorities' DirPorts, and stores nothing.
pub async fn fetch_once(config: &Config) -> Result<Arc<NetDir>, Error> {
    check_clock(Timestamp::now())?;
    let mut cache = Cache::new(fetch::trust(config), Scope::Client);
    let mut failure = Error::Starting;
    for authority in &config.authorities {
        let source = Source::dir_port(authority);
        let mut fetch = Fetch { cache: &mut cache, source: &source, clock: &Timestamp::now };
        let outcome = async {
            fetch.update(Flavor::Microdesc, false).await?;
            if fetch.cache.needs_descriptors() {
                fetch.update(Flavor::Ns, false).await?;
            }
            Ok(Arc::new(fetch.cache.netdir()?))
        };
        match outcome.await {
            Ok(netdir) => return Ok(netdir),
            Err(error) => failure = failure.or_weightier(error),
        }
    }
    Err(failure)
}
