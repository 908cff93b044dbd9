//! How an exit finds the addresses of a name.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use pqntor_host::{Pending, Tasks};
use tokio::sync::Semaphore;

/// Each lookup takes a thread. Further ones wait.
const MAX_LOOKUPS: usize = 128;

/// The caller applies a time-out.
pub trait Resolver: Send + Sync {
    /// Empty if the name has no address.
    fn look_up<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>>;
}

/// The C library's resolver.
pub struct SystemResolver {
    tasks: Tasks,
    lookups: Arc<Semaphore>,
}

impl SystemResolver {
    pub fn new(tasks: Tasks) -> Self {
        Self { tasks, lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }
}

impl Resolver for SystemResolver {
    fn look_up<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        Box::pin(async move {
            // The thread keeps the permit, since a lookup can't be stopped.
            let (name, permit) = ((name.to_owned(), 0), self.lookups.clone().acquire_owned().await);
            let found = self.tasks.blocking(move || (name.to_socket_addrs(), permit).0).await;
            found.into_iter().flatten().map(|address| address.ip()).collect()
        })
    }
}
