//! Resolves as this host is set up to: by its hosts file, and then by its name servers.

use std::net::IpAddr;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use hickory_resolver::Hosts;
use hickory_resolver::lookup::Lookup as Records;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use pqntor_host::Tasks;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::lookup::{Found, Lookup, LookupError, Resolver};
use super::name_servers::NameServers;
use super::watched_file::WatchedFile;

/// The most names that the servers are asked about at once. Further ones wait.
pub(super) const MAX_LOOKUPS: usize = 256;
/// Some servers never answer about IPv6. Once there are IPv4 addresses, they get this much longer.
const IPV6_PATIENCE: Duration = Duration::from_secs(1);
/// An entry in the hosts file may change at any moment.
const HOSTS_TTL: u32 = 0;

/// It reads and builds nothing before its first lookup, so only an exit pays for it.
pub struct SystemResolver {
    tasks: Tasks,
    hosts: WatchedFile<Hosts>,
    servers: WatchedFile<NameServers>,
    lookups: Semaphore,
}

impl SystemResolver {
    pub fn new(resolv_conf: &Path, tasks: Tasks) -> Self {
        Self::with_files(Path::new("/etc/hosts"), resolv_conf, 53, tasks)
    }

    /// The servers in `resolv_conf` listen on `port`.
    pub(super) fn with_files(hosts: &Path, resolv_conf: &Path, port: u16, tasks: Tasks) -> Self {
        let servers = move |text: &str| NameServers::new(text, port);
        Self {
            tasks,
            hosts: WatchedFile::new(hosts.into(), parse_hosts),
            servers: WatchedFile::new(resolv_conf.into(), servers),
            lookups: Semaphore::new(MAX_LOOKUPS),
        }
    }

    async fn find_addresses(&self, name: &str) -> Result<Found<Vec<IpAddr>>, LookupError> {
        let name = Name::from_labels(name.split('.').map(str::as_bytes));
        let name = name.map_err(|_| LookupError::NotFound)?;
        let queries = [RecordType::A, RecordType::AAAA].map(|it| Query::query(name.clone(), it));
        let hosts = self.hosts.current(&self.tasks).await?;
        let listed = queries.iter().filter_map(|query| hosts.lookup_static_host(query));
        if let Some(found) = addresses_in(listed) {
            return Ok(Found { ttl: HOSTS_TTL, ..found });
        }

        let _place = self.lookups.acquire().await;
        let servers = self.servers.current(&self.tasks).await?;
        let [v4, v6] = queries.map(|query| servers.ask(query));
        match both_versions(v4, v6).await {
            (Err(LookupError::Shortage), _) => Err(LookupError::Shortage),
            (Err(LookupError::NotFound), Err(error)) | (Err(error), Err(_)) => Err(error),
            (v4, v6) => addresses_in(v4.into_iter().chain(v6)).ok_or(LookupError::NotFound),
        }
    }

    async fn find_name(&self, address: IpAddr) -> Result<Found<String>, LookupError> {
        let query = Query::query(address.into(), RecordType::PTR);
        let listed = self.hosts.current(&self.tasks).await?.lookup_static_host(&query);
        // They come in no order, and an alias is mostly a short form of the full name.
        if let Some(name) = listed.iter().flat_map(names_in).max_by_key(String::len) {
            return Ok(Found { value: name, ttl: HOSTS_TTL });
        }

        let _place = self.lookups.acquire().await;
        let records = self.servers.current(&self.tasks).await?.ask(query).await?;
        let name = names_in(&records).next().ok_or(LookupError::NotFound)?;
        Ok(Found { value: name, ttl: least_ttl(&records) })
    }
}

impl Resolver for SystemResolver {
    fn addresses_of<'a>(&'a self, name: &'a str) -> Lookup<'a, Vec<IpAddr>> {
        Box::pin(self.find_addresses(name))
    }

    fn name_of(&self, address: IpAddr) -> Lookup<'_, String> {
        Box::pin(self.find_name(address))
    }
}

type Outcome = Result<Records, LookupError>;

/// Runs the queries for IPv4 and IPv6 side by side.
async fn both_versions(
    v4: impl Future<Output = Outcome>,
    v6: impl Future<Output = Outcome>,
) -> (Outcome, Outcome) {
    let (mut v4, mut v6) = (pin!(v4), pin!(v6));
    let first = tokio::select! {
        first = &mut v4 => first,
        second = &mut v6 => return (v4.await, second),
    };
    let second = match first {
        Ok(_) => timeout(IPV6_PATIENCE, v6).await.unwrap_or(Err(LookupError::Unanswered)),
        Err(_) => v6.await,
    };
    (first, second)
}

fn parse_hosts(text: &str) -> Hosts {
    let mut hosts = Hosts::default();
    hosts.read_hosts_conf(text.as_bytes()).expect("text in memory can be read");
    hosts
}

/// `None` if there are none.
fn addresses_in(answers: impl Iterator<Item = Records>) -> Option<Found<Vec<IpAddr>>> {
    let mut found = Found { value: Vec::new(), ttl: u32::MAX };
    for records in answers {
        found.value.extend(records.answers().iter().filter_map(|record| record.data.ip_addr()));
        found.ttl = found.ttl.min(least_ttl(&records));
    }
    (!found.value.is_empty()).then_some(found)
}

fn names_in(records: &Records) -> impl Iterator<Item = String> {
    records.answers().iter().filter_map(|record| match &record.data {
        RData::PTR(name) => Some(name.to_ascii().trim_end_matches('.').to_owned()),
        _ => None,
    })
}

/// An answer holds for as long as all of its records do, with the aliases that led to it.
fn least_ttl(records: &Records) -> u32 {
    records.answers().iter().map(|record| record.ttl).min().unwrap_or(0)
}
