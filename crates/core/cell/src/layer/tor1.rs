//! Tor's original relay encryption.

use ctr::Ctr128BE;
use ctr::cipher::consts::U16;
use ctr::cipher::{BlockCipherEncrypt, KeyInit, KeyIvInit, StreamCipher};
use sha1::Digest;
use subtle::ConstantTimeEq;

use super::{Cipher, Layer, Party, Tag};
use crate::{Body, Command};

const RECOGNIZED: std::ops::Range<usize> = 1..3;
const DIGEST: std::ops::Range<usize> = 5..9;

pub(super) struct Tor1<C: Aes, D> {
    sending: Direction<C, D>,
    receiving: Direction<C, D>,
}

/// AES with a key of any length.
pub(super) trait Aes: BlockCipherEncrypt<BlockSize = U16> + KeyInit + Send {}

impl<C: BlockCipherEncrypt<BlockSize = U16> + KeyInit + Send> Aes for C {}

struct Direction<C: Aes, D> {
    cipher: Ctr128BE<C>,
    digest: D,
}

impl<C: Aes, D: Digest> Tor1<C, D> {
    /// `keys` starts with the seeds of the two digests, and goes on with the two ciphers' keys.
    pub(super) fn new(party: Party, keys: &[u8; Cipher::MAX_KEY_LEN]) -> Self {
        let (seed_len, key_len) = (<D as Digest>::output_size(), C::key_size());
        let (seeds, keys) = keys.split_at(2 * seed_len);
        let [forward, backward] = [0, 1].map(|index| Direction {
            cipher: Ctr128BE::new_from_slices(&keys[index * key_len..][..key_len], &[0; 16])
                .expect("the lengths are the cipher's"),
            digest: D::new_with_prefix(&seeds[index * seed_len..][..seed_len]),
        });
        match party {
            Party::Client => Self { sending: forward, receiving: backward },
            Party::Relay => Self { sending: backward, receiving: forward },
        }
    }
}

impl<C: Aes, D: Digest + Clone + Send> Layer for Tor1<C, D> {
    fn seal(&mut self, command: Command, body: &mut Body) -> Tag {
        self.sending.digest.update(&body[..]);
        let digest = so_far(&self.sending.digest);
        body[DIGEST].copy_from_slice(&digest[..4]);
        self.wrap(command, body);
        Tag::new(digest)
    }

    fn wrap(&mut self, _: Command, body: &mut Body) {
        self.sending.cipher.apply_keystream(body);
    }

    fn peel(&mut self, _: Command, body: &mut Body) -> Option<Tag> {
        self.receiving.cipher.apply_keystream(body);
        if body[RECOGNIZED] != [0, 0] {
            return None;
        }
        let running = (self.receiving.digest.clone())
            .chain_update(&body[..DIGEST.start])
            .chain_update([0; 4])
            .chain_update(&body[DIGEST.end..]);
        let digest = so_far(&running);
        if !bool::from(digest[..4].ct_eq(&body[DIGEST])) {
            return None;
        }
        self.receiving.digest = running;
        Some(Tag::new(digest))
    }
}

/// The first 20 bytes of a running digest, which are all that a SENDME quotes.
fn so_far(digest: &(impl Digest + Clone)) -> [u8; 20] {
    let whole = digest.clone().finalize();
    std::array::from_fn(|index| whole[index])
}
