//! What protection a visitor demands.
//!
//! An address doesn't show whether it commits to a post-quantum key, and a quantum computer can sign
//! a descriptor that has none. Only what the user knows from elsewhere stops that attack.

use std::collections::{HashMap, HashSet};

use pqntor_paths::{Isolation, Protection};

use crate::address::{Address, Host};
use crate::commitment::{Pin, PqKey};

/// The most addresses in [`Precedents`].
const MAX_ADDRESSES: usize = 16_384;
/// The most groups that are told apart for one address, and for all together.
const MAX_GROUPS_PER_ADDRESS: usize = 256;
const MAX_GROUPS: usize = 16_384;

/// The user's options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// `PQOnionRequire`: every address counts as if it began with `pq.`.
    pub requires_pq: bool,
    /// `PQOnionPin`.
    pub pins: HashMap<Address, Pin>,
}

/// The least that one request accepts. The upgrade is made whenever it can be, even under `Any`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Any,
    Committed,
    Pinned(Pin),
}

/// Why a descriptor doesn't meet a [`Demand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PqRefusal {
    #[error(
        "post-quantum authentication is demanded, but the onion service's descriptor has no \
         post-quantum key: the service runs stock tor, or somebody is impersonating it"
    )]
    NoKey,
    #[error(
        "post-quantum authentication is demanded, but the onion address does not commit to the \
         descriptor's key; ask the service's operator for its PQOnionPin line"
    )]
    Uncommitted,
    #[error(
        "the post-quantum key in the onion service's descriptor is not the one in PQOnionPin: \
         somebody may be impersonating the service"
    )]
    NotPinned,
}

/// The addresses that have been visited under `pq.`, so that a redirect to the plain name is no
/// downgrade. Each holds only for the streams that could share a circuit with that visit: otherwise
/// a service could test whether a visitor has been there under another identity.
#[derive(Default)]
pub struct Precedents {
    addresses: HashMap<Address, Groups>,
    /// How many groups are named, over all addresses.
    named: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too many onion addresses have been visited under pq.; send SIGNAL NEWNYM")]
pub struct TooManyPrecedents;

enum Groups {
    Named(HashSet<Isolation>),
    /// There were too many to name. Demanding more than was asked is the safe way to be wrong.
    All,
}

impl Policy {
    pub fn demand(&self, host: Host, isolation: &Isolation, earlier: &Precedents) -> Demand {
        match self.pins.get(&host.address) {
            Some(pin) => Demand::Pinned(*pin),
            None if self.requires_pq || host.demands_pq => Demand::Committed,
            None if earlier.binds(&host.address, isolation) => Demand::Committed,
            None => Demand::Any,
        }
    }
}

impl Demand {
    /// The protection that a connection has with the key in this descriptor, if that is enough.
    pub fn judge(self, key: Option<&PqKey>) -> Result<Protection, PqRefusal> {
        match (self, key) {
            (Self::Any, None) => Ok(Protection::Classical),
            (_, None) => Err(PqRefusal::NoKey),
            (Self::Pinned(pin), Some(key)) if key.pin() == pin => Ok(Protection::PqAuthenticated),
            (Self::Pinned(_), Some(_)) => Err(PqRefusal::NotPinned),
            (_, Some(key)) if key.is_committed() => Ok(Protection::PqAuthenticated),
            (Self::Committed, Some(_)) => Err(PqRefusal::Uncommitted),
            (Self::Any, Some(_)) => Ok(Protection::PqEncrypted),
        }
    }
}

impl Precedents {
    /// Notes a `pq.` request that is about to be served. One that was refused sets no precedent: it
    /// can't redirect, and any page could otherwise lock the user out of a stock service.
    pub fn note(
        &mut self,
        address: Address,
        isolation: &Isolation,
    ) -> Result<(), TooManyPrecedents> {
        if self.addresses.len() >= MAX_ADDRESSES && !self.addresses.contains_key(&address) {
            return Err(TooManyPrecedents);
        }
        let groups = self.addresses.entry(address).or_insert(Groups::Named(HashSet::new()));
        if let Groups::Named(named) = groups {
            self.named += usize::from(named.insert(group_of(isolation)));
            if named.len() > MAX_GROUPS_PER_ADDRESS || self.named > MAX_GROUPS {
                self.named -= named.len();
                *groups = Groups::All;
            }
        }
        Ok(())
    }

    fn binds(&self, address: &Address, isolation: &Isolation) -> bool {
        self.addresses.get(address).is_some_and(|groups| match groups {
            Groups::Named(named) => named.contains(&group_of(isolation)),
            Groups::All => true,
        })
    }
}

/// A redirect changes the host name and may change the port, so those tell no two groups apart.
fn group_of(isolation: &Isolation) -> Isolation {
    Isolation { host: None, port: None, ..isolation.clone() }
}
