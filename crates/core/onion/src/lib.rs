//! Onion services: servers that are reached by their key, and whose place nobody learns.
//!
//! A service keeps circuits open to a few *introduction points*, and lists those in a *descriptor*,
//! which it stores at relays that its address selects. A visitor fetches that, waits at a
//! *rendezvous point* of its own choice, and asks the service to come there. That relay joins their
//! two circuits, and the two talk under keys that it lacks.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod calendar;
mod ring;

pub use calendar::{Calendar, Epoch, Period};
pub use ring::Ring;
