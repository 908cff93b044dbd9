//! Copies between a stream and a TCP connection, so that each sees how the other ended.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pqntor_cell::stream::EndReason;
use pqntor_protocol::circuit::StreamError;
use socket2::SockRef;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::sleep;

use super::Stream;

/// A stream that waits for its window holds little; one that flows reads much at once.
const SMALLEST_READ: usize = 32 * 488;
const LARGEST_READ: usize = 4 * SMALLEST_READ;
/// How long a socket may take nothing once its stream has ended.
const DRAIN_TIME: Duration = Duration::from_secs(300);

/// Which side broke off.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cut {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Stream(#[from] StreamError),
}

/// Runs until both directions have ended. If either side is cut, or `abort` ends, both are reset.
pub(crate) async fn splice(
    stream: Stream,
    mut tcp: TcpStream,
    abort: impl Future,
) -> Result<(), Cut> {
    // Whatever ends this early, even the death of the process, must not look like a clean end.
    tcp.set_zero_linger()?;
    let outcome = tokio::select! {
        biased;
        outcome = copy(&stream, &mut tcp) => outcome,
        _ = abort => Err(StreamError::Ended(EndReason::MISC).into()),
    };
    match outcome {
        Ok(()) => {
            SockRef::from(&tcp).set_linger(None)?;
            stream.end(EndReason::DONE);
        }
        Err(_) => stream.end(EndReason::CONNRESET),
    }
    outcome
}

async fn copy(stream: &Stream, tcp: &mut TcpStream) -> Result<(), Cut> {
    let (reader, writer) = tcp.split();
    let was_reset = AtomicBool::new(false);
    let (sending, receiving) = (send(stream, reader, &was_reset), receive(stream, writer));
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
async fn send(stream: &Stream, socket: ReadHalf<'_>, was_reset: &AtomicBool) -> io::Result<()> {
    let mut len = SMALLEST_READ;
    loop {
        poll_fn(|cx| socket.as_ref().poll_read_ready(cx)).await?;
        let mut buffer = Vec::with_capacity(len);
        match socket.try_read_buf(&mut buffer) {
            Ok(0) if was_reset.load(Relaxed) => return Err(ErrorKind::ConnectionReset.into()),
            Ok(0) => break,
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            Err(error) => return Err(error),
        }
        let Ok(flowed) = stream.send_all(&buffer).await else { return Ok(()) };
        len = if flowed { 2 * buffer.len() } else { len / 2 }.clamp(SMALLEST_READ, LARGEST_READ);
    }
    stream.with(|stream| stream.shut_down());
    Ok(())
}

async fn receive(stream: &Stream, mut socket: WriteHalf<'_>) -> Result<(), Cut> {
    while let Some(chunk) = poll_fn(|cx| stream.with(|stream| stream.poll_read(cx))).await? {
        let stalled = async {
            stream.gone().await?;
            sleep(DRAIN_TIME).await;
            Err(io::Error::from(ErrorKind::TimedOut).into())
        };
        tokio::select! {
            biased;
            written = socket.write_all(&chunk) => written?,
            cut = stalled => return cut,
        }
    }
    Ok(socket.shutdown().await?)
}
