//! A node's layers of a circuit, and the cells that it seals with them.

use pqntor_cell::{
    BODY_LEN, Body, Cell, Cipher, Command, Format, Layer, Message, Party, RelayCommand, Tag,
};
use pqntor_handshake::KeySeed;
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};
use zeroize::Zeroizing;

/// A client has a layer for each hop, and speaks to the last. A relay has one.
pub(super) struct Onion {
    id: u32,
    layers: Vec<Box<dyn Layer>>,
    format: Format,
    output: Vec<u8>,
    /// For padding only.
    rng: StdRng,
}

impl Onion {
    pub(super) fn new(id: u32, rng: &mut impl CryptoRng) -> Self {
        let rng = StdRng::from_rng(rng);
        Self { id, layers: Vec::new(), format: Format::V0, output: Vec::new(), rng }
    }

    pub(super) fn add_layer(&mut self, party: Party, cipher: Cipher, seed: &KeySeed) {
        let mut keys = Zeroizing::new([0; Cipher::MAX_KEY_LEN]);
        seed.fill(&mut *keys);
        self.layers.push(cipher.layer(party, &keys));
        self.format = cipher.format();
    }

    /// Gives the last layer the keys of an upgrade.
    pub(super) fn upgrade(&mut self, party: Party, seed: &KeySeed) {
        self.layers.pop();
        self.add_layer(party, Cipher::Cgo256, seed);
    }

    pub(super) fn depth(&self) -> usize {
        self.layers.len()
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    /// Takes layers off until one recognises the cell, and gives that one's index.
    pub(super) fn peel(&mut self, command: Command, body: &mut Body) -> Option<(usize, Tag)> {
        let mut layers = self.layers.iter_mut().enumerate();
        layers.find_map(|(hop, layer)| Some((hop, layer.peel(command, body)?)))
    }

    /// Adds this relay's layer to a cell from further on, and queues it.
    pub(super) fn pass_back(&mut self, mut body: Body) {
        self.layers.iter_mut().for_each(|layer| layer.wrap(Command::RELAY, &mut body));
        self.send_cell(Command::RELAY, &body);
    }

    pub(super) fn send_cell(&mut self, command: Command, body: &[u8]) {
        Cell { circuit: self.id, command, body }.encode(&mut self.output);
    }

    /// Seals one message. A closed circuit sends nothing, and gives no tag.
    pub(super) fn send(&mut self, command: RelayCommand, stream: u16, data: &[u8]) -> Option<Tag> {
        let extends = matches!(command, RelayCommand::EXTEND2 | RelayCommand::EXTEND_WIDE);
        let carrier = if extends { Command::RELAY_EARLY } else { Command::RELAY };
        let (last, before) = self.layers.split_last_mut()?;
        let mut body = [0; BODY_LEN];
        Message { command, stream, data }.encode(self.format, &mut body, &mut self.rng);
        let tag = last.seal(carrier, &mut body);
        before.iter_mut().rev().for_each(|layer| layer.wrap(carrier, &mut body));
        self.send_cell(carrier, &body);
        Some(tag)
    }

    /// Sends the data's length and the data, in as many cells as they need.
    pub(super) fn send_fragmented(&mut self, mut command: RelayCommand, data: &[u8]) {
        let whole = [&(data.len() as u16).to_be_bytes(), data].concat();
        for fragment in whole.chunks(self.format.capacity(command)) {
            self.send(command, 0, fragment);
            command = RelayCommand::FRAGMENT;
        }
    }

    pub(super) fn take_output(&mut self) -> Vec<u8> {
        super::drain(&mut self.output)
    }

    pub(super) fn close(&mut self) {
        self.layers.clear();
        self.output = Vec::new();
    }
}
