//! Tor's original relay encryption.

use aes::Aes128Enc;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

use super::{Cipher, Layer, Party, Tag};
use crate::{Body, Command};

const RECOGNIZED: std::ops::Range<usize> = 1..3;
const DIGEST: std::ops::Range<usize> = 5..9;

pub(super) struct Tor1 {
    sending: Direction,
    receiving: Direction,
}

struct Direction {
    cipher: Ctr128BE<Aes128Enc>,
    digest: Sha1,
}

impl Tor1 {
    pub(super) fn new(party: Party, keys: &[u8; Cipher::MAX_KEY_LEN]) -> Self {
        let direction = |seed: &[u8], key: &[u8]| Direction {
            cipher: Ctr128BE::new_from_slices(key, &[0; 16]).expect("the lengths are AES-128's"),
            digest: Sha1::new_with_prefix(seed),
        };
        let forward = direction(&keys[..20], &keys[40..56]);
        let backward = direction(&keys[20..40], &keys[56..72]);
        match party {
            Party::Client => Self { sending: forward, receiving: backward },
            Party::Relay => Self { sending: backward, receiving: forward },
        }
    }
}

impl Layer for Tor1 {
    fn seal(&mut self, command: Command, body: &mut Body) -> Tag {
        self.sending.digest.update(&body[..]);
        let digest: [u8; 20] = self.sending.digest.clone().finalize().into();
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
        let digest: [u8; 20] = running.clone().finalize().into();
        if !bool::from(digest[..4].ct_eq(&body[DIGEST])) {
            return None;
        }
        self.receiving.digest = running;
        Some(Tag::new(digest))
    }
}
