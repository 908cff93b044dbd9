//! Binds the ports that a node's options name.

use std::net::SocketAddr;

use pqntor_client::SocksPort;
use pqntor_control::Listeners;
use pqntor_torrc::{Config, Port};
use pqntor_transport::{BindError, Listener, Network, Usage};

/// All but the control ports, which open last.
pub(crate) struct Ports {
    pub(crate) or: Vec<Listener>,
    pub(crate) dir: Vec<Listener>,
    pub(crate) socks: Vec<SocksPort>,
    pub(crate) metrics: Vec<Listener>,
}

impl Ports {
    pub(crate) fn bind(config: &Config, network: &dyn Network) -> Result<Self, BindError> {
        let bind = |option, ports: &[Port], usage| {
            let listening = ports.iter().filter(|port| port.listen);
            listening
                .map(|port| Listener::bind(network, option, port.address, usage))
                .collect::<Result<Vec<_>, _>>()
        };
        let socks_port = |(listener, port): (_, &Port)| SocksPort { listener, flags: port.socks };
        let or = bind("ORPort", &config.or_ports, Usage::Link)?;
        let dir = bind("DirPort", &config.dir_ports, Usage::Other)?;
        let socks = bind("SocksPort", &config.socks_ports, Usage::Other)?;
        let socks = socks.into_iter().zip(&config.socks_ports).map(socks_port).collect();
        Ok(Self {
            or,
            dir,
            socks,
            metrics: bind("MetricsPort", &config.metrics_ports, Usage::Other)?,
        })
    }

    pub(crate) fn addresses(&self) -> Listeners {
        let of = |listeners: &[Listener]| -> Vec<SocketAddr> {
            listeners.iter().map(Listener::address).collect()
        };
        let socks = self.socks.iter().map(|port| port.listener.address()).collect();
        Listeners { or: of(&self.or), dir: of(&self.dir), socks, metrics: of(&self.metrics) }
    }
}
