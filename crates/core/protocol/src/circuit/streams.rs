//! The streams that end at this node, and how they share the circuit's window.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Buf;
use pqntor_cell::stream::{self as wire, Begin, EndReason, MAX_HOST_LEN};
use pqntor_cell::{Message, Party, RelayCommand, Tag};

use super::onion::Onion;
use super::stream::{Closing, Stream, wake};
use super::terms::Terms;
use super::window::Window;
use super::{Fault, Opened, StreamError};

/// The most streams on one circuit.
pub const MAX_STREAMS: usize = 2048;
/// What a writer may leave behind while the window is shut, in cells.
const MAX_UNSENT: usize = 32;

/// What a stream is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    Connect(Begin),
    Resolve(String),
    Directory,
}

/// Names a stream for as long as its owner holds it, even after its id has been used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamKey(u64);

/// One stream, and the means to send on it.
pub struct StreamMut<'a> {
    streams: &'a mut Streams,
    onion: &'a mut Onion,
    key: StreamKey,
}

pub(super) struct Streams {
    party: Party,
    window: Window,
    half_close: bool,
    /// A relay takes streams once its keys are final.
    admits: bool,
    streams: BTreeMap<StreamKey, Box<Stream>>,
    by_id: BTreeMap<u16, StreamKey>,
    /// Streams with unsent data, which take turns a cell at a time.
    queue: VecDeque<StreamKey>,
    created: u64,
    buffered: usize,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            party: Party::Client,
            window: Window::new(None, true),
            half_close: false,
            admits: false,
            streams: BTreeMap::new(),
            by_id: BTreeMap::new(),
            queue: VecDeque::new(),
            created: 0,
            buffered: 0,
        }
    }
}

impl StreamMut<'_> {
    /// The last hop's answer to a client.
    pub fn poll_opened(self, cx: &Context) -> Poll<Result<Opened, StreamError>> {
        self.update(|stream, _, _| match (&stream.opened, stream.gone) {
            (Some(opened), _) => Poll::Ready(Ok(opened.clone())),
            (None, Some(cause)) => Poll::Ready(Err(cause)),
            (None, None) => {
                stream.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        })
    }

    /// The next bytes, or `None` at a clean end. A stream that was cut gives an error instead.
    pub fn poll_read(self, cx: &Context) -> Poll<Result<Option<Vec<u8>>, StreamError>> {
        self.update(|stream, _, onion| match (stream.pop(onion), stream.read_end) {
            (Some(chunk), _) => Poll::Ready(Ok(Some(chunk))),
            (None, Some(end)) => Poll::Ready(end.map(|()| None)),
            (None, None) => {
                stream.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        })
    }

    /// Ready once nothing more can be sent, with how reading will end. It takes the reader's waker.
    pub fn poll_gone(self, cx: &Context) -> Poll<Result<(), StreamError>> {
        self.update(|stream, _, _| {
            stream.reader = Some(cx.waker().clone());
            stream.gone.and(stream.read_end).map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Sends what the windows allow, and keeps a little more for when they open.
    pub fn poll_write(
        self,
        cx: &Context,
        data: &[u8],
        now: Instant,
    ) -> Poll<Result<usize, StreamError>> {
        let is_next = self.streams.queue.is_empty();
        self.update(|stream, window, onion| {
            if let Some(cause) =
                stream.gone.or(stream.closing.map(|_| StreamError::Ended(EndReason::DONE)))
            {
                return Poll::Ready(Err(cause));
            }
            if !stream.unsent.is_empty() {
                stream.writer = Some(cx.waker().clone());
                stream.writer_holds = data.len();
                return Poll::Pending;
            }
            stream.writer_holds = 0;
            let mut sent = 0;
            while is_next && sent < data.len() && window.is_open() && stream.may_send() {
                sent += window.send(onion, stream.id, &data[sent..], now);
                stream.count_sent();
            }
            let kept =
                (data.len() - sent).min(MAX_UNSENT * onion.format().capacity(RelayCommand::DATA));
            stream.unsent.extend_from_slice(&data[sent..][..kept]);
            Poll::Ready(Ok(sent + kept))
        })
    }

    /// Ends this direction after its data. Plain Tor has no half-close, so there it ends both.
    pub fn shut_down(self) {
        let closing =
            if self.streams.half_close { Closing::Fin } else { Closing::End(EndReason::DONE) };
        self.update(|stream, _, _| stream.closing = stream.closing.or(Some(closing)));
    }

    /// Tells the client that its stream is connected, to `address` if it is not the directory.
    pub fn connected(self, address: Option<IpAddr>) {
        let data = address.map(wire::encode_connected).unwrap_or_default();
        self.update(|stream, _, onion| {
            if stream.gone.is_none() {
                onion.send(RelayCommand::CONNECTED, stream.id, &data);
            }
        });
    }

    /// Answers a RESOLVE, which ends the stream.
    pub fn resolved(self, addresses: &[IpAddr]) {
        self.update(|stream, _, onion| {
            if stream.gone.is_none() {
                onion.send(RelayCommand::RESOLVED, stream.id, &wire::encode_resolved(addresses));
            }
            stream.end(StreamError::Ended(EndReason::DONE), Ok(()));
        });
    }

    /// Gives the stream up, with END after its data unless it has ended. The key is then void.
    pub fn release(self, reason: EndReason) {
        self.update(|stream, _, onion| {
            stream.is_released = true;
            stream.drop_unread();
            stream.invite(onion);
            // Data that its writer ended cleanly stays so, whatever became of the other direction.
            let is_clean = stream.closing.is_some() && !stream.unsent.is_empty();
            stream.closing = Some(Closing::End(if is_clean { EndReason::DONE } else { reason }));
        });
    }

    fn update<T>(self, change: impl FnOnce(&mut Stream, &mut Window, &mut Onion) -> T) -> T {
        self.streams.update(self.onion, self.key, change).expect("a stream lasts until released")
    }
}

impl Streams {
    pub(super) fn start(&mut self, party: Party, terms: Terms) {
        self.party = party;
        self.half_close = terms.half_close;
        self.window = Window::new(terms.sendme_increment, terms.crosses_stock);
    }

    pub(super) fn admit(&mut self) {
        self.admits = true;
    }

    pub(super) fn were_used(&self) -> bool {
        self.created > 0
    }

    pub(super) fn buffered(&self) -> usize {
        self.buffered
    }

    #[cfg(test)]
    pub(super) fn waiting(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn get<'a>(&'a mut self, onion: &'a mut Onion, key: StreamKey) -> StreamMut<'a> {
        StreamMut { streams: self, onion, key }
    }

    pub(super) fn open(
        &mut self,
        onion: &mut Onion,
        purpose: &Purpose,
    ) -> Result<StreamKey, StreamError> {
        let (command, host, data) = match purpose {
            Purpose::Connect(begin) => (RelayCommand::BEGIN, &*begin.host, begin.encode()),
            Purpose::Resolve(name) => {
                (RelayCommand::RESOLVE, &**name, [name.as_bytes(), &[0]].concat())
            }
            Purpose::Directory => (RelayCommand::BEGIN_DIR, "", Vec::new()),
        };
        if host.len() > MAX_HOST_LEN || host.contains('\0') {
            return Err(StreamError::Ended(EndReason::RESOLVEFAILED));
        }
        // No id is used twice, so a late cell can't land in a newer stream.
        let id = u16::try_from(self.created + 1).map_err(|_| StreamError::TooMany)?;
        if self.streams.len() >= MAX_STREAMS {
            return Err(StreamError::TooMany);
        }
        onion.send(command, id, &data).ok_or(StreamError::CircuitClosed)?;
        Ok(self.insert(id, None))
    }

    /// Takes a message for a stream, or a SENDME. Returns the stream that it opens, if it does.
    pub(super) fn receive(
        &mut self,
        onion: &mut Onion,
        message: Message,
        tag: Tag,
        now: Instant,
    ) -> Result<Option<(StreamKey, Purpose)>, Fault> {
        let Message { command, stream: id, data } = message;
        match command {
            RelayCommand::SENDME if id == 0 => self.window.receive_sendme(data, now)?,
            _ if id == 0 => return Err(Fault::Violation("a stream's message without a stream")),
            RelayCommand::BEGIN | RelayCommand::BEGIN_DIR | RelayCommand::RESOLVE => {
                return self.accept(onion, message);
            }
            _ => {
                if command == RelayCommand::DATA {
                    self.window.receive_data(onion, tag);
                }
                self.dispatch(onion, message)?;
            }
        }
        self.pump(onion, now);
        Ok(None)
    }

    pub(super) fn cut_all(&mut self) {
        self.by_id.clear();
        self.queue.clear();
        self.streams.retain(|_, stream| !stream.is_released);
        let cause = StreamError::CircuitClosed;
        self.streams.values_mut().for_each(|stream| stream.end(cause, Err(cause)));
        self.buffered = self.streams.values().map(|stream| stream.buffered()).sum();
    }

    pub(super) fn discard_all(&mut self) {
        for stream in self.streams.values_mut() {
            stream.drop_unread();
            (stream.opened, stream.read_end) = (None, Some(Err(StreamError::CircuitClosed)));
        }
        self.cut_all();
    }

    fn accept(
        &mut self,
        onion: &mut Onion,
        message: Message,
    ) -> Result<Option<(StreamKey, Purpose)>, Fault> {
        if !self.admits || self.by_id.contains_key(&message.stream) {
            return Err(Fault::Violation("a new stream out of place"));
        }
        let purpose = match message.command {
            _ if self.streams.len() >= MAX_STREAMS => Err(EndReason::RESOURCELIMIT),
            RelayCommand::BEGIN => {
                Begin::parse(message.data).map(Purpose::Connect).or(Err(EndReason::TORPROTOCOL))
            }
            RelayCommand::RESOLVE => {
                Ok(Purpose::Resolve(wire::parse_resolve(message.data)?.into()))
            }
            _ => Ok(Purpose::Directory),
        };
        Ok(match purpose {
            Ok(purpose) => Some((self.insert(message.stream, Some(Opened::Connected)), purpose)),
            Err(reason) => {
                onion.send(RelayCommand::END, message.stream, &[reason.0]);
                None
            }
        })
    }

    fn insert(&mut self, id: u16, opened: Option<Opened>) -> StreamKey {
        self.created += 1;
        let key = StreamKey(self.created);
        self.streams.insert(key, Stream::new(id, opened, self.window.is_fixed()).into());
        self.by_id.insert(id, key);
        key
    }

    fn dispatch(&mut self, onion: &mut Onion, message: Message) -> Result<(), Fault> {
        let Message { command, stream: id, data } = message;
        let Some(&key) = self.by_id.get(&id) else {
            // Cells cross an END on the way. Any others could be a signal to someone who counts them.
            let is_late = self.party == Party::Relay || u64::from(id) <= self.created;
            return is_late.then_some(()).ok_or(Fault::Violation("a message for no stream"));
        };
        let half_close = self.half_close;
        // Stock clients give one reason for every END.
        let is_stock_client = self.party == Party::Relay && !half_close;
        let outcome = self.update(onion, key, |stream, _, onion| {
            match (command, &stream.opened) {
                (RelayCommand::DATA, _) => return stream.push(onion, data),
                (RelayCommand::SENDME | RelayCommand::XON | RelayCommand::XOFF, _) => {
                    return stream.regulate(command);
                }
                (RelayCommand::CONNECTED, None) => stream.opened = Some(Opened::Connected),
                (RelayCommand::RESOLVED, None) => {
                    stream.opened = Some(Opened::Resolved(wire::parse_resolved(data)?));
                    stream.end(StreamError::Ended(EndReason::DONE), Ok(()));
                }
                (RelayCommand::FIN, Some(_)) if half_close && stream.read_end.is_none() => {
                    stream.read_end = Some(Ok(()));
                }
                (RelayCommand::END, _) => {
                    let reason = data.first().map_or(EndReason::MISC, |reason| EndReason(*reason));
                    let cause = StreamError::Ended(reason);
                    let is_clean = reason == EndReason::DONE || is_stock_client;
                    stream.end(cause, if is_clean { Ok(()) } else { Err(cause) });
                }
                _ => return Err(Fault::Violation("a stream's message out of place")),
            }
            wake(&mut stream.reader);
            Ok(())
        });
        outcome.unwrap_or(Ok(()))
    }

    fn pump(&mut self, onion: &mut Onion, now: Instant) {
        while self.window.is_open()
            && let Some(key) = self.queue.pop_front()
        {
            self.update(onion, key, |stream, window, onion| {
                stream.is_queued = false;
                if stream.may_send() && !stream.unsent.is_empty() {
                    let sent = window.send(onion, stream.id, &stream.unsent, now);
                    stream.unsent.advance(sent);
                    stream.count_sent();
                }
            });
        }
    }

    /// Changes a stream, and then does all that its new state calls for.
    fn update<T>(
        &mut self,
        onion: &mut Onion,
        key: StreamKey,
        change: impl FnOnce(&mut Stream, &mut Window, &mut Onion) -> T,
    ) -> Option<T> {
        let stream = self.streams.get_mut(&key)?;
        self.buffered -= stream.buffered();
        let result = change(stream, &mut self.window, onion);
        if stream.unsent.is_empty() {
            wake(&mut stream.writer);
            stream.finish_closing(onion);
        } else if stream.may_send() && !stream.is_queued {
            stream.is_queued = true;
            self.queue.push_back(key);
        }
        self.buffered += stream.buffered();
        if stream.gone.is_some() {
            if self.by_id.get(&stream.id) == Some(&key) {
                self.by_id.remove(&stream.id);
            }
            if stream.is_released {
                if stream.is_queued {
                    self.queue.retain(|queued| *queued != key);
                }
                self.streams.remove(&key);
            }
        }
        Some(result)
    }
}
