//! QSOR's onions. A layer is a sealed key, and under that key the next address and what goes there.

use std::sync::Arc;

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA256_MGF1SHA256 as OAEP, OaepPrivateDecryptingKey, OaepPublicEncryptingKey,
    PrivateDecryptingKey,
};

use super::chain::{Address, HOPS, Onion, Peeled, Wrapped};
use crate::kems::KeyPair;

/// Stands in the last layer for the next address.
const NO_NEXT: Address = [0; size_of::<Address>()];

/// A node's keys, which decide the protocol.
pub enum NodeKeys {
    /// SO and QSO.
    Single(Arc<KeyPair>),
    /// HSO: the key is the XOR of two, each under its own KEM.
    Parallel(Arc<KeyPair>, Arc<KeyPair>),
    /// The thesis's hybrid: RSA encrypts the KEM's ciphertext, in as many blocks as that takes.
    Nested(Arc<KeyPair>, Arc<Envelope>),
}

pub struct Envelope {
    public: OaepPublicEncryptingKey,
    secret: OaepPrivateDecryptingKey,
}

pub struct Layers(pub [NodeKeys; HOPS]);

impl Onion for Layers {
    fn wrap(&self, next: [&[u8]; HOPS], message: &[u8]) -> anyhow::Result<Wrapped> {
        let mut onion = message.to_vec();
        for (keys, next) in self.0.iter().zip(next).rev() {
            let (key, header) = keys.seal()?;
            let mut body = [if next.is_empty() { &NO_NEXT } else { next }, &onion].concat();
            let (key, nonce) = single_use(&key)?;
            key.seal_in_place_append_tag(nonce, Aad::empty(), &mut body)?;
            onion = [header, body].concat();
        }
        Ok(Wrapped { onion, finish: Box::new(|_| Ok(Vec::new())) })
    }

    fn peel(&self, hop: usize, mut onion: Vec<u8>) -> anyhow::Result<Peeled> {
        let keys = &self.0[hop];
        let (header, body) =
            onion.split_at_mut_checked(keys.header_len()).context("short onion")?;
        let (key, nonce) = single_use(&keys.open(header)?)?;
        let body = key.open_in_place(nonce, Aad::empty(), body).context("the layer is damaged")?;
        let (&next, inner) = body.split_first_chunk().context("the layer has no address")?;
        Ok(Peeled {
            next: (next != NO_NEXT).then_some(next),
            inner: inner.to_vec(),
            answer: Box::new(|_| Ok(Default::default())),
        })
    }
}

impl NodeKeys {
    /// The length of a sealed key.
    fn header_len(&self) -> usize {
        match self {
            Self::Single(kem) => kem.ciphertext_len,
            Self::Parallel(first, second) => first.ciphertext_len + second.ciphertext_len,
            Self::Nested(kem, envelope) => envelope.sealed_len(kem.ciphertext_len),
        }
    }

    /// A fresh key, and the header that carries it.
    fn seal(&self) -> anyhow::Result<([u8; 32], Vec<u8>)> {
        let encapsulate = |kem: &KeyPair| {
            let mut ciphertext = vec![0; kem.ciphertext_len];
            let key = kem.public.encapsulate(&mut rand::rng(), &mut ciphertext)?;
            anyhow::Ok((*key.expose(), ciphertext))
        };
        match self {
            Self::Single(kem) => encapsulate(kem),
            Self::Parallel(first, second) => {
                let (first, second) = (encapsulate(first)?, encapsulate(second)?);
                Ok((xor(first.0, second.0), [first.1, second.1].concat()))
            }
            Self::Nested(kem, envelope) => {
                let (key, ciphertext) = encapsulate(kem)?;
                Ok((key, envelope.seal(&ciphertext)?))
            }
        }
    }

    fn open(&self, header: &[u8]) -> anyhow::Result<[u8; 32]> {
        let decapsulate = |kem: &KeyPair, ciphertext: &[u8]| {
            anyhow::Ok(*kem.secret.decapsulate(ciphertext)?.expose())
        };
        match self {
            Self::Single(kem) => decapsulate(kem, header),
            Self::Parallel(first, second) => {
                let parts = header.split_at(first.ciphertext_len);
                Ok(xor(decapsulate(first, parts.0)?, decapsulate(second, parts.1)?))
            }
            Self::Nested(kem, envelope) => decapsulate(kem, &envelope.open(header)?),
        }
    }
}

impl Envelope {
    pub fn generate(size: KeySize) -> anyhow::Result<Self> {
        let secret = PrivateDecryptingKey::generate(size)?;
        let public = OaepPublicEncryptingKey::new(secret.public_key())?;
        Ok(Self { public, secret: OaepPrivateDecryptingKey::new(secret)? })
    }

    fn sealed_len(&self, len: usize) -> usize {
        len.div_ceil(self.public.max_plaintext_size(&OAEP)) * self.public.ciphertext_size()
    }

    fn seal(&self, plaintext: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut sealed = vec![0; self.sealed_len(plaintext.len())];
        let parts = plaintext.chunks(self.public.max_plaintext_size(&OAEP));
        for (part, block) in parts.zip(sealed.chunks_mut(self.public.ciphertext_size())) {
            self.public.encrypt(&OAEP, part, block, None)?;
        }
        Ok(sealed)
    }

    fn open(&self, sealed: &[u8]) -> anyhow::Result<Vec<u8>> {
        let (mut plaintext, mut room) = (Vec::new(), vec![0; self.secret.min_output_size()]);
        for block in sealed.chunks(self.public.ciphertext_size()) {
            plaintext.extend_from_slice(self.secret.decrypt(&OAEP, block, &mut room, None)?);
        }
        Ok(plaintext)
    }
}

/// Each key seals one layer, so the nonce is fixed.
fn single_use(key: &[u8; 32]) -> anyhow::Result<(LessSafeKey, Nonce)> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key)?);
    Ok((key, Nonce::assume_unique_for_key([0; 12])))
}

fn xor(first: [u8; 32], second: [u8; 32]) -> [u8; 32] {
    std::array::from_fn(|index| first[index] ^ second[index])
}
