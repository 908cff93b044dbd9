//! The task of one link: moves batches of cells between its socket and its circuits.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pqntor_cell::CELL_LEN;
use pqntor_transport::Connection;
use pqntor_transport::tls::Established;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

use super::{Link, MAX_CIRCUITS};

const READ_LEN: usize = 128 * 1024;
const MAX_PARTIAL: usize = 16 * 1024;
/// While the socket is the bottleneck, cells are chosen late and few at a time.
const SMALLEST_BATCH: usize = 8 * CELL_LEN;
/// Four TLS records.
const LARGEST_BATCH: usize = 127 * CELL_LEN;
/// A link with no circuits is closed after once or twice this time. The initiator goes first.
const IDLE_TIME: Duration = Duration::from_secs(180);

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::new(Buffers { cipher: vec![0; READ_LEN], plain: Vec::new() });
}

/// Nothing stays in these between polls, so a thread's links share them and idle links hold none.
struct Buffers {
    cipher: Vec<u8>,
    plain: Vec<u8>,
}

/// Runs a link until it fails or has been idle.
pub(super) async fn run(link: &Arc<Link>, established: Established) -> io::Result<()> {
    let (connection, mut tls) = match established.stream {
        TlsStream::Client(stream) => parts(stream.into_inner()),
        TlsStream::Server(stream) => parts(stream.into_inner()),
    };
    // The driver itself hands over one batch at a time.
    tls.set_buffer_limit(None);
    let partial = established.leftover.into();
    let mut driver = Driver { link, connection, tls, partial, batch_len: SMALLEST_BATCH };
    BUFFERS.with_borrow_mut(|Buffers { plain, .. }| driver.decrypt(&[], plain))?;
    tokio::select! {
        biased;
        error = poll_fn(|cx| driver.poll(cx)) => Err(error),
        () = idle(link) => Ok(()),
    }
}

struct Driver<'a> {
    link: &'a Arc<Link>,
    connection: Connection,
    tls: rustls::Connection,
    /// The start of a cell whose end has not come.
    partial: Vec<u8>,
    batch_len: usize,
}

impl Driver<'_> {
    fn poll(&mut self, cx: &mut Context) -> Poll<io::Error> {
        loop {
            let read = BUFFERS
                .with_borrow_mut(|Buffers { cipher, plain }| self.poll_read(cx, cipher, plain));
            match (read, self.poll_write(cx)) {
                (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => {
                    return Poll::Ready(error);
                }
                // What was read has woken another task, which should get it while it is in cache.
                (Poll::Ready(Ok(more)), _) if more => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                (Poll::Pending, Poll::Pending) => return Poll::Pending,
                _ => {}
            }
        }
    }

    /// Reads once, and says whether that filled the buffer.
    fn poll_read(
        &mut self,
        cx: &mut Context,
        cipher: &mut [u8],
        plain: &mut Vec<u8>,
    ) -> Poll<io::Result<bool>> {
        let mut cipher = ReadBuf::new(cipher);
        ready!(Pin::new(&mut self.connection).poll_read(cx, &mut cipher))?;
        if cipher.filled().is_empty() {
            return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
        }
        self.link.registry.env.counters.bytes_read.add(cipher.filled().len());
        self.decrypt(cipher.filled(), plain)?;
        // Refusals are queued under ids that have no circuit, and so no other bound.
        if self.link.outbox.lock().circuits() > 2 * MAX_CIRCUITS {
            return Poll::Ready(Err(io::Error::other("the peer sends but does not read")));
        }
        Poll::Ready(Ok(cipher.remaining() == 0))
    }

    /// Hands the whole cells in this ciphertext to their circuits.
    fn decrypt(&mut self, mut cipher: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        plain.clear();
        plain.append(&mut self.partial);
        let is_closed = loop {
            let state = self.tls.process_new_packets().map_err(io::Error::other)?;
            let mut reader = self.tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                plain.extend_from_slice(chunk);
                let len = chunk.len();
                reader.consume(len);
            }
            if cipher.is_empty() || state.peer_has_closed() {
                break state.peer_has_closed();
            }
            self.tls.read_tls(&mut cipher)?;
        };
        let used = self.link.dispatch(plain);
        if plain.len() - used > MAX_PARTIAL {
            return Err(io::Error::other("a cell far longer than any in use"));
        }
        self.partial.extend_from_slice(&plain[used..]);
        if is_closed { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Finishes the last batch, and starts the next.
    fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_flush(cx))?;
        let mut batch = Vec::new();
        let mut outbox = self.link.outbox.lock();
        outbox.take(self.batch_len, &mut batch);
        if batch.is_empty() {
            outbox.wake_on_push(cx.waker());
            return Poll::Pending;
        }
        drop(outbox);
        let slices: Vec<_> = batch.iter().map(|cells| IoSlice::new(cells)).collect();
        let len = self.tls.writer().write_vectored(&slices)?;
        ready!(self.poll_flush(cx))?;
        if len >= self.batch_len {
            self.batch_len = (2 * self.batch_len).min(LARGEST_BATCH);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.tls.wants_write() {
            let mut socket = Socket { connection: Pin::new(&mut self.connection), cx };
            match self.tls.write_tls(&mut socket) {
                Ok(len) => self.link.registry.env.counters.bytes_written.add(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.batch_len = SMALLEST_BATCH;
                    return Poll::Pending;
                }
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// The socket as rustls wants it, which is with `WouldBlock` for `Pending`.
struct Socket<'a, 'b> {
    connection: Pin<&'a mut Connection>,
    cx: &'a mut Context<'b>,
}

impl Write for Socket<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        match self.connection.as_mut().poll_write_vectored(self.cx, slices) {
            Poll::Ready(result) => result,
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn parts(
    (connection, tls): (Connection, impl Into<rustls::Connection>),
) -> (Connection, rustls::Connection) {
    (connection, tls.into())
}

/// Ends once the link has had no circuit for a whole period.
async fn idle(link: &Link) {
    let period = if link.is_outbound { IDLE_TIME } else { 3 * IDLE_TIME };
    loop {
        let before = link.removed.get();
        tokio::time::sleep(period).await;
        if link.is_unused() && link.removed.get() == before {
            return;
        }
    }
}
