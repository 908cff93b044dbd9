//! The exit: resolves names, applies the policy to the addresses, and connects.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::stream::{Begin, EndReason};
use pqntor_directory::ExitPolicy;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::config::Config;
use crate::context::Context;
use crate::stream::{Stream, splice};

/// Each lookup takes a thread. Further ones wait, within their time-out.
const MAX_LOOKUPS: usize = 128;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// For each of the first few addresses of a name.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 3;

pub(super) struct Exit {
    policy: ExitPolicy,
    allows_any: bool,
    lookups: Arc<Semaphore>,
}

impl Exit {
    pub(super) fn new(config: &Config) -> Self {
        let policy = config.exit_policy.clone();
        let allows_any = (1..=u16::MAX).any(|port| policy.may_allow_port(port));
        Self { policy, allows_any, lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }

    pub(super) async fn connect(&self, context: &Context, stream: Stream, begin: Begin) {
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
            Ok((tcp, address)) => {
                stream.connected(Some(address));
                if let Err(cut) = splice(stream, tcp, pending::<()>()).await {
                    tracing::debug!("an exit stream was cut: {cut}");
                }
            }
            Err(reason) => {
                if reason == EndReason::EXITPOLICY {
                    context.counters.refuse("exit_policy");
                }
                stream.end(reason);
            }
        }
    }

    pub(super) async fn resolve(&self, stream: Stream, name: &str) {
        let addresses = if self.allows_any { self.look_up(name).await } else { Vec::new() };
        stream.resolved(&addresses);
    }

    async fn reach(&self, begin: &Begin) -> Result<(TcpStream, IpAddr), EndReason> {
        if !self.policy.may_allow_port(begin.port) {
            return Err(EndReason::EXITPOLICY);
        }
        let addresses = self.look_up(&begin.host).await;
        let mut failure =
            if addresses.is_empty() { EndReason::RESOLVEFAILED } else { EndReason::EXITPOLICY };
        for address in permitted(&self.policy, begin, addresses) {
            match dial(address).await {
                Ok(tcp) => return Ok((tcp, address.ip())),
                // The first address is the one that the client would most like to hear about.
                Err(error) if failure == EndReason::EXITPOLICY => failure = end_reason(&error),
                Err(_) => {}
            }
        }
        Err(failure)
    }

    /// The addresses of a name or a literal, IPv4 first.
    async fn look_up(&self, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.parse::<IpAddr>() {
            return vec![address.to_canonical()];
        }
        let name = (host.to_owned(), 0);
        let lookup = async {
            // The thread keeps the permit, since a lookup can't be stopped.
            let permit = self.lookups.clone().acquire_owned().await.ok()?;
            tokio::task::spawn_blocking(move || (name.to_socket_addrs(), permit).0).await.ok()?.ok()
        };
        let found = timeout(LOOKUP_TIMEOUT, lookup).await.ok().flatten().into_iter().flatten();
        let mut addresses: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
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

async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let tcp = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(600)))?;
    Ok(tcp)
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
