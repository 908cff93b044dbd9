//! What an exit asks of a resolver, and what it gets.

use std::net::IpAddr;

use pqntor_host::Pending;

/// The caller applies a time-out.
pub trait Resolver: Send + Sync {
    /// At least one address. The name has no final dot.
    fn addresses_of<'a>(&'a self, name: &'a str) -> Lookup<'a, Vec<IpAddr>>;

    fn name_of(&self, address: IpAddr) -> Lookup<'_, String>;
}

pub type Lookup<'a, T> = Pending<'a, Result<Found<T>, LookupError>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found<T> {
    pub value: T,
    /// For how many seconds it holds.
    pub ttl: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    #[error("there is no such record")]
    NotFound,
    /// The name servers failed, or were silent. Asking again may help.
    #[error("no name server gave an answer")]
    Unanswered,
    #[error("this host is out of descriptors, ports or memory")]
    Shortage,
}
