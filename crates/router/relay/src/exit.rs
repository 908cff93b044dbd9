//! The exit: resolves names, applies the policy to the addresses, and connects.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::stream::{Begin, EndReason, HostAddress, Resolved, Ttl};
use pqntor_circuits::{Stream, splice};
use pqntor_directory::ExitPolicy;
use pqntor_host::{Counters, Environment};
use pqntor_protocol::circuit::RelayCircuit;
use pqntor_transport::{Connection, Network, Resolver, Usage};
use tokio::time::timeout;

use crate::settings::Settings;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// For each of the first few addresses of a name.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 3;

pub(crate) struct Exit {
    policy: ExitPolicy,
    allows_any: bool,
    network: Arc<dyn Network>,
    resolver: Arc<dyn Resolver>,
    counters: Arc<Counters>,
}

impl Exit {
    pub(crate) fn new(
        settings: &Settings,
        env: &Environment,
        network: Arc<dyn Network>,
        resolver: Arc<dyn Resolver>,
    ) -> Self {
        let policy = settings.exit_policy.clone();
        let allows_any = (1..=u16::MAX).any(|port| policy.may_allow_port(port));
        Self { policy, allows_any, network, resolver, counters: env.counters.clone() }
    }

    pub(crate) async fn connect(&self, stream: Stream<RelayCircuit>, begin: Begin) {
        let abandoned = async {
            // A client may send its data and a clean END before the connection is there.
            if stream.gone().await.is_ok() {
                pending::<()>().await;
            }
        };
        let reached = tokio::select! {
            reached = self.reach(&begin) => reached,
            () = abandoned => return,
        };
        match reached {
            Ok((connection, address)) => {
                stream.connected(Some(HostAddress { address, ttl: Ttl::Short }));
                if let Err(cut) = splice(stream, connection, pending::<()>()).await {
                    tracing::debug!("an exit stream was cut: {cut}");
                }
            }
            Err(reason) => {
                if reason == EndReason::EXITPOLICY {
                    self.counters.refuse("exit_policy");
                }
                stream.end(reason);
            }
        }
    }

    pub(crate) async fn resolve(&self, stream: Stream<RelayCircuit>, name: &str) {
        let addresses = if self.allows_any { self.look_up(name).await } else { Vec::new() };
        stream.resolved(&Resolved::Addresses(addresses, Ttl::Short));
    }

    async fn reach(&self, begin: &Begin) -> Result<(Connection, IpAddr), EndReason> {
        if !self.policy.may_allow_port(begin.port) {
            return Err(EndReason::EXITPOLICY);
        }
        let addresses = self.look_up(&begin.host).await;
        let mut failure =
            if addresses.is_empty() { EndReason::RESOLVEFAILED } else { EndReason::EXITPOLICY };
        for address in permitted(&self.policy, begin, addresses) {
            match self.dial(address).await {
                Ok(connection) => return Ok((connection, address.ip())),
                // The first address is the one that the client would most like to hear about.
                Err(error) if failure == EndReason::EXITPOLICY => failure = end_reason(&error),
                Err(_) => {}
            }
        }
        Err(failure)
    }

    async fn dial(&self, address: SocketAddr) -> io::Result<Connection> {
        timeout(CONNECT_TIMEOUT, self.network.connect(address, Usage::Exit)).await?
    }

    /// The addresses of a name or a literal, IPv4 first.
    async fn look_up(&self, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.parse::<IpAddr>() {
            return vec![address.to_canonical()];
        }
        let found = timeout(LOOKUP_TIMEOUT, self.resolver.look_up(host)).await.unwrap_or_default();
        let mut addresses: Vec<_> = found.iter().map(IpAddr::to_canonical).collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        addresses.dedup();
        addresses
    }
}

/// The addresses that the client wants and the policy allows, in the order to try them.
fn permitted(policy: &ExitPolicy, begin: &Begin, mut addresses: Vec<IpAddr>) -> Vec<SocketAddr> {
    addresses.retain(|address| if address.is_ipv4() { begin.ipv4 } else { begin.ipv6 });
    addresses.sort_by_key(|address| address.is_ipv6() != begin.prefer_ipv6);
    let targets = addresses.into_iter().map(|address| SocketAddr::new(address, begin.port));
    targets.filter(|target| policy.allows(*target)).take(MAX_ADDRESSES).collect()
}

fn end_reason(error: &io::Error) -> EndReason {
    match error.kind() {
        ErrorKind::ConnectionRefused => EndReason::CONNECTREFUSED,
        ErrorKind::ConnectionReset => EndReason::CONNRESET,
        ErrorKind::TimedOut => EndReason::TIMEOUT,
        ErrorKind::HostUnreachable
        | ErrorKind::NetworkUnreachable
        | ErrorKind::NetworkDown
        | ErrorKind::AddrNotAvailable => EndReason::NOROUTE,
        _ => EndReason::MISC,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_only_the_addresses_that_the_policy_allows() {
        let policy = "reject private:*, accept *:443".parse().unwrap();
        let begin =
            Begin { host: String::new(), port: 443, ipv4: true, ipv6: true, prefer_ipv6: true };
        let found = ["10.0.0.1", "127.0.0.1", "192.0.2.1", "::1", "2001:db8::1"]
            .map(|a| a.parse().unwrap());
        let tried = |begin| format!("{:?}", permitted(&policy, &begin, found.into()));
        assert_eq!(tried(begin.clone()), "[[2001:db8::1]:443, 192.0.2.1:443]");
        assert_eq!(tried(Begin { ipv6: false, ..begin.clone() }), "[192.0.2.1:443]");
        assert_eq!(tried(Begin { port: 25, ..begin }), "[]");
    }
}
