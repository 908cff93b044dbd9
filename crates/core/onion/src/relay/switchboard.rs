//! Remembers on which circuits services and visitors wait, and finds them for those who come.
//!
//! A circuit makes one request, so the limit on a relay's circuits bounds both tables.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Instant;

use pqntor_identity::Ed25519Id;

use super::policy::{Bucket, Policy};
use super::request::{Refusal, Request};
use crate::messages::{Cookie, EstablishIntro, RateLimit, Rendezvous1};

/// A relay's introduction points and rendezvous points. `C` is the caller's handle on a circuit.
pub struct Switchboard<C> {
    services: HashMap<Ed25519Id, Service<C>>,
    visitors: HashMap<Cookie, Visitor<C>>,
    last_serial: u64,
}

/// Who is the previous hop of the circuit that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Relay,
    /// The circuit's own client. A single onion service connects so, but a visitor should not.
    Client,
}

/// What the relay must do to grant a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a, C> {
    /// Answer INTRO_ESTABLISHED, and close the circuit on which the service waited before.
    AwaitIntroductions { registration: Registration, replaced: Option<C> },
    /// Pass the message on as INTRODUCE2, and acknowledge it.
    Introduce { service: C },
    /// Answer RENDEZVOUS_ESTABLISHED.
    AwaitService { registration: Registration },
    /// Send the handshake in a RENDEZVOUS2, and join the two circuits.
    Join { visitor: C, handshake: &'a [u8] },
}

/// A circuit's entry, for [`Switchboard::cancel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    name: Name,
    /// Tells it from a later entry under the same name.
    serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Name {
    Service(Ed25519Id),
    Visitor(Cookie),
}

struct Service<C> {
    circuit: C,
    serial: u64,
    own_limit: Option<RateLimit>,
    bucket: Bucket,
}

struct Visitor<C> {
    circuit: C,
    serial: u64,
}

impl<C: Clone> Switchboard<C> {
    /// Decides on a request that came on `circuit`.
    pub fn decide<'a>(
        &mut self,
        request: Request<'a>,
        circuit: C,
        origin: Origin,
        policy: &Policy,
        now: Instant,
    ) -> Result<Step<'a, C>, Refusal> {
        let is_direct = origin == Origin::Client;
        match request {
            Request::EstablishIntro(EstablishIntro { auth_key, limit }) => {
                let registration = self.register(Name::Service(auth_key));
                let (serial, bucket) = (registration.serial, Bucket::new(now));
                let service = Service { circuit, serial, own_limit: limit, bucket };
                let replaced = self.services.insert(auth_key, service).map(|old| old.circuit);
                Ok(Step::AwaitIntroductions { registration, replaced })
            }
            Request::Introduce(_) if is_direct => Err(Refusal::OneHopIntroduction),
            Request::Introduce(auth_key) => {
                let service = self.services.get_mut(&auth_key).ok_or(Refusal::UnknownService)?;
                match service.admit(policy, now) {
                    true => Ok(Step::Introduce { service: service.circuit.clone() }),
                    false => Err(Refusal::OverRate),
                }
            }
            Request::EstablishRendezvous(_) if is_direct && policy.refuses_one_hop_rendezvous => {
                Err(Refusal::OneHopRendezvous)
            }
            Request::EstablishRendezvous(cookie) => {
                let registration = self.register(Name::Visitor(cookie));
                let Entry::Vacant(entry) = self.visitors.entry(cookie) else {
                    return Err(Refusal::CookieInUse);
                };
                entry.insert(Visitor { circuit, serial: registration.serial });
                Ok(Step::AwaitService { registration })
            }
            Request::Rendezvous(Rendezvous1 { cookie, handshake }) => {
                let visitor = self.visitors.remove(&cookie).ok_or(Refusal::UnknownCookie)?;
                Ok(Step::Join { visitor: visitor.circuit, handshake })
            }
        }
    }

    /// Forgets a circuit that has closed, unless its entry is gone already.
    pub fn cancel(&mut self, &Registration { name, serial }: &Registration) {
        match name {
            Name::Service(key) if self.services.get(&key).is_some_and(|it| it.serial == serial) => {
                self.services.remove(&key);
            }
            Name::Visitor(key) if self.visitors.get(&key).is_some_and(|it| it.serial == serial) => {
                self.visitors.remove(&key);
            }
            _ => {}
        }
    }

    fn register(&mut self, name: Name) -> Registration {
        self.last_serial += 1;
        Registration { name, serial: self.last_serial }
    }
}

impl<C> Default for Switchboard<C> {
    fn default() -> Self {
        Self { services: HashMap::new(), visitors: HashMap::new(), last_serial: 0 }
    }
}

impl<C> Service<C> {
    fn admit(&mut self, policy: &Policy, now: Instant) -> bool {
        let limit = match self.own_limit {
            Some(own) => (!own.is_off()).then_some(own),
            None => policy.default_limit,
        };
        limit.is_none_or(|limit| self.bucket.admit(limit, now))
    }
}
