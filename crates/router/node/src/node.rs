//! Starts a node in the roles that its options give it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

use crate::circuit::{self, Registry};
use crate::client::Client;
use crate::config::{Config, Port};
use crate::context::Context;
use crate::counters::Counters;
use crate::directory::{Directory, RelaySetup};
use crate::keys::{AuthorityKeys, Ids, Keyring, Lifetimes};
use crate::link::{self, Links};
use crate::metrics;
use crate::relay::Relay;
use crate::store::{self, Store};
use crate::transport::OneHop;

/// A running node. Dropping it stops its tasks.
pub struct Node {
    pub(crate) context: Arc<Context>,
    config: watch::Sender<Arc<Config>>,
    client: Option<Client>,
    listeners: Listeners,
    _alive: watch::Sender<()>,
}

/// The addresses that a node has bound.
#[derive(Clone, Debug, Default)]
pub struct Listeners {
    pub or: Vec<SocketAddr>,
    pub dir: Vec<SocketAddr>,
    pub socks: Vec<SocketAddr>,
    pub metrics: Vec<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {option} {address}: {cause}; free it or choose another")]
    Bind { option: &'static str, address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    System(io::Error),
}

impl Node {
    /// Binds all ports but those for control, loads the keys, and starts the tasks.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        std::thread::spawn(pqntor_handshake::warm_up);
        keep_heap();
        link::check_congestion_control(&config).map_err(StartError::System)?;
        let or = bind_all("ORPort", &config.or_ports)?;
        let dir = bind_all("DirPort", &config.dir_ports)?;
        let socks = bind_all("SocksPort", &config.socks_ports)?;
        let metrics = bind_all("MetricsPort", &config.metrics_ports)?;
        let addresses = |bound: &[(_, Port)]| bound.iter().map(|(_, port)| port.address).collect();
        let listeners = Listeners {
            or: addresses(&or),
            dir: addresses(&dir),
            socks: addresses(&socks),
            metrics: addresses(&metrics),
        };

        let store = Store::open(&config.data_directory)?;
        let keyring = config
            .is_relay()
            .then(|| Keyring::open(store.clone(), lifetimes(&config), Timestamp::now()));
        let keyring = keyring.transpose()?;
        let relay =
            keyring.as_ref().map(|keyring| Relay::new(&config, keyring.subscribe(), store.clone()));
        let relay = relay.transpose()?;
        let authority =
            config.is_authority.then(|| AuthorityKeys::load_or_create(&store)).transpose()?;

        let config = Arc::new(config);
        let (config_sender, alive) = (watch::Sender::new(config.clone()), watch::Sender::new(()));
        let context = Arc::new(Context {
            config: config_sender.subscribe(),
            counters: Arc::default(),
            directory: Directory::new(config_sender.subscribe(), store.clone()),
            links: Links::new(),
            circuits: Registry::new(config.max_mem_in_queues),
            relay,
            alive: alive.subscribe(),
        });
        let client =
            config.is_client().then(|| Client::start(context.clone(), store, socks)).transpose()?;

        let unbound = config.or_ports.iter().filter(|port| !port.listen);
        let advertised =
            or.iter().map(|(_, port)| port).chain(unbound).filter(|port| port.advertise);
        let setup = keyring.as_ref().map(|keyring| RelaySetup {
            keys: keyring.subscribe(),
            authority,
            or_addresses: advertised.map(|port| config.advertised(port.address)).collect(),
            dir_listeners: dir.into_iter().map(|(listener, _)| listener).collect(),
        });
        or.into_iter()
            .for_each(|(listener, _)| context.spawn(link::listen(context.clone(), listener)));
        for (listener, _) in metrics {
            context.spawn(metrics::listen(context.clone(), listener));
        }
        keyring.into_iter().for_each(|keyring| context.spawn(keyring.run()));
        context.spawn(circuit::watch_over(context.clone()));
        context.spawn(context.directory.clone().run(OneHop(context.clone()), setup));
        Ok(Self { context, config: config_sender, client, listeners, _alive: alive })
    }

    /// The options in force. Send new ones to change those that a running node heeds.
    pub fn config(&self) -> &watch::Sender<Arc<Config>> {
        &self.config
    }

    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    pub fn directory(&self) -> &Directory {
        &self.context.directory
    }

    pub fn counters(&self) -> &Arc<Counters> {
        &self.context.counters
    }

    pub fn listeners(&self) -> &Listeners {
        &self.listeners
    }

    /// Its identities, if it is a relay.
    pub fn ids(&self) -> Option<Ids> {
        self.context.relay.as_ref().map(|relay| relay.keys().ids())
    }
}

/// Once it has freed a block this large, glibc stops handing the heap back to the kernel between
/// batches of cells, only to fault it in again.
fn keep_heap() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(2 << 20)));
}

fn lifetimes(config: &Config) -> Lifetimes {
    let testing = |time| Lifetimes { signing: time, link: time, onion: time, overlap: time };
    config.key_lifetime.map(testing).unwrap_or_default()
}

/// Listens for `option`, on a port that may have been in use a moment ago.
pub(crate) fn bind(option: &'static str, address: SocketAddr) -> Result<TcpListener, StartError> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if address.is_ipv6() {
            socket2::SockRef::from(&socket).set_only_v6(true)?;
        }
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().map_err(|cause| StartError::Bind { option, address, cause })
}

/// Each listener, and its port with the address that it got.
fn bind_all(option: &'static str, ports: &[Port]) -> Result<Vec<(TcpListener, Port)>, StartError> {
    let bound = ports.iter().filter(|port| port.listen).map(|port| {
        let listener = bind(option, port.address)?;
        let address = listener.local_addr().map_err(StartError::System)?;
        Ok((listener, Port { address, ..*port }))
    });
    bound.collect()
}
