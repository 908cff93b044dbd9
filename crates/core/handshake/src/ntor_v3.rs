//! Tor's ntor-v3 handshake (proposal 332), bit for bit.

use aes::Aes256;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use rand_core::CryptoRng;
use sha3::Sha3_256;
use sha3::digest::{ExtendableOutput, FixedOutput, Update, XofReader};
use shake::Shake256;

use crate::kdf::ntor_v3::{PROTOID, Seed, keystream, tweaked};
use crate::kdf::{self, KeySeed, check_len, verify};
use crate::secret::Secret;
use crate::{Error, x25519};

/// The handshake as circuits use it.
pub(crate) const CIRCUIT: NtorV3 = NtorV3 { verification: b"circuit extend" };

#[derive(Clone, Copy)]
pub(crate) struct NtorV3 {
    verification: &'static [u8],
}

pub(crate) struct Prepared {
    exchange: Exchange,
    x: x25519::KeyPair,
}

pub(crate) struct Client {
    prepared: Prepared,
    mac: Secret,
}

impl NtorV3 {
    pub(crate) fn prepare(
        self,
        id: &[u8; 32],
        b: &[u8; 32],
        rng: &mut dyn CryptoRng,
    ) -> Result<Prepared, Error> {
        let x = x25519::KeyPair::generate(rng);
        let exchange = Exchange { protocol: self, id: *id, b: *b, x: x.public, bx: x.agree(b)? };
        Ok(Prepared { exchange, x })
    }

    pub(crate) fn reply<'k>(
        self,
        id: &[u8; 32],
        keys: impl IntoIterator<Item = &'k x25519::KeyPair>,
        request: &[u8],
        rng: &mut dyn CryptoRng,
        answer: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<(Vec<u8>, KeySeed), Error> {
        let (body, mac) = request.split_last_chunk::<32>().ok_or(Error::Malformed)?;
        let [named, b, x] = *body.as_chunks().0.first_chunk().ok_or(Error::Malformed)?;
        if named != *id {
            return Err(Error::WrongRelay);
        }
        let onion = keys.into_iter().find(|key| key.public == b).ok_or(Error::UnknownOnionKey)?;
        let exchange = Exchange { protocol: self, id: *id, b, x, bx: onion.agree(&x)? };
        let (cipher_key, mac_key) = exchange.request_keys();
        verify(request_mac(&mac_key, body).as_ref(), mac)?;
        let mut client_message = body[96..].to_vec();
        apply_cipher(&cipher_key, &mut client_message);

        let mut message = answer(&client_message).ok_or(Error::Refused)?;
        check_len(64 + message.len())?;
        let y = x25519::KeyPair::generate(rng);
        let (key_seed, verifier) = exchange.secrets(&y.public, &y.agree(&x)?);
        apply_cipher(&keystream(&key_seed).0, &mut message);
        let transcript = exchange.auth(&verifier, &y.public, mac, &message);
        let reply = [&y.public[..], transcript.as_ref(), &message].concat();
        Ok((reply, KeySeed(kdf::Seed::NtorV3(Seed { key_seed, transcript }))))
    }
}

impl Prepared {
    pub(crate) fn seal(self, message: &[u8]) -> Result<(Client, Vec<u8>), Error> {
        let Exchange { id, b, x, .. } = &self.exchange;
        check_len(128 + message.len())?;
        let mut request = [id, b, x, message, &[0; 32]].concat();
        let (body, room) = request.split_at_mut(96 + message.len());
        let (cipher_key, mac_key) = self.exchange.request_keys();
        apply_cipher(&cipher_key, &mut body[96..]);
        let mac = request_mac(&mac_key, body);
        room.copy_from_slice(mac.as_ref());
        Ok((Client { prepared: self, mac }, request))
    }
}

impl Client {
    pub(crate) fn finish(self, reply: &[u8]) -> Result<(Vec<u8>, KeySeed), Error> {
        let Prepared { exchange, x } = self.prepared;
        let [y, auth] = reply.as_chunks().0.first_chunk().ok_or(Error::Malformed)?;
        let mut message = reply[64..].to_vec();
        let (key_seed, verifier) = exchange.secrets(y, &x.agree(y)?);
        let transcript = exchange.auth(&verifier, y, self.mac.expose(), &message);
        verify(transcript.as_ref(), auth)?;
        apply_cipher(&keystream(&key_seed).0, &mut message);
        Ok((message, KeySeed(kdf::Seed::NtorV3(Seed { key_seed, transcript }))))
    }
}

/// What both sides know once the request is sent.
struct Exchange {
    protocol: NtorV3,
    id: [u8; 32],
    b: [u8; 32],
    x: [u8; 32],
    bx: Secret,
}

impl Exchange {
    /// ENC_K1 and MAC_K1.
    fn request_keys(&self) -> (Secret, Secret) {
        let input = [self.bx.as_ref(), &self.id, &self.x, &self.b, PROTOID];
        let kdf = encap(tweaked::<Shake256>(":kdf_phase1", &input), self.protocol.verification);
        let mut stream = kdf.finalize_xof();
        (Secret::filled(|key| stream.read(key)), Secret::filled(|key| stream.read(key)))
    }

    /// `ntor_key_seed` and `verify`.
    fn secrets(&self, y: &[u8; 32], xy: &Secret) -> (Secret, Secret) {
        let input = [xy.as_ref(), self.bx.as_ref(), &self.id, &self.b, &self.x, y, PROTOID];
        let hash = |tweak| digest(encap(tweaked(tweak, &input), self.protocol.verification));
        (hash(":key_seed"), hash(":verify"))
    }

    fn auth(&self, verifier: &Secret, y: &[u8; 32], mac: &[u8; 32], encrypted: &[u8]) -> Secret {
        let input = [verifier.as_ref(), &self.id, &self.b, y, &self.x, mac];
        let hash: Sha3_256 = encap(tweaked(":auth_final", &input), encrypted);
        digest(hash.chain(PROTOID).chain(b"Server"))
    }
}

fn request_mac(key: &Secret, body: &[u8]) -> Secret {
    digest(encap(tweaked::<Sha3_256>(":msg_mac", &[]), key.as_ref()).chain(body))
}

fn apply_cipher(key: &Secret, message: &mut [u8]) {
    Ctr128BE::<Aes256>::new(key.expose().into(), &[0; 16].into()).apply_keystream(message);
}

fn encap<H: Update>(hash: H, bytes: &[u8]) -> H {
    hash.chain((bytes.len() as u64).to_be_bytes()).chain(bytes)
}

fn digest(hash: Sha3_256) -> Secret {
    Secret::filled(|out| hash.finalize_into(out.into()))
}

#[cfg(test)]
mod tests;
