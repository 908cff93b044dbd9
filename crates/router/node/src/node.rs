//! Hands each role the parts that it needs.

use std::io;
use std::sync::Arc;

use pqntor_authority::{Authority, AuthorityKeys, Desk};
use pqntor_circuits::{Limits, Links, Registry};
use pqntor_client::{Client, ClientKeys, KeyFolderError};
use pqntor_control::Handles;
use pqntor_dirsync::{Directory, Follower, Server, Source};
use pqntor_host::{Environment, Folders, Scope, Store, SystemFolders, store};
use pqntor_relay::Relay;
use pqntor_relay::keys::{Keyring, RelayKeys};
use pqntor_service::Services;
use pqntor_torrc::{Config, LiveConfig};
use pqntor_transport::{
    BindError, Connector, KeySource, Listener, Network, Resolver, SystemResolver, Tcp,
};
use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::ports::Ports;

/// A running node. Dropping it stops its tasks.
pub struct Node {
    handles: Handles,
    _tasks: Scope,
}

/// All that a node has of the world.
#[derive(Clone)]
pub struct Surroundings {
    pub env: Environment,
    pub network: Arc<dyn Network>,
    pub resolver: Arc<dyn Resolver>,
    pub store: Store,
    pub folders: Arc<dyn Folders>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Relay(#[from] pqntor_relay::StartError),
    #[error(transparent)]
    ClientKeys(#[from] KeyFolderError),
    #[error(transparent)]
    Service(#[from] pqntor_service::Error),
    #[error(transparent)]
    Control(#[from] pqntor_control::StartError),
    #[error(transparent)]
    System(#[from] io::Error),
}

/// What the roles of one node have in common.
struct Groundwork<'a> {
    config: &'a Config,
    around: Surroundings,
    directory: Directory,
    connector: Connector,
    links: Links,
}

impl Surroundings {
    /// The system's own, with the options' data directory.
    pub fn system(config: &Config) -> Result<Self, StartError> {
        let env = Environment::system();
        Ok(Self {
            network: Arc::new(Tcp::new(
                config.tcp_congestion_control.clone(),
                config.stall_timeout,
            )?),
            resolver: Arc::new(SystemResolver::new(&config.resolv_conf, env.tasks.clone())),
            store: Store::open(&config.data_directory)?,
            folders: Arc::new(SystemFolders),
            env,
        })
    }
}

impl Node {
    /// Binds all ports but those for control, loads the keys, and starts the tasks.
    pub fn start(config: Config, mut around: Surroundings) -> Result<Self, StartError> {
        let scope;
        (around.env.tasks, scope) = around.env.tasks.scoped();
        let ports = Ports::bind(&config, &*around.network)?;
        let listeners = ports.addresses();
        let keys = config.is_relay().then(|| start_keyring(&config, &around)).transpose()?;
        let onion_keys =
            ClientKeys::open(around.folders.clone(), config.onion_auth_folder.as_deref())?;
        let base = Groundwork::new(&config, around, keys.clone());

        let (relay, authority) = match keys {
            Some(keys) => {
                base.start_relay(keys, ports.or, ports.dir).map(|(it, also)| (Some(it), also))?
            }
            None => (None, None),
        };
        let Groundwork {
            around: Surroundings { env, network, resolver, store, folders },
            directory,
            links,
            connector,
            ..
        } = base;
        let client = config.is_client().then(|| {
            let (env, store, links, directory) =
                (env.clone(), store.clone(), links.clone(), directory.clone());
            let (socks_ports, onion_keys) = (ports.socks, onion_keys.clone());
            let parts =
                pqntor_client::Parts { env, store, links, directory, socks_ports, onion_keys };
            Client::start(config.client_settings(), parts)
        });
        let client = client.transpose()?;
        let services = client.clone().map(|client| {
            let (env, directory, network) = (env.clone(), directory.clone(), network.clone());
            let parts =
                pqntor_service::Parts { env, client, directory, network, resolver, folders };
            Services::start(&config.service_settings(), parts)
        });
        let services = services.transpose()?;
        if authority.is_none() {
            let follower = Follower {
                directory: directory.clone(),
                settings: config.directory_settings(),
                network: network.clone(),
                links: links.clone(),
                guards: client.clone().filter(|_| relay.is_none()).map(|it| Arc::new(it) as _),
            };
            follower.start(store);
        }

        let (ids, own_client) = (relay.as_ref().map(Relay::ids), client.clone());
        let own_services = services.clone();
        let config = Arc::new(LiveConfig::new(config, move |config| {
            connector.set_dials_ipv6(config.dials_ipv6());
            own_client.iter().for_each(|client| client.reconfigure(config.client_settings()));
            own_services.iter().for_each(Services::apply_prepared);
            relay.iter().for_each(|relay| relay.reconfigure(config.relay_settings()));
            authority.iter().for_each(|it| it.reconfigure(config.authority_settings()));
        }));
        config.prepare_changes_by(move |config| {
            onion_keys.reread(config.onion_auth_folder.as_deref()).map_err(io::Error::other)
        });
        let own_services = services.clone();
        config.prepare_changes_by(move |config| prepare_services(own_services.as_ref(), config));
        let handles = Handles { env, config, directory, client, services, ids, listeners };
        Metrics::new(handles.clone(), links, network).serve(ports.metrics);
        Ok(Self { handles, _tasks: scope })
    }

    pub fn handles(&self) -> &Handles {
        &self.handles
    }
}

impl<'a> Groundwork<'a> {
    fn new(
        config: &'a Config,
        around: Surroundings,
        keys: Option<watch::Receiver<Arc<RelayKeys>>>,
    ) -> Self {
        let env = &around.env;
        let link_keys = keys.map(|keys| Arc::new(move || keys.borrow().link.clone()) as KeySource);
        let connector = Connector::new(env.clone(), around.network.clone(), link_keys);
        connector.set_dials_ipv6(config.dials_ipv6());
        let directory = Directory::start(env.clone());
        let limits =
            Limits { max_queued: config.max_mem_in_queues, stall_timeout: config.stall_timeout };
        let registry = Registry::start(env.clone(), limits, directory.netdir());
        let links = Links::new(registry, connector.clone());
        Self { config, around, directory, connector, links }
    }

    /// Starts the relay, and the authority if the relay is one.
    fn start_relay(
        &self,
        keys: watch::Receiver<Arc<RelayKeys>>,
        or_ports: Vec<Listener>,
        dir_ports: Vec<Listener>,
    ) -> Result<(Relay, Option<Authority>), StartError> {
        let (config, directory) = (self.config, self.directory.clone());
        let Surroundings { env, network, resolver, store, .. } = self.around.clone();
        let bound =
            |listeners: &[Listener]| listeners.iter().map(Listener::address).collect::<Vec<_>>();
        let (identity, dir_port) =
            (keys.borrow().identity.clone(), config.advertised_dir_port(&bound(&dir_ports)));
        let desk = config.is_authority.then(Desk::default);
        let server =
            Server::new(directory.clone(), identity.ids().rsa, desk.as_ref().map(Desk::registrar));
        let others = config.authorities.iter().filter(|_| !config.is_authority);
        let parts = pqntor_relay::Parts {
            authorities: others.map(|it| Source::dir_port(&env, &network, it)).collect(),
            authority_ports: config.authorities.iter().flat_map(|it| it.addresses()).collect(),
            addresses: config.advertised_or_ports(&bound(&or_ports)),
            env: env.clone(),
            store: store.clone(),
            links: self.links.clone(),
            directory: directory.clone(),
            directory_server: server.clone(),
            network,
            resolver,
            keys,
            or_ports,
            dir_port,
        };
        let relay = Relay::start(config.relay_settings(), parts)?;
        dir_ports.into_iter().for_each(|listener| server.listen(listener));
        let Some(desk) = desk else { return Ok((relay, None)) };
        let settings = config.authority_settings();
        let keys = AuthorityKeys::open(&store, &env.random, &settings, relay.ids().rsa)?;
        let (connector, descriptor) = (self.connector.clone(), relay.descriptor());
        let parts = pqntor_authority::Parts {
            env,
            store,
            connector,
            directory,
            desk,
            keys,
            identity,
            descriptor,
            dir_port,
        };
        Ok((relay, Some(Authority::start(settings, parts))))
    }
}

fn prepare_services(services: Option<&Services>, config: &Config) -> io::Result<()> {
    match services {
        Some(services) => services.prepare(&config.service_settings()).map_err(io::Error::other),
        None if config.services.is_empty() => Ok(()),
        None => Err(io::Error::other("a relay's first onion service needs a restart")),
    }
}

fn start_keyring(
    config: &Config,
    around: &Surroundings,
) -> Result<watch::Receiver<Arc<RelayKeys>>, store::Error> {
    let Surroundings { env, store, .. } = around;
    let keyring =
        Keyring::open(store.clone(), env.random.clone(), config.key_lifetimes(), env.clock.now())?;
    let keys = keyring.subscribe();
    env.tasks.spawn(keyring.run(env.clone()));
    Ok(keys)
}
