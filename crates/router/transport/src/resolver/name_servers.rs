//! Asks the name servers of a `resolv.conf`, in its order.
//!
//! Nothing is cached: a quick answer would tell one user that another has visited the name. As in
//! tor, the search domains are not used, so a user's name never turns into one of the operator's.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::Query;

use super::lookup::LookupError;
use crate::network::is_shortage;

/// As in the C library.
const MAX_SERVERS: usize = 3;
/// These cap the file's `timeout` and `attempts`, at their defaults.
const MAX_TIMEOUT_S: u32 = 5;
const MAX_ATTEMPTS: u32 = 2;

pub(super) struct NameServers {
    /// A resolver for each server. One for all would show each name to several of them at once.
    servers: Vec<TokioResolver>,
    attempts: u32,
}

impl NameServers {
    /// If the text names no server, the one on this host is asked, as the C library and tor do.
    pub(super) fn new(resolv_conf: &str, port: u16) -> Self {
        let (config, _bad_lines) = resolv_conf::Config::parse_with_errors(resolv_conf.as_bytes());
        let mut addresses: Vec<_> =
            config.nameservers.iter().take(MAX_SERVERS).map(IpAddr::from).collect();
        if addresses.is_empty() {
            tracing::warn!("resolv.conf names no name server, so this exit asks 127.0.0.1");
            addresses.push(Ipv4Addr::LOCALHOST.into());
        }
        let timeout = Duration::from_secs(config.timeout.clamp(1, MAX_TIMEOUT_S).into());
        let resolver = |address| {
            let mut server = NameServerConfig::udp_and_tcp(address);
            server.connections.iter_mut().for_each(|connection| connection.port = port);
            let only = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
            let mut builder = TokioResolver::builder_with_config(only, TokioRuntimeProvider::new());
            let options = builder.options_mut();
            options.timeout = timeout;
            options.attempts = 0;
            options.edns0 = config.edns0;
            options.cache_size = 0;
            options.use_hosts_file = ResolveHosts::Never;
            builder.build().ok()
        };
        Self {
            servers: addresses.into_iter().filter_map(resolver).collect(),
            attempts: config.attempts.clamp(1, MAX_ATTEMPTS),
        }
    }

    /// The first server that knows whether there are such records has the last word.
    pub(super) async fn ask(&self, query: Query) -> Result<Lookup, LookupError> {
        for _ in 0..self.attempts {
            for server in &self.servers {
                let answer = server.lookup(query.name().clone(), query.query_type()).await;
                match answer.map_err(classify) {
                    Err(LookupError::Unanswered) => {}
                    settled => return settled,
                }
            }
        }
        Err(LookupError::Unanswered)
    }
}

fn classify(error: NetError) -> LookupError {
    match error {
        NetError::Dns(DnsError::NoRecordsFound(_)) => LookupError::NotFound,
        NetError::Io(error) if is_shortage(&error) => LookupError::Shortage,
        _ => LookupError::Unanswered,
    }
}
