//! The hash, MAC, key derivation and cipher of Tor's onion services (rend-spec-v3, section 0.3).

use aes::Aes256;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use sha3::digest::{ExtendableOutput, Update};
use sha3::{Digest, Sha3_256};
use shake::Shake256;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

/// SHA3-256 of the parts, one after another.
pub(crate) fn hash(parts: &[&[u8]]) -> [u8; 32] {
    parts.iter().fold(Sha3_256::new(), Digest::chain_update).finalize().into()
}

/// The hash of the key's length, the key and the parts.
pub(crate) fn mac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let keyed = Sha3_256::new_with_prefix((key.len() as u64).to_be_bytes()).chain_update(key);
    parts.iter().fold(keyed, Digest::chain_update).finalize().into()
}

/// The first `N` bytes of SHAKE-256 of the parts.
pub(crate) fn kdf<const N: usize>(parts: &[&[u8]]) -> Zeroizing<[u8; N]> {
    let mut keys = Zeroizing::new([0; N]);
    parts.iter().fold(Shake256::default(), Update::chain).finalize_xof_into(&mut *keys);
    keys
}

/// Encrypts or decrypts with AES-256 in counter mode. `key` has 32 bytes and `iv` 16.
pub(crate) fn apply_cipher(key: &[u8], iv: &[u8], data: &mut [u8]) {
    let cipher = Ctr128BE::<Aes256>::new_from_slices(key, iv);
    cipher.expect("callers cut keys to length").apply_keystream(data);
}

/// Compares in a time that does not depend on the bytes.
pub(crate) fn same(ours: &[u8], theirs: &[u8]) -> bool {
    ours.ct_eq(theirs).into()
}

pub(crate) fn random<const N: usize>(rng: &mut impl rand::CryptoRng) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill_bytes(&mut bytes);
    bytes
}
