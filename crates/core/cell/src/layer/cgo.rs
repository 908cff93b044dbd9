//! Counter Galois Onion (Tor proposal 359), over AES of either key size.
//!
//! Relays only ever encrypt and clients only ever decrypt. `D` is the AES that does both, for the
//! client's tweakable cipher; `E` is the one that only encrypts, and is quicker to key.

use std::mem;

use aes::Block;
use aes::cipher::consts::U16;
use aes::cipher::typenum::Unsigned;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use polyval::Polyval;
use polyval::universal_hash::UniversalHash;
use subtle::ConstantTimeEq;
use zeroize::Zeroize;

use super::{Layer, Party, Tag};
use crate::{BODY_LEN, Body, Command};

const RIGHT_LEN: usize = BODY_LEN - 16;
/// Where in the key stream the next keys begin: after the blocks that a cell uses.
const UPDATE_OFFSET: u8 = 31;

type Left = [u8; 16];

pub(super) trait Aes:
    KeyInit + BlockCipherEncrypt<BlockSize = U16> + Send + 'static
{
}
impl<T: KeyInit + BlockCipherEncrypt<BlockSize = U16> + Send + 'static> Aes for T {}

/// Both directions of one end.
pub(super) struct Cgo<T, E> {
    pub(super) forward: State<T, E>,
    pub(super) backward: State<T, E>,
}

/// The proposal's (K, N, T').
pub(super) struct State<T, E> {
    pub(super) uiv: Uiv<T, E>,
    pub(super) nonce: Left,
    pub(super) chain: Left,
}

/// The proposal's UIV+: a tweakable cipher (KB, KU) on the left, and a key stream (K, B) on the right.
pub(super) struct Uiv<T, E> {
    block: T,
    block_hash: Polyval,
    stream: E,
    stream_hash: Polyval,
}

/// A client's end.
pub(super) struct AtClient<D, E>(pub(super) Cgo<D, E>);
/// A relay's end.
pub(super) struct AtRelay<E>(pub(super) Cgo<E, E>);

pub(super) fn layer<D, E>(party: Party, keys: &[u8]) -> Box<dyn Layer>
where
    D: Aes + BlockCipherDecrypt,
    E: Aes,
{
    match party {
        Party::Client => Box::new(AtClient::<D, E>(Cgo::new(keys))),
        Party::Relay => Box::new(AtRelay::<E>(Cgo::new(keys))),
    }
}

impl<D: Aes + BlockCipherDecrypt, E: Aes> Layer for AtClient<D, E> {
    fn seal(&mut self, command: Command, body: &mut Body) -> Tag {
        *split(body).0 = self.0.forward.nonce;
        self.wrap(command, body);
        self.0.forward.update();
        Tag::new(*split(body).0)
    }

    fn wrap(&mut self, command: Command, body: &mut Body) {
        self.0.forward.decrypt(command, body);
    }

    fn peel(&mut self, command: Command, body: &mut Body) -> Option<Tag> {
        let state = &mut self.0.backward;
        state.decrypt(command, body);
        if !state.recognises(body) {
            return None;
        }
        state.nonce = state.chain;
        state.update();
        Some(Tag::new(state.chain))
    }
}

impl<E: Aes> Layer for AtRelay<E> {
    fn seal(&mut self, command: Command, body: &mut Body) -> Tag {
        let state = &mut self.0.backward;
        *split(body).0 = state.nonce;
        state.encrypt(command, body);
        state.nonce = state.chain;
        state.update();
        Tag::new(state.chain)
    }

    fn wrap(&mut self, command: Command, body: &mut Body) {
        self.0.backward.encrypt(command, body);
    }

    fn peel(&mut self, command: Command, body: &mut Body) -> Option<Tag> {
        let (state, tag) = (&mut self.0.forward, Tag::new(*split(body).0));
        state.encrypt(command, body);
        if !state.recognises(body) {
            return None;
        }
        state.update();
        Some(tag)
    }
}

impl<T: Aes, E: Aes> Cgo<T, E> {
    fn new(keys: &[u8]) -> Self {
        Self { forward: State::new(keys), backward: State::new(&keys[State::<T, E>::SEED_LEN..]) }
    }
}

impl<T: Aes, E: Aes> State<T, E> {
    const SEED_LEN: usize = Uiv::<T, E>::KEY_LEN + 16;

    pub(super) fn new(seed: &[u8]) -> Self {
        Self { uiv: Uiv::new(seed), nonce: left(&seed[Uiv::<T, E>::KEY_LEN..]), chain: [0; 16] }
    }

    fn encrypt(&mut self, command: Command, body: &mut Body) {
        self.uiv.encrypt(&self.chain, command.0, body);
        self.chain = left(body);
    }

    fn decrypt(&mut self, command: Command, body: &mut Body)
    where
        T: BlockCipherDecrypt,
    {
        let chain = mem::replace(&mut self.chain, left(body));
        self.uiv.decrypt(&chain, command.0, body);
    }

    fn recognises(&self, body: &Body) -> bool {
        u128::from_ne_bytes(left(body)).ct_eq(&u128::from_ne_bytes(self.nonce)).into()
    }

    pub(super) fn update(&mut self) {
        let mut blocks = self.uiv.key_stream::<8>(&self.nonce, UPDATE_OFFSET);
        let seed = Block::slice_as_flattened_mut(&mut blocks);
        self.nonce = left(&seed[Uiv::<T, E>::KEY_LEN..]);
        // The new keys overwrite the old in place. Wiping first would cost more than the cell.
        mem::forget(mem::replace(&mut self.uiv, Uiv::new(seed)));
        seed.fill(0);
        std::hint::black_box(seed);
    }
}

impl<T, E> Drop for State<T, E> {
    fn drop(&mut self) {
        self.nonce.zeroize();
    }
}

impl<T: Aes, E: Aes> Uiv<T, E> {
    const AES_KEY_LEN: usize = E::KeySize::USIZE;
    const KEY_LEN: usize = 2 * (Self::AES_KEY_LEN + 16);

    pub(super) fn new(keys: &[u8]) -> Self {
        let (aes, half) = (Self::AES_KEY_LEN, Self::KEY_LEN / 2);
        Self {
            block: T::new_from_slice(&keys[..aes]).expect("T and E take keys of one length"),
            block_hash: Polyval::new(&left(&keys[aes..]).into()),
            stream: E::new_from_slice(&keys[half..][..aes]).expect("the length is E's own"),
            stream_hash: Polyval::new(&left(&keys[half + aes..]).into()),
        }
    }

    pub(super) fn encrypt(&mut self, chain: &Left, command: u8, body: &mut Body) {
        let (left, right) = split(body);
        let mask = self.mask(chain, command, right);
        xor(left, &mask);
        self.block.encrypt_block(left.into());
        xor(left, &mask);
        xor(right, Block::slice_as_flattened(&self.key_stream::<32>(left, 0)));
    }

    pub(super) fn decrypt(&mut self, chain: &Left, command: u8, body: &mut Body)
    where
        T: BlockCipherDecrypt,
    {
        let (left, right) = split(body);
        xor(right, Block::slice_as_flattened(&self.key_stream::<32>(left, 0)));
        let mask = self.mask(chain, command, right);
        xor(left, &mask);
        self.block.decrypt_block(left.into());
        xor(left, &mask);
    }

    fn mask(&mut self, chain: &Left, command: u8, right: &[u8]) -> Block {
        let mut blocks = [Block::default(); 32];
        let tweak = Block::slice_as_flattened_mut(&mut blocks);
        tweak[..16].copy_from_slice(chain);
        tweak[16] = command;
        tweak[17..][..RIGHT_LEN].copy_from_slice(right);
        self.block_hash.update(&blocks);
        self.block_hash.finalize_reset()
    }

    /// `N` is rounded up to whole batches of eight, which AES hardware runs side by side.
    pub(super) fn key_stream<const N: usize>(&mut self, tweak: &Left, offset: u8) -> [Block; N] {
        self.stream_hash.update(&[(*tweak).into()]);
        // Read little-endian, the counter's last byte is the highest.
        let start = u128::from_le_bytes(self.stream_hash.finalize_reset().into()) & !(0x3f << 120);
        let counter = |index| start | (u128::from(offset) + index as u128) << 120;
        let mut blocks = std::array::from_fn(|index| counter(index).to_le_bytes().into());
        self.stream.encrypt_blocks(&mut blocks);
        blocks
    }
}

fn split(body: &mut Body) -> (&mut Left, &mut [u8]) {
    body.split_first_chunk_mut().expect("a body is longer than a block")
}

fn left(bytes: &[u8]) -> Left {
    *bytes.first_chunk().expect("the caller has a block")
}

fn xor(target: &mut [u8], mask: &[u8]) {
    target.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}
