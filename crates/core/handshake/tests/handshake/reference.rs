//! The specification written out plainly, on other libraries than the crate's own: RustCrypto's
//! ML-KEM, dalek's X25519, and AWS-LC's SHA-256 and HMAC. Only AES-GCM is shared.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{digest, hmac as mac};
use curve25519_dalek::MontgomeryPoint;
use ml_kem::{Decapsulate, DecapsulationKey, KeyExport, MlKem512, MlKem768, MlKem1024};
use pqntor_handshake::{MlKem, Suite};

pub struct Relay {
    id: [u8; 32],
    onion: Vec<u8>,
}

/// A request, and what the reply to it depends on.
pub struct Request {
    pub message: Vec<u8>,
    pub h1: Vec<u8>,
    pub k1: Vec<u8>,
    suite: Suite,
    sealed: Vec<u8>,
    ephemeral: KemKey,
    x: Vec<u8>,
}

pub struct Reply {
    pub message: Vec<u8>,
    pub h2: Vec<u8>,
    pub k2: Vec<u8>,
}

pub struct Upgrade {
    pub offer: Vec<u8>,
    pub answer: Vec<u8>,
    pub confirmation: Vec<u8>,
    pub key: Vec<u8>,
}

/// An ML-KEM key pair, as its seed d ‖ z.
pub struct KemKey(MlKem, Vec<u8>);

impl Relay {
    pub fn new(id: [u8; 32], seed: &[u8]) -> Self {
        Self { id, onion: hmac(b"pqntor-1 onion keys", &[seed]) }
    }

    pub fn x25519(&self) -> [u8; 32] {
        public(&expand(&self.onion, b"X25519", 32))
    }

    pub fn ml_kem(&self, size: MlKem) -> KemKey {
        KemKey(size, expand(&self.onion, format!("ML-KEM-{}", size.size()).as_bytes(), 64))
    }

    /// C1 to C3.
    pub fn request(&self, suite: Suite, mode: u8, plaintext: &[u8], random: &[u8]) -> Request {
        let size = suite.ml_kem().unwrap();
        let ephemeral = KemKey(size, random[..64].to_vec());
        let (mut k, mut cs, mut ss) = (vec![0; 32], vec![], vec![]);
        let (mut x, mut ds) = (vec![], vec![]);
        if suite != Suite::Unauth512 {
            k = hash(&[&self.ml_kem(size).public()]);
            (cs, ss) = self.ml_kem(size).encapsulate(&random[64..96]);
        }
        if suite == Suite::Hybrid {
            k = hash(&[&k, &self.x25519()]);
            x = public(&random[96..128]).to_vec();
            ds = dh(&random[96..128], &self.x25519()).to_vec();
        }
        let header = [&self.id[..], &k, &ephemeral.public(), &cs, &x].concat();
        let h1 =
            hash(&[b"pqntor-1 handshake", &fields(&[suite.name().as_bytes()], &[mode]), &header]);
        let k1 = hmac(&h1, &[&ss, &ds]);
        let sealed = seal(&k1, b"request", plaintext);
        Request { message: [header, sealed.clone()].concat(), h1, k1, suite, sealed, ephemeral, x }
    }

    /// `old` is ntor-v3's `ntor_key_seed` and AUTH.
    pub fn upgrade(&self, size: MlKem, old: [&[u8]; 2], client: &[u8], relay: &[u8]) -> Upgrade {
        let (onion, ephemeral) = (self.ml_kem(size), KemKey(size, relay.to_vec()));
        let offer = ephemeral.public();
        let (cs, ss) = onion.encapsulate(&client[..32]);
        let (ce, se) = ephemeral.encapsulate(&client[32..]);
        let body = [hash(&[&onion.public()]), cs, ce].concat();
        let h = hash(&[b"pqntor-1 upgrade", &size.size().to_be_bytes(), old[1], &offer, &body]);
        let key = hmac(&h, &[old[0], &ss, &se]);
        let answer = [body, expand(&key, b"client", 32)].concat();
        Upgrade { offer, answer, confirmation: expand(&key, b"relay", 32), key }
    }
}

impl Request {
    /// R2 to R4.
    pub fn reply(&self, plaintext: &[u8], random: &[u8]) -> Reply {
        let (ce, se) = self.ephemeral.encapsulate(&random[..32]);
        let (mut y, mut de) = (vec![], vec![]);
        if self.suite == Suite::Hybrid {
            y = public(&random[32..64]).to_vec();
            de = dh(&random[32..64], &self.x).to_vec();
        }
        self.seal_reply([&ce, &y], [&se, &de], plaintext)
    }

    /// C4: k2 as the client finds it, and the reply that it would accept for `plaintext`.
    pub fn expect(&self, reply: &[u8], plaintext: &[u8], random: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let (ce, rest) = reply.split_at(self.ephemeral.0.ciphertext_len());
        let y = &rest[..self.x.len()];
        let de = if y.is_empty() { vec![] } else { dh(&random[96..128], y).to_vec() };
        let reply = self.seal_reply([ce, y], [&self.ephemeral.decapsulate(ce), &de], plaintext);
        (reply.k2, reply.message)
    }

    fn seal_reply(&self, [ce, y]: [&[u8]; 2], [se, de]: [&[u8]; 2], plaintext: &[u8]) -> Reply {
        let h2 = hash(&[&self.h1, &(self.sealed.len() as u64).to_be_bytes(), &self.sealed, ce, y]);
        let k2 = hmac(&h2, &[&self.k1, se, de]);
        Reply { message: [ce, y, &seal(&k2, b"reply", plaintext)].concat(), h2, k2 }
    }
}

macro_rules! with_key {
    ($pair:expr, |$key:ident| $body:expr) => {
        match $pair.0 {
            MlKem::K512 => with_key!(MlKem512, $pair, $key, $body),
            MlKem::K768 => with_key!(MlKem768, $pair, $key, $body),
            MlKem::K1024 => with_key!(MlKem1024, $pair, $key, $body),
        }
    };
    ($size:ty, $pair:expr, $key:ident, $body:expr) => {{
        let $key = DecapsulationKey::<$size>::from_seed($pair.1[..].try_into().unwrap());
        $body
    }};
}

impl KemKey {
    pub fn public(&self) -> Vec<u8> {
        with_key!(self, |key| key.encapsulation_key().to_bytes().to_vec())
    }

    fn decapsulate(&self, ciphertext: &[u8]) -> Vec<u8> {
        with_key!(self, |key| key.decapsulate(ciphertext.try_into().unwrap()).to_vec())
    }

    fn encapsulate(&self, m: &[u8]) -> (Vec<u8>, Vec<u8>) {
        with_key!(self, |key| {
            let (c, secret) =
                key.encapsulation_key().encapsulate_deterministic(m.try_into().unwrap());
            (c.to_vec(), secret.to_vec())
        })
    }
}

/// Each of `short` behind its length byte, then `rest`.
pub fn fields(short: &[&[u8]], rest: &[u8]) -> Vec<u8> {
    let prefixed = short.iter().flat_map(|field| [&[field.len() as u8], *field].concat());
    prefixed.chain(rest.iter().copied()).collect()
}

pub fn public(secret: &[u8]) -> [u8; 32] {
    MontgomeryPoint::mul_base_clamped(secret.try_into().unwrap()).0
}

pub fn dh(secret: &[u8], public: &[u8]) -> [u8; 32] {
    MontgomeryPoint(public.try_into().unwrap()).mul_clamped(secret.try_into().unwrap()).0
}

pub fn hmac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    mac::sign(&mac::Key::new(mac::HMAC_SHA256, key), &parts.concat()).as_ref().to_vec()
}

/// HKDF-Expand.
pub fn expand(key: &[u8], label: &[u8], len: usize) -> Vec<u8> {
    let blocks = (1..=u8::MAX).scan(vec![], |block, index| {
        *block = hmac(key, &[block, label, &[index]]);
        Some(block.clone())
    });
    blocks.flatten().take(len).collect()
}

fn hash(parts: &[&[u8]]) -> Vec<u8> {
    digest::digest(&digest::SHA256, &parts.concat()).as_ref().to_vec()
}

fn seal(key: &[u8], label: &[u8], plaintext: &[u8]) -> Vec<u8> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &expand(key, label, 32)).unwrap());
    let mut sealed = plaintext.to_vec();
    let nonce = Nonce::assume_unique_for_key([0; 12]);
    key.seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed).unwrap();
    sealed
}
