//! One circuit, as its client or one of its relays sees it.
//!
//! Cells and the time go in; cells for the two links and [`Event`]s come out. Public-key work is
//! done outside, in [`Request`] and [`Answer`], so that the caller chooses where and when.

mod answer;
mod client;
mod congestion;
mod fragments;
mod onion;
mod relay;
mod request;
mod stream;
mod streams;
mod terms;
#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use pqntor_cell::create::{DestroyReason, NextHop};
use pqntor_cell::{Body, Cell, Cipher, Command, Malformed, Message, RelayCommand, Tag};
use rand::CryptoRng;

pub use self::answer::{Answer, Answerer, Handshake, Refusal};
use self::client::Client;
pub use self::congestion::MAX_WINDOW;
use self::fragments::Reassembly;
use self::onion::Onion;
use self::relay::Relay;
pub use self::request::Request;
pub use self::stream::{Opened, StreamError};
use self::streams::Streams;
pub use self::streams::{MAX_STREAMS, Purpose, StreamKey, StreamMut};

pub struct Circuit {
    role: Role,
    end: End,
}

/// One of a circuit's links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The link on which this node's own messages travel. A client has no other.
    Near,
    /// A relay's link to the next hop.
    Far,
}

/// Something that the circuit's owner must know or do.
#[derive(Debug)]
pub enum Event {
    /// The client has the keys of one more hop, and may send to it.
    HopAdded(Cipher),
    /// The relay must get a link to this hop, and then call [`Circuit::attach`].
    Extend(NextHop),
    /// The relay must serve this stream, and release it when done.
    Stream(StreamKey, Purpose),
}

/// Why a circuit can't go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a relay closed the circuit ({0})")]
    Destroyed(DestroyReason),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Handshake(#[from] pqntor_handshake::Error),
    #[error("protocol violation: {0}")]
    Violation(&'static str),
}

enum Role {
    Client(Client),
    Relay(Relay),
    Closed,
}

/// What both roles have, as the place where messages start and stop.
struct End {
    onion: Onion,
    streams: Streams,
    fragments: Reassembly,
    events: VecDeque<Event>,
}

impl Circuit {
    /// A client's circuit with this id on the link to its first hop. [`Self::extend`] starts it.
    pub fn client(id: u32, rng: &mut impl CryptoRng) -> Self {
        Self { role: Role::Client(Client::default()), end: End::new(id, rng) }
    }

    /// A relay's circuit, whose CREATE came with this id. [`Self::accept`] starts it.
    pub fn relay(id: u32, rng: &mut impl CryptoRng) -> Self {
        Self { role: Role::Relay(Relay::default()), end: End::new(id, rng) }
    }

    /// Sends a client's request as soon as the hops before it are there.
    pub fn extend(&mut self, request: Request) -> Result<(), Fault> {
        match &mut self.role {
            Role::Client(client) => client.extend(&mut self.end, request),
            _ => Ok(()),
        }
    }

    /// Replies to the CREATE of a relay's circuit.
    pub fn accept(&mut self, answer: Answer) -> Result<(), Fault> {
        match &mut self.role {
            Role::Relay(relay) => relay.accept(&mut self.end, answer),
            _ => Ok(()),
        }
    }

    /// Goes on after [`Event::Extend`], with this id on the link to the next hop.
    pub fn attach(&mut self, id: u32) {
        if let Role::Relay(relay) = &mut self.role {
            relay.attach(id);
        }
    }

    /// Takes in a cell. After a fault the caller must [`close`](Self::close).
    pub fn receive(&mut self, from: Side, cell: Cell, now: Instant) -> Result<(), Fault> {
        if cell.command == Command::DESTROY {
            return Err(Fault::Destroyed(DestroyReason(cell.body.first().copied().unwrap_or(0))));
        }
        match &mut self.role {
            Role::Client(client) => client.receive(&mut self.end, cell, now),
            Role::Relay(relay) => relay.receive(&mut self.end, from, cell, now),
            Role::Closed => Ok(()),
        }
    }

    /// The whole cells that wait for this link.
    pub fn take_output(&mut self, to: Side) -> Vec<u8> {
        match (to, &mut self.role) {
            (Side::Near, _) => self.end.onion.take_output(),
            (Side::Far, Role::Relay(relay)) => relay.take_output(),
            (Side::Far, _) => Vec::new(),
        }
    }

    pub fn next_event(&mut self) -> Option<Event> {
        self.end.events.pop_front()
    }

    /// Opens a stream to the last hop. Data may follow at once.
    pub fn open(&mut self, purpose: &Purpose) -> Result<StreamKey, StreamError> {
        match &self.role {
            Role::Client(client) if client.is_idle() => {
                self.end.streams.open(&mut self.end.onion, purpose)
            }
            _ => Err(StreamError::CircuitClosed),
        }
    }

    /// A stream that has not been released.
    pub fn stream(&mut self, key: StreamKey) -> StreamMut<'_> {
        self.end.streams.get(&mut self.end.onion, key)
    }

    /// The bytes that its streams hold.
    pub fn buffered(&self) -> usize {
        self.end.streams.buffered()
    }

    /// Whether a relay waits for the rest of a message, or for a handshake to end.
    pub fn is_unsettled(&self) -> bool {
        matches!(&self.role, Role::Relay(relay)
            if relay.is_waiting() || self.end.fragments.check_idle().is_err())
    }

    /// Erases the keys and cuts the streams. Those that had ended can still be read to their end.
    pub fn close(&mut self) {
        self.role = Role::Closed;
        self.end.onion.close();
        self.end.streams.cut_all();
        self.end.events.clear();
    }

    /// As [`Self::close`], and drops what the streams hold too.
    pub fn discard(&mut self) {
        self.close();
        self.end.streams.discard_all();
    }
}

impl End {
    fn new(id: u32, rng: &mut impl CryptoRng) -> Self {
        Self {
            onion: Onion::new(id, rng),
            streams: Streams::default(),
            fragments: Reassembly::default(),
            events: VecDeque::new(),
        }
    }

    /// Deals with a recognised cell, but returns any whole message that concerns the circuit's shape.
    fn deliver(
        &mut self,
        carrier: Command,
        body: &Body,
        tag: Tag,
        now: Instant,
    ) -> Result<Option<Control>, Fault> {
        let message = Message::parse(self.onion.format(), body)?;
        let Message { command, data, .. } = message;
        if command.is_fragmented() || command == RelayCommand::FRAGMENT {
            return self.fragments.push(carrier, message);
        }
        self.fragments.check_idle()?;
        if command.has_stream() || command == RelayCommand::SENDME {
            let opened = self.streams.receive(&mut self.onion, message, tag, now)?;
            self.events.extend(opened.map(|(key, purpose)| Event::Stream(key, purpose)));
            return Ok(None);
        }
        Ok((command != RelayCommand::DROP).then(|| Control { carrier, command, data: data.into() }))
    }
}

/// A whole message that concerns no stream.
struct Control {
    /// The command of its first cell.
    carrier: Command,
    command: RelayCommand,
    data: Vec<u8>,
}

fn body(cell: Cell) -> Result<Body, Malformed> {
    cell.body.try_into().map_err(|_| Malformed("relay cell"))
}

/// Takes a buffer's cells and leaves it without an allocation, as an idle circuit should be.
fn drain(buffer: &mut Vec<u8>) -> Vec<u8> {
    let mut cells = mem::take(buffer);
    if cells.capacity() > 2 * cells.len() {
        cells.shrink_to_fit();
    }
    cells
}
