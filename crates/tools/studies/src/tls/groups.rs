//! The key-exchange groups of the TLS study, with plug-ins for those that rustls lacks.

use std::fmt;

use aws_lc_rs::agreement::{self, ECDH_P521, PrivateKey, UnparsedPublicKey};
use pqntor_handshake::kem::{DecapsulationKey, Kem};
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::crypto::{ActiveKeyExchange, CompletedKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

use crate::kems;

const BAD_SHARE: Error = Error::PeerMisbehaved(PeerMisbehaved::InvalidKeyShare);

#[derive(Clone, Copy)]
pub struct Group {
    pub name: &'static str,
    pub kind: Kind,
    pub exchange: &'static dyn SupportedKxGroup,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Classical,
    PostQuantum,
    Hybrid,
}

/// One of [`kems::ALL`], so that ML-KEM is liboqs's in all three sizes, as in the paper.
#[derive(Debug)]
struct KemGroup(&'static str, NamedGroup);

#[derive(Debug)]
struct P521;

struct Offer {
    group: NamedGroup,
    share: Vec<u8>,
    secret: OfferSecret,
}

enum OfferSecret {
    Kem(Box<dyn DecapsulationKey>),
    P521(PrivateKey),
}

/// The groups of a security level: the paper's, and then the hybrids.
pub fn at_level(level: u8) -> Vec<Group> {
    let group = |kind| move |name, exchange| Group { name, kind, exchange };
    let (classical, hybrid) = (group(Kind::Classical), group(Kind::Hybrid));
    let kem =
        |kem: &'static KemGroup| Group { name: kem.0, kind: Kind::PostQuantum, exchange: kem };
    match level {
        1 => vec![
            classical("X25519", kx_group::X25519),
            classical("P-256", kx_group::SECP256R1),
            kem(&KemGroup(kems::ML_KEM_512, NamedGroup::MLKEM512)),
            hybrid("X25519MLKEM768", kx_group::X25519MLKEM768),
        ],
        3 => vec![
            classical("P-384", kx_group::SECP384R1),
            kem(&KemGroup("ML-KEM-768", NamedGroup::MLKEM768)),
            hybrid("X25519MLKEM768", kx_group::X25519MLKEM768),
            hybrid("SecP256r1MLKEM768", kx_group::SECP256R1MLKEM768),
        ],
        _ => vec![
            classical("P-521", &P521),
            kem(&KemGroup("ML-KEM-1024", NamedGroup::MLKEM1024)),
            hybrid("SecP384r1MLKEM1024", kx_group::SECP384R1MLKEM1024),
        ],
    }
}

impl KemGroup {
    fn kem(&self) -> &'static dyn Kem {
        &*kems::named(self.0).kem
    }
}

impl SupportedKxGroup for KemGroup {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut share = vec![0; self.kem().public_key_len()];
        let secret = self.kem().generate(&mut rand::rng(), &mut share).map_err(general)?;
        Ok(Box::new(Offer { group: self.1, share, secret: OfferSecret::Kem(secret) }))
    }

    fn start_and_complete(&self, share: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let mut ciphertext = vec![0; self.kem().ciphertext_len()];
        let secret = self.kem().encapsulate(share, &mut rand::rng(), &mut ciphertext);
        let secret = secret.map_err(|_| BAD_SHARE)?.as_ref().into();
        Ok(CompletedKeyExchange { group: self.1, pub_key: ciphertext, secret })
    }

    fn name(&self) -> NamedGroup {
        self.1
    }
}

impl SupportedKxGroup for P521 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = PrivateKey::generate(&ECDH_P521).map_err(general)?;
        let share = secret.compute_public_key().map_err(general)?.as_ref().to_vec();
        Ok(Box::new(Offer { group: self.name(), share, secret: OfferSecret::P521(secret) }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for Offer {
    fn complete(self: Box<Self>, share: &[u8]) -> Result<SharedSecret, Error> {
        match &self.secret {
            OfferSecret::Kem(key) => {
                Ok(key.decapsulate(share).map_err(|_| BAD_SHARE)?.as_ref().into())
            }
            OfferSecret::P521(key) => {
                let peer = UnparsedPublicKey::new(&ECDH_P521, share);
                agreement::agree(key, peer, BAD_SHARE, |secret| Ok(secret.into()))
            }
        }
    }

    fn pub_key(&self) -> &[u8] {
        &self.share
    }

    fn group(&self) -> NamedGroup {
        self.group
    }
}

pub fn general(error: impl fmt::Display) -> Error {
    Error::General(error.to_string())
}
