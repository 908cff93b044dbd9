//! Onion services: servers that are reached by their key, and whose place nobody learns.
//!
//! A service keeps circuits open to a few *introduction points*, and lists those in a *descriptor*,
//! which it stores at relays that its address selects. A visitor fetches that, waits at a
//! *rendezvous point* of its own choice, and asks the service to come there. That relay joins their
//! two circuits, and the two talk under keys that it lacks.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod address;
mod blinding;
mod calendar;
mod client_auth;
mod commitment;
mod contact;
mod descriptor;
mod hs_ntor;
mod keys;
mod messages;
pub mod relay;
mod ring;
pub mod service;
mod symmetric;
pub mod visitor;
mod x25519;

pub use address::{Address, AddressError, Host};
pub use blinding::{BlindedKey, Subcredential};
pub use calendar::{Calendar, Epoch, Period};
pub use client_auth::{ClientKeyError, ClientPublicKey, ClientSecretKey};
pub use commitment::{BadPin, Pin, PqKey};
pub use contact::{Contact, IntroPoint, LinkSpecifiers};
pub use descriptor::{
    Descriptor, DescriptorError, MAX_DESCRIPTOR_LEN, MAX_INTRO_POINTS, MiddleLayer, Publication,
    SealedDescriptor,
};
pub use hs_ntor::{ClientHandshake, IntroKeys, Introduction};
pub use keys::{IdentityKey, KeyError, ServiceKeys};
pub use messages::{
    Cookie, EstablishIntro, IntroEstablished, IntroRequest, Introduce, IntroduceAck, MessageError,
    RateLimit, Rendezvous1,
};
pub use ring::Ring;
