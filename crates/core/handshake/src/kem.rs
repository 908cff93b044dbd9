//! The interface between PQ-NTOR and a key-encapsulation mechanism.
//!
//! [`MlKem::kem`](crate::MlKem::kem) gives it for ML-KEM. Implement [`Kem`] for another KEM, and
//! [`Experiment`] runs the same handshake over that one.

pub use crate::experiment::Experiment;
pub use crate::kem_traits::{DecapsulationKey, EncapsulationKey, Kem};
pub use crate::secret::Secret;
