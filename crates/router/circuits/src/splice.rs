//! Copies between a stream and a connection, so that each sees how the other ended.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use pqntor_cell::stream::EndReason;
use pqntor_protocol::stream::StreamError;
use pqntor_transport::Connection;
use tokio::io::AsyncWrite;
use tokio::time::sleep;

use crate::machine::Machine;
use crate::stream::Stream;

/// A stream that waits for its window holds little; one that flows reads much at once.
const SMALLEST_READ: usize = 32 * 488;
const LARGEST_READ: usize = 4 * SMALLEST_READ;
/// How long a server may take nothing once its stream has ended, if its circuit has closed too.
const DRAIN_TIME: Duration = Duration::from_secs(300);

/// Which side broke off.
#[derive(Debug, thiserror::Error)]
pub enum Cut {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Stream(#[from] StreamError),
}

/// Runs until both directions have ended. If either side is cut, or `abort` ends, both are reset.
pub async fn splice(
    stream: Stream<impl Machine>,
    mut connection: Connection,
    abort: impl Future,
) -> Result<(), Cut> {
    // Whatever ends this early, even the death of the process, must not look like a clean end.
    connection.set_reset_on_close(true)?;
    // The two directions take turns within one task, so neither ever waits for this lock.
    let socket = Mutex::new(connection);
    let outcome = tokio::select! {
        biased;
        outcome = copy(&stream, &socket) => outcome,
        _ = abort => Err(StreamError::Ended(EndReason::MISC).into()),
    };
    match outcome {
        Ok(()) => {
            socket.lock().set_reset_on_close(false)?;
            stream.end(EndReason::DONE);
        }
        Err(_) => stream.end(EndReason::CONNRESET),
    }
    outcome
}

async fn copy(stream: &Stream<impl Machine>, socket: &Mutex<Connection>) -> Result<(), Cut> {
    let was_reset = AtomicBool::new(false);
    let (sending, receiving) = (send(stream, socket, &was_reset), receive(stream, socket));
    tokio::pin!(sending, receiving);
    let (received, is_sent) = tokio::select! {
        biased;
        received = &mut receiving => (received, false),
        sent = &mut sending => (sent.map(|()| receiving)?.await, true),
    };
    if is_sent || matches!(received, Err(Cut::Stream(_))) {
        return received;
    }
    // The kernel reports a reset only once, so reading would now find what looks like a clean end.
    let is_reset =
        matches!(&received, Err(Cut::Socket(error)) if error.kind() != ErrorKind::BrokenPipe);
    was_reset.store(is_reset, Relaxed);
    // A server that stops reading an upload may still have said why.
    tokio::select! {
        biased;
        sent = sending => received.and(sent.map_err(Cut::from)),
        _ = stream.gone() => received,
    }
}

/// Ends well when the socket does, or when the stream takes no more.
async fn send(
    stream: &Stream<impl Machine>,
    socket: &Mutex<Connection>,
    was_reset: &AtomicBool,
) -> io::Result<()> {
    let mut len = SMALLEST_READ;
    loop {
        let buffer = poll_fn(|cx| socket.lock().poll_chunk(cx, len)).await?;
        match buffer.len() {
            0 if was_reset.load(Relaxed) => return Err(ErrorKind::ConnectionReset.into()),
            0 => break,
            _ => {}
        }
        let Ok(flowed) = stream.send_all(&buffer).await else { return Ok(()) };
        len = if flowed { 2 * buffer.len() } else { len / 2 }.clamp(SMALLEST_READ, LARGEST_READ);
    }
    stream.with(|stream| stream.shut_down());
    Ok(())
}

async fn receive(stream: &Stream<impl Machine>, socket: &Mutex<Connection>) -> Result<(), Cut> {
    while let Some(chunk) = poll_fn(|cx| stream.with(|stream| stream.poll_read(cx))).await? {
        let stalled = async {
            stream.gone().await?;
            sleep(DRAIN_TIME).await;
            while !stream.is_orphaned() {
                sleep(DRAIN_TIME).await;
            }
            Err(io::Error::from(ErrorKind::TimedOut).into())
        };
        tokio::select! {
            biased;
            written = write_all(socket, &chunk) => written?,
            cut = stalled => return cut,
        }
    }
    Ok(poll_fn(|cx| Pin::new(&mut *socket.lock()).poll_shutdown(cx)).await?)
}

async fn write_all(socket: &Mutex<Connection>, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        match poll_fn(|cx| Pin::new(&mut *socket.lock()).poll_write(cx, data)).await? {
            0 => return Err(ErrorKind::WriteZero.into()),
            len => data = &data[len..],
        }
    }
    Ok(())
}
