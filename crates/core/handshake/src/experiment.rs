//! PQ-NTOR over a KEM of the caller's choice.

use rand_core::CryptoRng;

use crate::kem_traits::Kem;
use crate::keys::KemPair;
use crate::pqntor::{Mode, OnionPublic, OnionSecret, Params};
use crate::steps::Family;
use crate::{ClientState, Error, KeySeed, x25519};

/// Both ends of the authenticated handshake over any KEM, for comparing KEMs.
///
/// It runs the code that the built-in suites run, against onion keys of its own. The third step is
/// the usual [`client_finish`](crate::client_finish).
pub struct Experiment<'k> {
    params: Params<'k>,
    kem: KemPair,
    x25519: x25519::KeyPair,
}

impl<'k> Experiment<'k> {
    /// `kem` alone, as in `pq768`.
    pub fn new(kem: &'k dyn Kem, rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        let (name, mode) = ("experiment", Mode::Telescoping);
        let params = Params { name, kem, hybrid: false, authenticated: true, mode };
        let kem = KemPair::generate(kem, rng)?;
        Ok(Self { params, kem, x25519: x25519::KeyPair::generate(rng) })
    }

    /// Adds X25519, as in `hybrid`.
    pub fn with_x25519(mut self) -> Self {
        (self.params.name, self.params.hybrid) = ("experiment+x25519", true);
        self
    }

    /// As [`client_create`](crate::client_create).
    pub fn client_create(
        &self,
        message: &[u8],
        rng: &mut dyn CryptoRng,
    ) -> Result<(ClientState, Vec<u8>), Error> {
        let onion = OnionPublic { kem: &self.kem.public, x25519: &self.x25519.public };
        let (client, request) = self.params.prepare(&ID, Some(onion), rng)?.seal(&[message])?;
        Ok((ClientState(Family::Pq(client)), request))
    }

    /// As [`server_reply`](crate::server_reply).
    pub fn server_reply(
        &self,
        request: &[u8],
        rng: &mut dyn CryptoRng,
        answer: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<(Vec<u8>, KeySeed), Error> {
        let onion = OnionSecret { kem: &self.kem, x25519: &self.x25519 };
        self.params.reply(&ID, [onion], request, rng, answer)
    }
}

opaque_debug!(Experiment<'_>);

const ID: [u8; 32] = [0; 32];
