//! Identity keys, signatures and certificates of pqntor.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod cert;
mod crosscert;
mod ed25519;
mod error;
mod hybrid;
mod id;
mod rsa;
mod signing;
mod x509;

pub use crate::cert::{CertKind, Ed25519Cert};
pub use crate::crosscert::{NtorCrossCert, RsaCrossCert, sign_tap_crosscert, verify_tap_crosscert};
pub use crate::ed25519::Ed25519KeyPair;
pub use crate::error::Error;
pub use crate::hybrid::{HybridKeyPair, HybridPublicKey};
pub use crate::id::{Ed25519Id, PqId, RsaId};
pub use crate::rsa::{RsaKeyPair, RsaPublicKey, RsaSize};
pub use crate::signing::SigningKey;
