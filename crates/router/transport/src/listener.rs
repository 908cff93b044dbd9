//! The one accept loop, which every port of a node uses.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use pqntor_host::Environment;
use tokio::sync::Semaphore;

use crate::network::{Acceptor, Connection, Network, Usage};

/// A port that is bound, and not yet served.
pub struct Listener(Box<dyn Acceptor>);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {option} {address}: {cause}; free it or choose another")]
pub struct BindError {
    option: &'static str,
    address: SocketAddr,
    cause: io::Error,
}

/// How many connections may be served at once. A clone shares the places.
#[derive(Clone)]
pub struct Limit {
    places: Arc<Semaphore>,
    /// The cause under which refusals are counted.
    cause: &'static str,
}

/// Which addresses may connect. The first rule that matches decides; without one, they may.
#[derive(Clone, Debug, Default)]
pub struct AddressPolicy(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    range: IpNet,
    accepts: bool,
}

impl Listener {
    /// `option` is the name by which the user knows the port.
    pub fn bind(
        network: &dyn Network,
        option: &'static str,
        address: SocketAddr,
        usage: Usage,
    ) -> Result<Self, BindError> {
        network.listen(address, usage).map(Self).map_err(|cause| BindError {
            option,
            address,
            cause,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// From now on, runs `serve` as a task for each connection. It hangs up on those beyond the
    /// limit, and on those whose address `admits` refuses.
    pub fn serve<F: Future<Output = ()> + Send + 'static>(
        mut self,
        env: &Environment,
        limit: Limit,
        admits: impl Fn(IpAddr) -> bool + Send + 'static,
        serve: impl Fn(Connection) -> F + Send + 'static,
    ) {
        let Environment { tasks, counters, .. } = env.clone();
        env.tasks.spawn(async move {
            loop {
                let connection = self.next().await;
                let place = limit.places.clone().try_acquire_owned().ok();
                match place.filter(|_| admits(connection.remote_address().ip())) {
                    Some(place) => {
                        let serving = Box::pin(serve(connection));
                        tasks.spawn(async move {
                            serving.await;
                            drop(place);
                        });
                    }
                    None => counters.refuse(limit.cause),
                }
            }
        });
    }

    /// Errors pass, as when descriptors have run out, so it waits them out.
    async fn next(&mut self) -> Connection {
        loop {
            match self.0.accept().await {
                Ok(connection) => return connection,
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

impl Limit {
    pub fn new(connections: usize, cause: &'static str) -> Self {
        Self { places: Arc::new(Semaphore::new(connections)), cause }
    }
}

impl AddressPolicy {
    /// Adds a rule behind the others.
    pub fn push(&mut self, range: IpNet, accepts: bool) {
        self.0.push(Rule { range, accepts });
    }

    /// Whether the first rule that matches all of `range` accepts.
    pub fn verdict_on(&self, range: &IpNet) -> Option<bool> {
        self.0.iter().find(|rule| rule.range.contains(range)).map(|rule| rule.accepts)
    }

    pub fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.0.iter().find(|rule| rule.range.contains(&address)).is_none_or(|rule| rule.accepts)
    }
}
