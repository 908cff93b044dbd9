//! Tor's first ntor handshake, for peers that predate ntor-v3. It is not post-quantum.
//!
//! `id` is the SHA-1 fingerprint of the relay's RSA identity.

use rand_core::CryptoRng;

use crate::kdf::{Prk, Seed, verify};
use crate::secret::Secret;
use crate::{Error, KeySeed, OnionPublicKeys, OnionSecretKeys, x25519};

/// This handshake's HTYPE.
pub const HANDSHAKE_TYPE: u16 = 2;

/// A client that has sent its request and waits for [`client_finish`].
pub struct ClientState {
    id: [u8; 20],
    b: [u8; 32],
    x: x25519::KeyPair,
}

/// Step one: the client's state, and its request of 84 bytes.
pub fn client_create(
    id: &[u8; 20],
    keys: &OnionPublicKeys,
    rng: &mut dyn CryptoRng,
) -> (ClientState, Vec<u8>) {
    let state = ClientState { id: *id, b: *keys.ntor(), x: x25519::KeyPair::generate(rng) };
    let request = [&id[..], &state.b, &state.x.public].concat();
    (state, request)
}

/// Step two: the relay's reply of 64 bytes, and its keys for the hop.
pub fn server_reply<'k>(
    id: &[u8; 20],
    keys: impl IntoIterator<Item = &'k OnionSecretKeys>,
    request: &[u8],
    rng: &mut dyn CryptoRng,
) -> Result<(Vec<u8>, KeySeed), Error> {
    let (named, rest) = request.split_first_chunk().ok_or(Error::Malformed)?;
    let ([b, x], []) = rest.as_chunks() else { return Err(Error::Malformed) };
    if named != id {
        return Err(Error::WrongRelay);
    }
    let onion = keys.into_iter().map(OnionSecretKeys::ntor).find(|key| key.public == *b);
    let xb = onion.ok_or(Error::UnknownOnionKey)?.agree(x)?;
    let y = x25519::KeyPair::generate(rng);
    let (auth, seed) = derive(&y.agree(x)?, &xb, id, [b, x, &y.public]);
    Ok(([&y.public, auth.as_ref()].concat(), seed))
}

/// Step three: the client's keys for the hop.
pub fn client_finish(state: ClientState, reply: &[u8]) -> Result<KeySeed, Error> {
    let ClientState { id, b, x } = state;
    let ([y, received], []) = reply.as_chunks() else { return Err(Error::Malformed) };
    let (auth, seed) = derive(&x.agree(y)?, &x.agree(&b)?, &id, [&b, &x.public, y]);
    verify(auth.as_ref(), received)?;
    Ok(seed)
}

opaque_debug!(ClientState);

const PROTOID: &[u8] = b"ntor-curve25519-sha256-1";

fn derive(xy: &Secret, xb: &Secret, id: &[u8], [b, x, y]: [&[u8; 32]; 3]) -> (Secret, KeySeed) {
    let input = [xy.as_ref(), xb.as_ref(), id, b, x, y, PROTOID];
    let seed = Prk::extract(b"ntor-curve25519-sha256-1:key_extract", input);
    let verifier = Prk::extract(b"ntor-curve25519-sha256-1:verify", input);
    let input = [verifier.0.as_ref(), id, b, y, x, PROTOID, b"Server"];
    (Prk::extract(b"ntor-curve25519-sha256-1:mac", input).0, KeySeed(Seed::Ntor(seed)))
}
