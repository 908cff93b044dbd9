//! A client and three nodes, each on its own thread, that pass onions over TCP on loopback.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

pub const HOPS: usize = 3;

/// An IPv4 address and a port.
pub type Address = [u8; 6];
/// Takes the reply from behind.
type Then<T> = Box<dyn FnOnce(&[u8]) -> anyhow::Result<T>>;

pub trait Onion: Send + Sync {
    /// `next` is what each node learns of the one after it; the last gets nothing, and `message`.
    fn wrap(&self, next: [&[u8]; HOPS], message: &[u8]) -> anyhow::Result<Wrapped>;
    fn peel(&self, hop: usize, onion: Vec<u8>) -> anyhow::Result<Peeled>;
}

pub struct Wrapped {
    pub onion: Vec<u8>,
    /// Gives the keys that the client now shares with the nodes, if the protocol agrees on any.
    pub finish: Then<Vec<u8>>,
}

pub struct Peeled {
    pub next: Option<Address>,
    /// The next node's onion, or the message.
    pub inner: Vec<u8>,
    /// Gives this node's reply and its key.
    pub answer: Then<(Vec<u8>, Vec<u8>)>,
}

/// The nodes stop when this is dropped.
pub struct Chain {
    onion: Arc<dyn Onion>,
    addresses: [Address; HOPS],
    first: Link,
    notes: Receiver<anyhow::Result<Note>>,
}

/// One onion's way there and back.
pub struct Journey {
    pub wrap: Duration,
    pub peels: Vec<Duration>,
    /// The computing of the client and all nodes.
    pub build: Duration,
    /// The same with the sockets, by the client's clock.
    pub round_trip: Duration,
    pub bytes: usize,
    pub reply_bytes: usize,
}

/// What a node tells the measurement, beside the wire.
struct Note {
    work: Duration,
    key: Vec<u8>,
    delivered: Option<Vec<u8>>,
}

/// Carries messages, each after its length.
struct Link(BufReader<TcpStream>);

impl Chain {
    pub fn start(onion: Arc<dyn Onion>) -> anyhow::Result<Self> {
        let (sender, notes) = mpsc::channel();
        let mut addresses = [Address::default(); HOPS];
        for (hop, address) in addresses.iter_mut().enumerate() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            address[..4].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
            address[4..].copy_from_slice(&listener.local_addr()?.port().to_be_bytes());
            let (onion, sender) = (onion.clone(), sender.clone());
            thread::Builder::new().spawn(move || serve(&*onion, hop, &listener, &sender))?;
        }
        Ok(Self { onion, addresses, first: Link::connect(addresses[0])?, notes })
    }

    /// Fails unless the message arrives as sent, and both ends hold the same keys.
    pub fn send(&mut self, message: &[u8]) -> anyhow::Result<Journey> {
        let start = Instant::now();
        let next = [&self.addresses[1][..], &self.addresses[2], &[]];
        let Wrapped { onion, finish } = self.onion.wrap(next, message)?;
        let wrap = start.elapsed();
        let reply = self
            .first
            .ask(&onion)
            .map_err(|error| self.notes.try_iter().find_map(Result::err).unwrap_or(error.into()))?;
        let replied = Instant::now();
        let keys = finish(&reply)?;
        let (finishing, round_trip) = (replied.elapsed(), start.elapsed());

        // Each node reports before it replies, so the last node's note is the first.
        let notes = self.notes.try_iter().collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(notes.len() == HOPS, "the onion passed {} nodes", notes.len());
        ensure!(notes[0].delivered.as_deref() == Some(message), "another message arrived");
        let theirs = notes.iter().rev().flat_map(|note| &note.key);
        ensure!(theirs.eq(&keys), "the client and the nodes hold different keys");
        let peels: Vec<_> = notes.iter().map(|note| note.work).collect();
        let build = wrap + peels.iter().sum::<Duration>() + finishing;
        Ok(Journey { wrap, peels, build, round_trip, bytes: onion.len(), reply_bytes: reply.len() })
    }
}

/// Serves one link. A fault is reported before that link closes, so the client finds it waiting.
fn serve(
    onion: &dyn Onion,
    hop: usize,
    listener: &TcpListener,
    notes: &Sender<anyhow::Result<Note>>,
) {
    let Ok(mut back) = listener.accept().and_then(|(stream, _)| Link::new(stream)) else { return };
    let mut onward = None;
    while let Ok(received) = back.receive() {
        let outcome = pass_on(onion, hop, received, &mut onward);
        let (reply, note) = match outcome.with_context(|| format!("node {}", hop + 1)) {
            Ok((reply, note)) => (Some(reply), Ok(note)),
            Err(error) => (None, Err(error)),
        };
        if notes.send(note).is_err() || reply.is_none_or(|reply| back.send(&reply).is_err()) {
            return;
        }
    }
}

fn pass_on(
    onion: &dyn Onion,
    hop: usize,
    received: Vec<u8>,
    onward: &mut Option<(Address, Link)>,
) -> anyhow::Result<(Vec<u8>, Note)> {
    let start = Instant::now();
    let Peeled { next, inner, answer } = onion.peel(hop, received)?;
    let peeling = start.elapsed();
    let (behind, delivered) = match (next, onward) {
        (None, _) => (Vec::new(), Some(inner)),
        (Some(next), Some((address, link))) if next == *address => (link.ask(&inner)?, None),
        (Some(next), slot) => (slot.insert((next, Link::connect(next)?)).1.ask(&inner)?, None),
    };
    let start = Instant::now();
    let (reply, key) = answer(&behind)?;
    Ok((reply, Note { work: peeling + start.elapsed(), key, delivered }))
}

impl Link {
    fn connect([a, b, c, d, port @ ..]: Address) -> io::Result<Self> {
        Self::new(TcpStream::connect(SocketAddr::from(([a, b, c, d], u16::from_be_bytes(port))))?)
    }

    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true).map(|()| Self(BufReader::new(stream)))
    }

    fn ask(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        self.send(message).and_then(|()| self.receive())
    }

    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let len = u16::try_from(message.len()).map_err(io::Error::other)?;
        self.0.get_mut().write_all(&[&len.to_be_bytes(), message].concat())
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut len = [0; 2];
        self.0.read_exact(&mut len)?;
        let mut message = vec![0; u16::from_be_bytes(len).into()];
        self.0.read_exact(&mut message).map(|()| message)
    }
}
