//! What a relay decides for the onion services of others.
//!
//! As an *HSDir* it keeps their descriptors, in a [`DescriptorStore`]. As an *introduction point* and
//! as a *rendezvous point* it brings two circuits together, with a [`Switchboard`]. In no role does
//! it learn an onion address.

mod policy;
mod request;
mod store;
mod switchboard;
#[cfg(test)]
mod tests;

pub use policy::Policy;
pub use request::{Refusal, Request};
pub use store::{DescriptorStore, UploadError};
pub use switchboard::{Origin, Registration, Step, Switchboard};
