//! What a stream's owner can do with it.

use std::task::{Context, Poll};
use std::time::Instant;

use pqntor_cell::RelayCommand;
use pqntor_cell::stream::{EndReason, HostAddress, Resolved};

use super::state::{Closing, Stream};
use super::table::Streams;
use super::window::Window;
use super::{Opened, StreamError, StreamKey};
use crate::onion::Onion;

/// What a writer may leave behind while the window is shut, in cells.
const MAX_UNSENT: usize = 32;

/// One stream, and the means to send on it.
pub struct StreamMut<'a> {
    streams: &'a mut Streams,
    onion: &'a mut Onion,
    key: StreamKey,
}

impl<'a> StreamMut<'a> {
    pub(crate) fn new(streams: &'a mut Streams, onion: &'a mut Onion, key: StreamKey) -> Self {
        Self { streams, onion, key }
    }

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
        let is_next = self.streams.waiting() == 0;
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
                let len = window.send(onion, stream.id, &data[sent..], now);
                stream.count_sent(len);
                sent += len;
            }
            let kept =
                (data.len() - sent).min(MAX_UNSENT * onion.format().capacity(RelayCommand::DATA));
            stream.unsent.extend_from_slice(&data[sent..][..kept]);
            Poll::Ready(Ok(sent + kept))
        })
    }

    /// Ends this direction after its data. Plain Tor has no half-close, so there it ends both.
    pub fn shut_down(self) {
        let closing = if self.streams.has_half_close() {
            Closing::Fin
        } else {
            Closing::End(EndReason::DONE)
        };
        self.update(|stream, _, _| stream.closing = stream.closing.or(Some(closing)));
    }

    /// Tells the client that its stream is connected, to `address` if it is not the directory.
    pub fn connected(self, address: Option<HostAddress>) {
        let data = address.map(HostAddress::encode_connected).unwrap_or_default();
        self.update(|stream, _, onion| {
            if stream.gone.is_none() {
                onion.send(RelayCommand::CONNECTED, stream.id, &data);
            }
        });
    }

    /// Answers a RESOLVE, which ends the stream.
    pub fn resolved(self, answer: &Resolved) {
        self.update(|stream, _, onion| {
            if stream.gone.is_none() {
                onion.send(RelayCommand::RESOLVED, stream.id, &answer.encode());
            }
            stream.end(StreamError::Ended(EndReason::DONE), Ok(()));
        });
    }

    /// Ends a stream, before it is connected, because the exit policy refuses this address.
    pub fn refuse(self, address: HostAddress) {
        self.update(|stream, _, onion| {
            if stream.gone.is_none() {
                onion.send(RelayCommand::END, stream.id, &address.encode_refused());
            }
            let cause = StreamError::Ended(EndReason::EXITPOLICY);
            stream.end(cause, Err(cause));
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
