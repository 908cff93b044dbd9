//! Tor's CREATE_FAST, for one-hop directory circuits.
//!
//! It has no public-key step, so it is only as secret and authentic as the link that carries it.

use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::kdf::fast::{LEN, Seed};
use crate::kdf::{self, verify};
use crate::{Error, KeySeed};

/// A client that has sent its request and waits for [`client_finish`].
pub struct ClientState(Zeroizing<[u8; LEN]>);

/// Step one: the client's state, and its request.
pub fn client_create(rng: &mut dyn CryptoRng) -> (ClientState, [u8; 20]) {
    let mut x = [0; LEN];
    rng.fill_bytes(&mut x);
    (ClientState(x.into()), x)
}

/// Step two: the relay's reply, and its keys for the hop. The cell's padding may follow `request`.
pub fn server_reply(request: &[u8], rng: &mut dyn CryptoRng) -> Result<([u8; 40], KeySeed), Error> {
    let x = request.first_chunk().ok_or(Error::Malformed)?;
    let mut reply = [0; 2 * LEN];
    let mut seed = Seed([*x, [0; LEN]].into());
    rng.fill_bytes(&mut seed.0[1]);
    reply[..LEN].copy_from_slice(&seed.0[1]);
    reply[LEN..].copy_from_slice(&*seed.block(0));
    Ok((reply, KeySeed(kdf::Seed::Fast(seed))))
}

/// Step three: the client's keys for the hop. The cell's padding may follow `reply`.
pub fn client_finish(state: ClientState, reply: &[u8]) -> Result<KeySeed, Error> {
    let [y, proof] = reply.as_chunks().0.first_chunk().ok_or(Error::Malformed)?;
    let seed = Seed([*state.0, *y].into());
    verify(&*seed.block(0), proof)?;
    Ok(KeySeed(kdf::Seed::Fast(seed)))
}

opaque_debug!(ClientState);
