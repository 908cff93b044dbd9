//! What clients and relays have in common: the place where a circuit's messages start and stop.

use std::time::Instant;

use pqntor_cell::{Body, Command, Message, RelayCommand, Tag};
use rand::CryptoRng;

use super::fragments::{CircuitMessage, Reassembly};
use crate::onion::Onion;
use crate::stream::{MemoryUse, Purpose, StreamKey, StreamMut, Streams};
use crate::{Fault, Settings};

/// A node's keys for a circuit, and the streams that end at this node.
pub struct Endpoint {
    pub(super) onion: Onion,
    pub(super) streams: Streams,
    pub(super) fragments: Reassembly,
}

/// What became of a cell that was meant for this node.
pub(super) enum Delivered {
    /// It was for a stream, or a SENDME.
    Consumed,
    /// A DROP, which asks for nothing.
    Padding,
    /// One fragment of several, and not the last.
    Fragment {
        is_full: bool,
    },
    NewStream(StreamKey, Purpose),
    /// What it means depends on the node's role.
    Message(CircuitMessage),
}

impl Endpoint {
    /// A stream that has not been released.
    pub fn stream(&mut self, key: StreamKey) -> StreamMut<'_> {
        StreamMut::new(&mut self.streams, &mut self.onion, key)
    }

    /// A secret that only the client and its last hop have: Tor's KH. A service signs it in
    /// ESTABLISH_INTRO, so that the message is of no use on another circuit. An upgrade changes it.
    pub fn binding(&self) -> Option<[u8; 20]> {
        self.onion.binding()
    }

    /// The bytes that its streams hold.
    pub fn buffered(&self) -> usize {
        self.streams.buffered()
    }

    /// Tells how full the node's memory is, before cells are delivered.
    pub fn note_memory(&mut self, memory: MemoryUse) {
        self.streams.note_memory(memory);
    }

    /// Resets the stream that holds most and drops what it holds, to free the memory.
    pub fn reset_fullest_stream(&mut self) {
        self.streams.reset_fullest(&mut self.onion);
    }

    /// Cuts the streams and drops what they hold, to free the memory.
    pub fn discard(&mut self) {
        self.streams.discard_all();
    }

    pub(super) fn new(id: u32, settings: Settings, rng: &mut impl CryptoRng) -> Self {
        Self {
            onion: Onion::new(id, rng),
            streams: Streams::new(settings),
            fragments: Reassembly::default(),
        }
    }

    /// Takes a cell that the far end sealed, with all its layers off.
    pub(super) fn deliver(
        &mut self,
        carrier: Command,
        body: &Body,
        tag: Tag,
        now: Instant,
    ) -> Result<Delivered, Fault> {
        let message = Message::parse(self.onion.format(), body)?;
        let Message { command, data, .. } = message;
        if command.is_fragmented() || command == RelayCommand::FRAGMENT {
            let whole = self.fragments.push(carrier, message)?;
            let is_full = data.len() == self.onion.format().capacity(command);
            return Ok(whole.map_or(Delivered::Fragment { is_full }, Delivered::Message));
        }
        self.fragments.check_idle()?;
        if command.has_stream() || command == RelayCommand::SENDME {
            return Ok(match self.streams.receive(&mut self.onion, message, tag, now)? {
                Some((key, purpose)) => Delivered::NewStream(key, purpose),
                None => Delivered::Consumed,
            });
        }
        Ok(match command {
            RelayCommand::DROP => Delivered::Padding,
            _ => Delivered::Message(CircuitMessage { carrier, command, data: data.into() }),
        })
    }

    pub(super) fn close(&mut self) {
        self.onion.close();
        self.streams.cut_all();
        self.fragments = Reassembly::default();
    }
}
