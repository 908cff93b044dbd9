//! The encryption that both hidden layers use (rend-spec-v3, [HS-DESC-ENCRYPTION-KEYS]).

use rand::CryptoRng;
use zeroize::Zeroizing;

use crate::address::Address;
use crate::blinding::{BlindedKey, Subcredential};
use crate::symmetric::{apply_cipher, hash, kdf, mac, random, same};

/// What the keys of one descriptor are derived from.
pub(super) struct Keying {
    blinded: BlindedKey,
    pub subcredential: Subcredential,
    revision: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Layer<'a> {
    Middle,
    /// The cookie is the secret that authorized clients are given. Without them it is empty.
    Inner {
        cookie: &'a [u8],
    },
}

const SALT_LEN: usize = 16;
const MAC_LEN: usize = 32;
/// What encryption adds.
pub(super) const OVERHEAD: usize = SALT_LEN + MAC_LEN;

impl Keying {
    pub fn new(address: &Address, blinded: BlindedKey, revision: u64) -> Self {
        Self { blinded, subcredential: address.subcredential_for(&blinded), revision }
    }

    pub fn encrypt(&self, layer: Layer, mut text: Vec<u8>, rng: &mut impl CryptoRng) -> Vec<u8> {
        let salt = &hash(&[&random::<32>(rng)])[..SALT_LEN];
        let keys = self.keys(layer, salt);
        keys.apply(&mut text);
        [salt, &text, &keys.mac(salt, &text)].concat()
    }

    /// The text without its padding, unless the keys are wrong.
    ///
    /// It ends in a newline, which tor leaves out of the middle layer.
    pub fn decrypt(&self, layer: Layer, sealed: &[u8]) -> Option<String> {
        let (salt, rest) = sealed.split_first_chunk::<SALT_LEN>()?;
        let (ciphertext, tag) = rest.split_last_chunk::<MAC_LEN>()?;
        let keys = self.keys(layer, salt);
        if !same(&keys.mac(salt, ciphertext), tag) {
            return None;
        }
        let mut padded = ciphertext.to_vec();
        keys.apply(&mut padded);
        let text = padded.split(|&byte| byte == 0).next().unwrap_or_default();
        Some(String::from_utf8_lossy(text).into_owned() + "\n")
    }

    fn keys(&self, layer: Layer, salt: &[u8]) -> Keys {
        let (cookie, label): (&[u8], &[u8]) = match layer {
            Layer::Middle => (&[], b"hsdir-superencrypted-data"),
            Layer::Inner { cookie } => (cookie, b"hsdir-encrypted-data"),
        };
        let revision = self.revision.to_be_bytes();
        Keys(kdf(&[&self.blinded.0, cookie, &self.subcredential.0, &revision, salt, label]))
    }
}

/// The cipher's key, its IV, and the MAC's key.
struct Keys(Zeroizing<[u8; 32 + 16 + 32]>);

impl Keys {
    fn apply(&self, data: &mut [u8]) {
        apply_cipher(&self.0[..32], &self.0[32..48], data);
    }

    fn mac(&self, salt: &[u8], ciphertext: &[u8]) -> [u8; MAC_LEN] {
        mac(&self.0[48..], &[&(salt.len() as u64).to_be_bytes(), salt, ciphertext])
    }
}
