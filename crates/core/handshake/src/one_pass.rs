//! One-pass circuits: up to three handshakes in one onion, and one round trip in all.
//!
//! The client calls [`wrap`], and [`ClientState::finish`] on the reply. A relay goes from
//! [`Received`] to a [`Layer`], sends the layer's inner onion on, and meanwhile turns its
//! [`Responder`] into a [`Reply`], which it seals around the reply from behind.
//!
//! The relay must refuse replays, by [`Received::replay_tag`]. The path stays secret only as long
//! as the onion keys do.

use rand_core::CryptoRng;

use crate::kdf::TAG_LEN;
use crate::pqntor::{self, Chain, Mode, Responded, Standard};
use crate::{Error, KeySeed, OnionPublicKeys, OnionSecretKeys, Suite};

/// The most requests in one onion.
pub const MAX_HOPS: usize = 3;

/// One relay of the path, and what the client tells it.
#[derive(Clone, Copy, Debug)]
pub struct Hop<'a> {
    /// The relay's Ed25519 identity.
    pub id: &'a [u8; 32],
    /// The relay's onion keys.
    pub keys: &'a OnionPublicKeys,
    /// CM, at most 255 bytes.
    pub message: &'a [u8],
    /// How this relay reaches the next, in 1 to 255 bytes. Empty for the last.
    pub next_hop: &'a [u8],
}

/// A client that has sent its onion.
pub struct ClientState(Vec<pqntor::Client>);

/// An onion that names this relay and one of its onion keys. No public-key work is done yet.
pub struct Received {
    suite: Standard,
    keys: OnionSecretKeys,
    onion: Vec<u8>,
    h1: [u8; 32],
}

/// What a relay finds in its layer, all of it authenticated.
#[non_exhaustive]
pub struct Layer {
    /// CM.
    pub message: Vec<u8>,
    /// `None` at the last relay.
    pub forward: Option<Forward>,
    /// The rest of this relay's handshake.
    pub responder: Responder,
}

/// An inner onion, and where it goes.
#[non_exhaustive]
pub struct Forward {
    /// [`Hop::next_hop`], as the client gave it.
    pub next_hop: Vec<u8>,
    /// The next relay's onion.
    pub onion: Vec<u8>,
}

/// A relay that has opened its layer.
pub struct Responder {
    suite: Standard,
    onion: Vec<u8>,
    chain: Chain,
}

/// A relay that has done all its public-key work.
pub struct Reply {
    suite: Standard,
    responded: Responded,
}

/// Wraps one request for each of `hops`, the nearest first, into one onion.
pub fn wrap(
    suite: Suite,
    hops: &[Hop<'_>],
    rng: &mut dyn CryptoRng,
) -> Result<(ClientState, Vec<u8>), Error> {
    let suite = standard(suite)?;
    if !(1..=MAX_HOPS).contains(&hops.len()) {
        return Err(Error::Unsupported("a one-pass onion has one to three hops"));
    }
    let mut clients = Vec::with_capacity(hops.len());
    let mut onion = Vec::new();
    for hop in hops.iter().rev() {
        if hop.next_hop.is_empty() != onion.is_empty() {
            return Err(Error::Unsupported("exactly the last hop has no next hop"));
        }
        let lens = [prefix(hop.message)?, prefix(hop.next_hop)?];
        let parts = [&lens[0], hop.message, &lens[1], hop.next_hop, &onion];
        let (client, outer) = suite.prepare(hop.id, hop.keys, rng)?.seal(&parts)?;
        clients.push(client);
        onion = outer;
    }
    Ok((ClientState(clients), onion))
}

impl ClientState {
    /// Each relay's message (SM) and the keys for its hop, the nearest first.
    pub fn finish(self, reply: &[u8]) -> Result<Vec<(Vec<u8>, KeySeed)>, Error> {
        let mut hops = Vec::with_capacity(self.0.len());
        let mut rest = reply.to_vec();
        for client in self.0.into_iter().rev() {
            let (plaintext, seed) = client.finish(&rest)?;
            rest = plaintext;
            hops.push((take_prefixed(&mut rest)?, seed));
        }
        if rest.is_empty() { Ok(hops) } else { Err(Error::Malformed) }
    }
}

impl Received {
    /// Makes the cheap checks. `keys` are all the onion keys that the relay still accepts.
    pub fn new<'k>(
        suite: Suite,
        id: &[u8; 32],
        keys: impl IntoIterator<Item = &'k OnionSecretKeys>,
        onion: Vec<u8>,
    ) -> Result<Self, Error> {
        let suite = standard(suite)?;
        // In every suite, four empty layers are longer than this.
        if onion.len() > MAX_HOPS * (suite.params.header_len() + 2 * MAX_FIELD + TAG_LEN) {
            return Err(Error::Malformed);
        }
        let request = suite.params.split(&onion)?;
        request.check_id(id)?;
        let keys = keys.into_iter().find(|keys| request.is_for(suite.secret(keys)));
        let keys = keys.ok_or(Error::UnknownOnionKey)?.clone();
        Ok(Self { suite, keys, h1: request.h1(), onion })
    }

    /// h1, which is the same in every copy of this onion that will [`open`](Self::open).
    ///
    /// Refuse a tag seen before. Store a new one only once the onion has opened, or a damaged copy
    /// would lock out the real one.
    pub fn replay_tag(&self) -> &[u8; 32] {
        &self.h1
    }

    /// The onion keys that it is for. No copy of it opens with any others.
    pub fn onion_keys(&self) -> &OnionSecretKeys {
        &self.keys
    }

    /// Decapsulates with the onion keys, and opens this relay's layer.
    pub fn open(self) -> Result<Layer, Error> {
        let Self { suite, keys, onion, h1 } = self;
        let (chain, mut rest) = suite.params.split(&onion)?.open(&h1, Some(suite.secret(&keys)))?;
        let message = take_prefixed(&mut rest)?;
        let next_hop = take_prefixed(&mut rest)?;
        if next_hop.is_empty() != rest.is_empty() {
            return Err(Error::Malformed);
        }
        let forward = (!rest.is_empty()).then_some(Forward { next_hop, onion: rest });
        Ok(Layer { message, forward, responder: Responder { suite, onion, chain } })
    }
}

impl Responder {
    /// Encapsulates to the client's ephemeral keys. This needs nothing from the relays behind.
    pub fn respond(self, rng: &mut dyn CryptoRng) -> Result<Reply, Error> {
        let responded = self.suite.params.split(&self.onion)?.respond(self.chain, rng)?;
        Ok(Reply { suite: self.suite, responded })
    }
}

impl Reply {
    /// This relay's reply and its keys for the hop.
    ///
    /// `message` is SM, at most 255 bytes. `behind` is the next relay's reply, empty at the last.
    pub fn seal(self, message: &[u8], behind: &[u8]) -> Result<(Vec<u8>, KeySeed), Error> {
        let longest = self.suite.params.reply_header_len() + MAX_FIELD + TAG_LEN;
        if behind.len() > (MAX_HOPS - 1) * longest {
            return Err(Error::Malformed);
        }
        self.responded.seal(&[&prefix(message)?, message, behind])
    }
}

opaque_debug!(ClientState, Received, Layer, Forward, Responder, Reply);

/// The longest field, with its length byte.
const MAX_FIELD: usize = 256;

fn standard(suite: Suite) -> Result<Standard, Error> {
    let standard = suite.one_pass_type().and_then(|_| Standard::new(suite, Mode::OnePass));
    standard.ok_or(Error::Unsupported("one-pass needs hybrid or a pq suite"))
}

fn prefix(field: &[u8]) -> Result<[u8; 1], Error> {
    let len = u8::try_from(field.len());
    len.map(|len| [len]).map_err(|_| Error::Unsupported("a one-pass field over 255 bytes"))
}

fn take_prefixed(bytes: &mut Vec<u8>) -> Result<Vec<u8>, Error> {
    let end = 1 + usize::from(*bytes.first().ok_or(Error::Malformed)?);
    let field = bytes.get(1..end).ok_or(Error::Malformed)?.to_vec();
    bytes.drain(..end);
    Ok(field)
}
