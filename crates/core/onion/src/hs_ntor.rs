//! hs-ntor, the handshake between a client and a service (rend-spec-v3, [NTOR-WITH-EXTRA-DATA]).
//!
//! The client's half goes through the introduction point, and the service's comes back through the
//! rendezvous point. Both end with a [`KeySeed`] for the *virtual hop*, the layer of encryption that
//! only they share. The labels O2 to O4 are the steps in `docs/onion-protocol.md`.

use std::fmt;
use std::sync::Arc;

use pqntor_cell::{Malformed, Reader};
use pqntor_handshake::KeySeed;
use pqntor_identity::{Ed25519Id, Ed25519KeyPair};
use rand::CryptoRng;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::address::Address;
use crate::blinding::Subcredential;
use crate::contact::{Contact, IntroPoint};
use crate::messages::{
    EstablishIntro, IntroRequest, Introduce, MessageError, RateLimit, Rendezvous1,
};
use crate::symmetric::{apply_cipher, kdf, mac, same};
use crate::x25519::KeyPair;

/// A client that has made its introduction, and waits for RENDEZVOUS2.
#[derive(Debug)]
pub struct ClientHandshake {
    ephemeral: KeyPair,
    exchange: Exchange,
}

/// A service's secret keys for one introduction point. Clones share them.
#[derive(Clone, Debug)]
pub struct IntroKeys {
    auth: Arc<Ed25519KeyPair>,
    enc: KeyPair,
}

/// An authentic introduction, which the service has yet to answer. It may still be a replay.
#[derive(Debug)]
pub struct Introduction {
    pub request: IntroRequest,
    exchange: Exchange,
}

const PROTOID: &[u8] = b"tor-hs-ntor-curve25519-sha3-256-1";
const MAC_LEN: usize = 32;
/// Tor pads the header and the plaintext to this, which also hides our extension.
const PADDED_LEN: usize = 246;

impl ClientHandshake {
    /// O2. Returns the body of INTRODUCE1.
    ///
    /// `subcredential` is that of the period whose descriptor lists `point`.
    pub fn start(
        address: &Address,
        subcredential: &Subcredential,
        point: &IntroPoint,
        request: &IntroRequest,
        rng: &mut impl CryptoRng,
    ) -> Result<(Self, Vec<u8>), MessageError> {
        let ephemeral = KeyPair::generate(rng);
        let shared = ephemeral.agree(&point.enc_key).ok_or(MessageError::InvalidKey)?;
        let first = FirstHalf {
            auth_key: point.auth_key,
            enc_key: point.enc_key,
            client_key: ephemeral.public,
            shared,
        };
        let keys = first.message_keys(subcredential);

        let mut body = Introduce::header(&point.auth_key);
        let mut secret_part = request.encode();
        secret_part.resize(secret_part.len().max(PADDED_LEN - body.len()), 0);
        keys.apply(&mut secret_part);
        body.extend(ephemeral.public);
        body.extend(secret_part);
        body.extend(keys.mac(&body));
        if body.len() > Introduce::MAX_LEN {
            return Err(Malformed("rendezvous point").into());
        }
        Ok((Self { ephemeral, exchange: Exchange::new(first, address, &body) }, body))
    }

    /// O4. Checks that the body of RENDEZVOUS2 comes from the service.
    pub fn finish(self, body: &[u8]) -> Result<KeySeed, MessageError> {
        let mut reader = Reader::new("RENDEZVOUS2", body);
        let (service_key, auth) = (reader.array()?, reader.array::<MAC_LEN>()?);
        let shared = self.ephemeral.agree(&service_key).ok_or(MessageError::InvalidKey)?;
        let (expected, seed) = self.exchange.finish(&service_key, &shared);
        same(&expected, &auth).then_some(seed).ok_or(MessageError::Authentication("RENDEZVOUS2"))
    }
}

impl IntroKeys {
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self { auth: Arc::new(Ed25519KeyPair::generate(rng)), enc: KeyPair::generate(rng) }
    }

    pub fn auth_key(&self) -> Ed25519Id {
        self.auth.id()
    }

    /// The descriptor's entry, once these keys are established at `relay`.
    pub fn intro_point(&self, relay: Contact) -> IntroPoint {
        IntroPoint { relay, auth_key: self.auth_key(), enc_key: self.enc.public }
    }

    /// The body of ESTABLISH_INTRO, for the hop that has this `binding`.
    pub fn establish(&self, limit: Option<RateLimit>, binding: &[u8; 20]) -> Vec<u8> {
        EstablishIntro::encode(&self.auth, limit, binding)
    }

    /// Authenticates and decrypts the body of INTRODUCE2, with one X25519 operation.
    ///
    /// `subcredentials` are those of every period whose descriptor may list these keys.
    pub fn open(
        &self,
        address: &Address,
        subcredentials: &[Subcredential],
        body: &[u8],
    ) -> Result<Introduction, MessageError> {
        open(&self.auth_key(), &self.enc, address, subcredentials, body)
    }
}

fn open(
    auth_key: &Ed25519Id,
    enc: &KeyPair,
    address: &Address,
    subcredentials: &[Subcredential],
    body: &[u8],
) -> Result<Introduction, MessageError> {
    const NAME: &str = "INTRODUCE2";
    let message = Introduce::parse(body)?;
    let (&client_key, rest) = message.encrypted.split_first_chunk().ok_or(Malformed(NAME))?;
    let (ciphertext, tag) = rest.split_last_chunk::<MAC_LEN>().ok_or(Malformed(NAME))?;
    if message.auth_key != *auth_key {
        return Err(MessageError::Authentication(NAME));
    }
    let shared = enc.agree(&client_key).ok_or(MessageError::InvalidKey)?;
    let first = FirstHalf { auth_key: *auth_key, enc_key: enc.public, client_key, shared };
    let keys = subcredentials
        .iter()
        .map(|subcredential| first.message_keys(subcredential))
        .find(|keys| same(&keys.mac(&body[..body.len() - MAC_LEN]), tag))
        .ok_or(MessageError::Authentication(NAME))?;
    let mut plaintext = ciphertext.to_vec();
    keys.apply(&mut plaintext);
    let request = IntroRequest::parse(&plaintext)?;
    Ok(Introduction { request, exchange: Exchange::new(first, address, body) })
}

impl Introduction {
    /// O3. Returns the body of RENDEZVOUS1, and the virtual hop's keys.
    pub fn accept(self, rng: &mut impl CryptoRng) -> (Vec<u8>, KeySeed) {
        let ephemeral = KeyPair::generate(rng);
        let shared = ephemeral.agree(&self.exchange.first.client_key);
        let shared = shared.expect("a key of low order would have failed the first agreement");
        let (auth, seed) = self.exchange.finish(&ephemeral.public, &shared);
        let handshake = &[ephemeral.public, auth].concat();
        (Rendezvous1 { cookie: self.request.cookie, handshake }.encode(rng), seed)
    }
}

/// The keys that the introduction is made with. The specification's names are in the comments.
struct FirstHalf {
    /// AUTH_KEY.
    auth_key: Ed25519Id,
    /// B.
    enc_key: [u8; 32],
    /// X.
    client_key: [u8; 32],
    /// EXP(B, x).
    shared: Zeroizing<[u8; 32]>,
}

/// ENC_KEY and MAC_KEY.
struct MessageKeys(Zeroizing<[u8; 64]>);

/// What both ends know once the introduction has been made.
struct Exchange {
    first: FirstHalf,
    /// The upgrade's AUTH so far. It covers the extensions, which hs-ntor's own AUTH omits.
    transcript: Sha256,
}

impl FirstHalf {
    fn message_keys(&self, subcredential: &Subcredential) -> MessageKeys {
        let Self { auth_key, enc_key, client_key, shared } = self;
        let (extract, expand) = (tweak(":hs_key_extract"), tweak(":hs_key_expand"));
        let input: [&[u8]; _] = [&**shared, &auth_key.0, client_key, enc_key, PROTOID];
        MessageKeys(kdf(&[&input[..], &[&extract, &expand, &subcredential.0]].concat()))
    }
}

impl MessageKeys {
    fn apply(&self, data: &mut [u8]) {
        apply_cipher(&self.0[..32], &[0; 16], data);
    }

    fn mac(&self, message: &[u8]) -> [u8; MAC_LEN] {
        mac(&self.0[32..], &[message])
    }
}

impl Exchange {
    fn new(first: FirstHalf, address: &Address, introduce: &[u8]) -> Self {
        let transcript = Sha256::new_with_prefix(b"pqntor-1 onion")
            .chain_update(address.key())
            .chain_update((introduce.len() as u16).to_be_bytes())
            .chain_update(introduce);
        Self { first, transcript }
    }

    /// From Y and EXP(X, y), computes hs-ntor's AUTH and the keys.
    fn finish(self, service_key: &[u8; 32], fresh: &[u8; 32]) -> ([u8; MAC_LEN], KeySeed) {
        let FirstHalf { auth_key: Ed25519Id(auth_key), enc_key, client_key, shared } = &self.first;
        let secret = [fresh, &shared[..], auth_key, enc_key, client_key, service_key, PROTOID];
        let secret = Zeroizing::new(secret.concat());
        let key_seed = Zeroizing::new(mac(&secret, &[&tweak(":hs_key_extract")]));
        let verify = mac(&secret, &[&tweak(":hs_verify")]);
        let input = [&verify[..], auth_key, enc_key, service_key, client_key, PROTOID, b"Server"];
        let auth = mac(&input.concat(), &[&tweak(":hs_mac")]);
        let transcript = self.transcript.chain_update(service_key).chain_update(auth).finalize();
        (auth, KeySeed::from_rendezvous(&key_seed, &transcript.into()))
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").finish_non_exhaustive()
    }
}

fn tweak(purpose: &str) -> Vec<u8> {
    [PROTOID, purpose.as_bytes()].concat()
}
