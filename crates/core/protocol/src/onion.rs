//! A node's layers of encryption on a circuit, and the cells that it seals with them.
//!
//! A client *seals* a message for one hop and *wraps* it in the layer of each hop before that one.
//! Each relay *peels* its layer, and passes the cell on unless it finds that it was sealed for it.
//! Going back, one relay seals, those nearer the client wrap, and the client peels them all.

use pqntor_cell::{
    BODY_LEN, Body, Cell, Cipher, Command, Format, Layer, Message, Party, RelayCommand, Tag,
};
use pqntor_handshake::KeySeed;
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};
use zeroize::Zeroizing;

/// A client has a layer for each hop. A relay has one.
pub(crate) struct Onion {
    /// The circuit's number on the link that `output` is for.
    id: u32,
    layers: Vec<KeyedLayer>,
    output: Vec<u8>,
    /// For padding only.
    rng: StdRng,
}

struct KeyedLayer {
    cipher: Box<dyn Layer>,
    format: Format,
    binding: Zeroizing<[u8; BINDING_LEN]>,
}

/// The length of the value that ties a signed message to one hop of one circuit.
pub(crate) const BINDING_LEN: usize = 20;

impl Onion {
    pub(crate) fn new(id: u32, rng: &mut impl CryptoRng) -> Self {
        let rng = StdRng::from_rng(rng);
        Self { id, layers: Vec::new(), output: Vec::new(), rng }
    }

    pub(crate) fn add_layer(&mut self, party: Party, cipher: Cipher, seed: &KeySeed) {
        let mut material = Zeroizing::new([0; Cipher::MAX_KEY_LEN + BINDING_LEN]);
        seed.fill(&mut *material);
        let keys = material.first_chunk().expect("the material is longer than any keys");
        // The binding follows the keys that the cipher takes.
        let binding = material[cipher.key_len()..].first_chunk().expect("there is room for it");
        self.layers.push(KeyedLayer {
            cipher: cipher.layer(party, keys),
            format: cipher.format(),
            binding: Zeroizing::new(*binding),
        });
    }

    /// That of the last layer.
    pub(crate) fn binding(&self) -> Option<[u8; BINDING_LEN]> {
        self.layers.last().map(|layer| *layer.binding)
    }

    /// Gives the last layer the keys of an upgrade.
    pub(crate) fn upgrade(&mut self, party: Party, seed: &KeySeed) {
        self.layers.pop();
        self.add_layer(party, Cipher::Cgo256, seed);
    }

    pub(crate) fn depth(&self) -> usize {
        self.layers.len()
    }

    /// The layout of messages to and from the last hop.
    pub(crate) fn format(&self) -> Format {
        self.layers.last().map_or(Format::V0, |layer| layer.format)
    }

    pub(crate) fn format_of(&self, hop: usize) -> Option<Format> {
        self.layers.get(hop).map(|layer| layer.format)
    }

    /// Takes layers off until one recognises the cell, and gives that one's index.
    pub(crate) fn peel(&mut self, command: Command, body: &mut Body) -> Option<(usize, Tag)> {
        let mut layers = self.layers.iter_mut().enumerate();
        layers.find_map(|(hop, layer)| Some((hop, layer.cipher.peel(command, body)?)))
    }

    /// Adds this relay's layer to a cell from further on, and queues it.
    pub(crate) fn pass_back(&mut self, mut body: Body) {
        self.layers.iter_mut().for_each(|layer| layer.cipher.wrap(Command::RELAY, &mut body));
        self.send_cell(Command::RELAY, &body);
    }

    pub(crate) fn send_cell(&mut self, command: Command, body: &[u8]) {
        Cell { circuit: self.id, command, body }.encode(&mut self.output);
    }

    /// Seals one message for the last layer. A closed circuit sends nothing, and gives no tag.
    pub(crate) fn send(&mut self, command: RelayCommand, stream: u16, data: &[u8]) -> Option<Tag> {
        self.send_to(self.layers.len().checked_sub(1)?, Message { command, stream, data })
    }

    /// Seals one message for the layer with this index.
    pub(crate) fn send_to(&mut self, hop: usize, message: Message) -> Option<Tag> {
        // Relays count the RELAY_EARLY cells that pass, and so bound a circuit's length.
        let extends = matches!(message.command, RelayCommand::EXTEND2 | RelayCommand::EXTEND_WIDE);
        let carrier = if extends { Command::RELAY_EARLY } else { Command::RELAY };
        let (last, before) = self.layers.get_mut(..=hop)?.split_last_mut()?;
        let mut body = [0; BODY_LEN];
        message.encode(last.format, &mut body, &mut self.rng);
        let tag = last.cipher.seal(carrier, &mut body);
        before.iter_mut().rev().for_each(|layer| layer.cipher.wrap(carrier, &mut body));
        self.send_cell(carrier, &body);
        Some(tag)
    }

    /// Sends the data's length and the data, in as many cells as they need.
    pub(crate) fn send_fragmented(&mut self, mut command: RelayCommand, data: &[u8]) {
        let whole = [&(data.len() as u16).to_be_bytes(), data].concat();
        for fragment in whole.chunks(self.format().capacity(command)) {
            self.send(command, 0, fragment);
            command = RelayCommand::FRAGMENT;
        }
    }

    pub(crate) fn take_output(&mut self) -> Vec<u8> {
        drain(&mut self.output)
    }

    pub(crate) fn close(&mut self) {
        self.layers.clear();
        self.output = Vec::new();
    }
}

/// Takes a buffer's cells and leaves it without an allocation, as an idle circuit should be.
pub(crate) fn drain(buffer: &mut Vec<u8>) -> Vec<u8> {
    let mut cells = std::mem::take(buffer);
    if cells.capacity() > 2 * cells.len() {
        cells.shrink_to_fit();
    }
    cells
}
