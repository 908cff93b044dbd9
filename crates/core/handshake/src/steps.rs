//! The three steps of one hop's handshake, for every suite.

use rand_core::CryptoRng;

use crate::pqntor::{self, Mode, Standard};
use crate::{Error, KeySeed, OnionPublicKeys, OnionSecretKeys, Suite, ntor_v3};

/// Step one: the client's state, and its request to the relay whose Ed25519 identity is `id`.
///
/// `message` (CM) travels encrypted to the onion keys. It is not forward-secret, and under
/// `unauth512` not secret at all.
pub fn client_create(
    suite: Suite,
    id: &[u8; 32],
    keys: &OnionPublicKeys,
    message: &[u8],
    rng: &mut dyn CryptoRng,
) -> Result<(ClientState, Vec<u8>), Error> {
    Prepared::new(suite, id, keys, rng)?.create(message)
}

/// Step two: the relay's reply, and its keys for the hop.
///
/// `keys` are all the onion keys that the relay still accepts. `answer` sees the client's message
/// once it is authenticated, and returns the relay's (SM), or `None` to refuse.
pub fn server_reply<'k>(
    suite: Suite,
    id: &[u8; 32],
    keys: impl IntoIterator<Item = &'k OnionSecretKeys>,
    request: &[u8],
    rng: &mut dyn CryptoRng,
    answer: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
) -> Result<(Vec<u8>, KeySeed), Error> {
    let keys = keys.into_iter();
    match Standard::new(suite, Mode::Telescoping) {
        Some(pq) => pq.params.reply(id, keys.map(|keys| pq.secret(keys)), request, rng, answer),
        None => ntor_v3::CIRCUIT.reply(id, keys.map(OnionSecretKeys::ntor), request, rng, answer),
    }
}

/// Step three: the relay's message (SM), and the client's keys for the hop.
pub fn client_finish(state: ClientState, reply: &[u8]) -> Result<(Vec<u8>, KeySeed), Error> {
    match state.0 {
        Family::Pq(client) => client.finish(reply),
        Family::Ntor(client) => client.finish(reply),
    }
}

/// A client that has sent its request and waits for [`client_finish`].
pub struct ClientState(pub(crate) Family<pqntor::Client, ntor_v3::Client>);

/// All the public-key work of [`client_create`], done ahead of need. It serves one handshake.
pub struct Prepared(Family<pqntor::Prepared, ntor_v3::Prepared>);

impl Prepared {
    /// Makes the ephemeral keys and encapsulates to the relay's onion keys.
    pub fn new(
        suite: Suite,
        id: &[u8; 32],
        keys: &OnionPublicKeys,
        rng: &mut dyn CryptoRng,
    ) -> Result<Self, Error> {
        Ok(Self(match Standard::new(suite, Mode::Telescoping) {
            Some(pq) => Family::Pq(pq.prepare(id, keys, rng)?),
            None => Family::Ntor(ntor_v3::CIRCUIT.prepare(id, keys.ntor(), rng)?),
        }))
    }

    /// Seals `message`, and returns what [`client_create`] does.
    pub fn create(self, message: &[u8]) -> Result<(ClientState, Vec<u8>), Error> {
        let (client, request) = match self.0 {
            Family::Pq(pq) => pq.seal(&[message]).map(|(c, request)| (Family::Pq(c), request))?,
            Family::Ntor(v3) => v3.seal(message).map(|(c, request)| (Family::Ntor(c), request))?,
        };
        Ok((ClientState(client), request))
    }
}

/// Pays the one-off costs of the back ends now, so that the first handshake doesn't.
///
/// The largest is AWS-LC seeding its own generator.
pub fn warm_up() {
    // The byte is thrown away, and a broken generator shows again where one is needed.
    #[expect(clippy::disallowed_methods, reason = "no result depends on it")]
    let _ = aws_lc_rs::rand::fill(&mut [0]);
    std::hint::black_box(OnionSecretKeys::from_seed(&[0; 32]));
}

pub(crate) enum Family<P, N> {
    Pq(P),
    Ntor(N),
}

opaque_debug!(ClientState, Prepared);
