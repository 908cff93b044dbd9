//! A node's links: accepting them, dialling them, and finding one to use again.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_identity::RsaId;
use pqntor_protocol::link::Expected;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::{Link, driver, socket};
use crate::context::{self, Context};
use crate::log::Sensitive;
use crate::tls::{self, Established};

/// The most links that others have opened or are opening.
const MAX_INBOUND: usize = 4096;
/// The most links that this node is opening.
const MAX_DIALS: usize = 256;
/// The most links that it keeps to relays, or addresses, that its directory doesn't list.
const MAX_UNLISTED: usize = 128;
/// For each address. It allows for four lost SYNs.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(16);

/// A relay to reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) expected: Expected,
    pub(crate) is_pqntor: bool,
}

/// The TCP connection under an open link to a relay.
pub(crate) struct Connection {
    pub(crate) peer: RsaId,
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    pub(crate) is_outbound: bool,
}

pub(crate) struct Links {
    state: Mutex<State>,
    inbound: Arc<Semaphore>,
    unlisted: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    /// The open links to relays, oldest first.
    open: HashMap<RsaId, Vec<Arc<Link>>>,
    dials: HashMap<Target, watch::Receiver<Option<Outcome>>>,
}

type Outcome = Result<Arc<Link>, Arc<tls::Error>>;

impl Links {
    pub(crate) fn new() -> Self {
        let [inbound, unlisted] = [MAX_INBOUND, MAX_UNLISTED].map(Semaphore::new).map(Arc::new);
        Self { state: Mutex::default(), inbound, unlisted }
    }

    /// Each relay's connections, oldest first.
    pub(crate) fn with_relays(&self) -> Vec<Connection> {
        let connection = |link: &Arc<Link>| {
            let (remote, is_outbound) = (link.address, link.is_outbound);
            Some(Connection { peer: link.peer?.rsa, local: link.local?, remote, is_outbound })
        };
        self.state.lock().open.values().flatten().filter_map(connection).collect()
    }

    /// An open link to `target`, if there is one.
    pub(crate) fn find(&self, target: &Target) -> Option<Arc<Link>> {
        self.state.lock().find(target)
    }

    /// An open link to `target`, or a new one. Callers who ask at once share the attempt.
    pub(crate) async fn get(context: &Arc<Context>, target: Target) -> Outcome {
        let failure = |message| Arc::new(io::Error::other(message).into());
        let is_listed = target.is_listed(context);
        let mut outcome = {
            let mut state = context.links.state.lock();
            if let Some(link) = state.find(&target) {
                return Ok(link);
            }
            if !state.dials.contains_key(&target) {
                // The directory bounds the links to those that it lists.
                let permit =
                    (!is_listed).then(|| context.links.unlisted.clone().try_acquire_owned());
                let (Ok(permit), ..MAX_DIALS) = (permit.transpose(), state.dials.len()) else {
                    context.counters.refuse("links");
                    return Err(failure("too many links are open or being opened"));
                };
                state
                    .dials
                    .insert(target.clone(), start_dial(context.clone(), target.clone(), permit));
            }
            state.dials[&target].clone()
        };
        let outcome =
            outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(failure("the node is stopping")))
    }
}

impl Target {
    fn is_listed(&self, context: &Context) -> bool {
        let netdir = context.directory.netdir().borrow().clone();
        let relay = netdir.as_ref().and_then(|netdir| netdir.by_rsa_id(&self.expected.rsa));
        relay.is_some_and(|relay| self.addresses.iter().all(|it| relay.addresses.contains(it)))
    }
}

impl State {
    /// The address must match too, or one EXTEND could steer all later circuits through a proxy.
    fn find(&self, target: &Target) -> Option<Arc<Link>> {
        let fits = |link: &&Arc<Link>| {
            let is_there = |address: &SocketAddr| {
                address.ip() == link.address.ip().to_canonical()
                    && (address.port() == link.address.port() || !link.is_outbound)
            };
            link.peer.is_some_and(|peer| target.expected.matches(&peer))
                && target.addresses.iter().any(is_there)
        };
        // The newest, since an older one may lead to a relay that has rebooted.
        self.open.get(&target.expected.rsa)?.iter().rev().find(fits).cloned()
    }
}

/// Opens a new link, at the first of the target's addresses that answers.
pub(crate) async fn dial(
    context: &Context,
    target: &Target,
) -> Result<(Established, SocketAddr), tls::Error> {
    let mut failure = io::Error::new(ErrorKind::AddrNotAvailable, "no address that may be used");
    for &address in &target.addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(tcp)) => {
                socket::tune(&tcp, &context.config())?;
                let keys = context.relay.as_ref().map(|relay| relay.keys());
                let link = tls::connect(tcp, &target.expected, target.is_pqntor, keys.as_deref());
                return Ok((link.await?, address));
            }
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure.into())
}

/// Serves an ORPort.
pub(crate) async fn listen(context: Arc<Context>, listener: TcpListener) {
    loop {
        let (tcp, address) = context::accept(&listener).await;
        match context.links.inbound.clone().try_acquire_owned() {
            Ok(permit) => context.spawn(answer(context.clone(), tcp, address, permit)),
            Err(_) => context.counters.refuse("links"),
        }
    }
}

async fn answer(
    context: Arc<Context>,
    tcp: TcpStream,
    address: SocketAddr,
    _permit: OwnedSemaphorePermit,
) {
    let Some(relay) = &context.relay else { return };
    let accepting = async {
        socket::tune(&tcp, &context.config())?;
        tls::accept(tcp, &relay.keys()).await
    };
    // Boxed, so that its large state is freed once the link is open.
    match Box::pin(accepting).await {
        Ok(established) => Open::new(&context, &established, address, false).run(established).await,
        Err(error) => {
            context.counters.refuse("link_handshake");
            tracing::debug!("no link from {}: {error}", Sensitive(address));
        }
    }
}

fn start_dial(
    context: Arc<Context>,
    target: Target,
    permit: Option<OwnedSemaphorePermit>,
) -> watch::Receiver<Option<Outcome>> {
    let (sender, receiver) = watch::channel(None);
    context.clone().spawn(async move {
        let dialled = Box::pin(dial(&context, &target)).await.map_err(Arc::new);
        let opened =
            dialled.map(|(link, address)| (Open::new(&context, &link, address, true), link));
        context.links.state.lock().dials.remove(&target);
        let outcome = opened.as_ref().map(|(open, _)| open.0.clone()).map_err(Arc::clone);
        sender.send_replace(Some(outcome));
        if let Ok((open, established)) = opened {
            open.run(established).await;
        }
        drop(permit);
    });
    receiver
}

/// A link that is in the pool until this is dropped.
struct Open(Arc<Link>);

impl Open {
    fn new(
        context: &Arc<Context>,
        established: &Established,
        address: SocketAddr,
        is_outbound: bool,
    ) -> Self {
        let (peer, local) = (established.peer, established.stream.get_ref().0.local_addr().ok());
        let link = Arc::new(Link::new(context.clone(), peer, address, local, is_outbound));
        context.counters.links.add(1);
        if let Some(peer) = link.peer {
            context.links.state.lock().open.entry(peer.rsa).or_default().push(link.clone());
        }
        Self(link)
    }

    async fn run(self, established: Established) {
        if let Err(error) = driver::run(&self.0, established).await {
            tracing::debug!("the link with {} closed: {error}", Sensitive(self.0.address));
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let Self(link) = self;
        link.context.counters.links.sub(1);
        if let Some(peer) = link.peer {
            let open = &mut link.context.links.state.lock().open;
            let others = open.entry(peer.rsa).or_default();
            others.retain(|other| !Arc::ptr_eq(other, link));
            if others.is_empty() {
                open.remove(&peer.rsa);
            }
        }
        link.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Node;
    use crate::config::Config;

    #[tokio::test]
    async fn an_open_link_to_an_unlisted_relay_keeps_its_place() {
        let (folder, silent) =
            (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let authority = silent.local_addr().unwrap();
        let torrc = format!(
            "TestingTorNetwork 1\nPQTrust classical\nORPort 127.0.0.1:auto\nSocksPort 0\nDataDirectory {}\n\
             DirAuthority auth orport={} v3ident={id} {authority} {id}",
            folder.path().display(),
            authority.port(),
            id = "AB".repeat(20),
        );
        let node = Node::start(Config::parse(&torrc).unwrap()).await.unwrap();
        let target = |rsa| Target {
            addresses: node.listeners().or.clone(),
            expected: Expected { rsa, ed25519: None, pq: None },
            is_pqntor: false,
        };
        let (context, itself) = (&node.context, target(node.ids().unwrap().rsa));
        context.links.unlisted.forget_permits(MAX_UNLISTED - 1);
        assert!(Links::get(context, itself.clone()).await.is_ok());
        let refusal = Links::get(context, target(RsaId([1; 20]))).await.err().unwrap();
        assert!(refusal.to_string().contains("too many links"), "{refusal}");
        assert!(Links::get(context, itself).await.is_ok());
    }
}
