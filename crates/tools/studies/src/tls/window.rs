//! Counts the handshakes that one client completes in turn with one server, as `openssl s_time` does.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, ensure};
use socket2::SockRef;

use super::peers::Peers;
use super::session::{self, Bytes};
use super::venue::Venue;

/// How long either side waits for the other before it gives a connection up.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Window {
    /// The client's counts, for each handshake that it completed.
    pub completed: Vec<Bytes>,
    /// Connections that either side gave up.
    pub timeouts: usize,
    /// Until the end of the first connection that ended past the length asked for.
    pub elapsed: Duration,
}

/// Fails unless the server too finished each handshake, and counted the same bytes.
pub fn run(venue: &Venue, peers: &Peers, length: Duration) -> anyhow::Result<Window> {
    let listener = venue.listen().context("cannot listen")?;
    SockRef::from(&listener).set_read_timeout(Some(PATIENCE))?;
    let address = listener.local_addr()?;
    let (announce, announced) = mpsc::channel();
    let (client, server) = thread::scope(|scope| {
        let server = scope.spawn(move || serve(peers, &listener, &announced));
        let client = venue.as_client(move || dial(peers, address, length, &announce));
        (client, server.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    let (mut window, served) = match (client?, server) {
        (Ok(window), served) => (window, served.context("the server")?),
        // Of two errors, that of a socket is only the effect of the other.
        (Err(error), Err(cause)) if error.is::<io::Error>() => {
            return Err(cause.context("the server"));
        }
        (Err(error), _) => return Err(error.context("the client")),
    };
    window.timeouts = window.timeouts.max(served.timeouts);
    let mirrored =
        served.completed.iter().map(|one| Bytes { sent: one.received, received: one.sent });
    ensure!(
        window.timeouts > 0 || mirrored.eq(window.completed.iter().copied()),
        "the client and the server disagree on what passed between them"
    );
    Ok(window)
}

fn dial(
    peers: &Peers,
    address: SocketAddr,
    length: Duration,
    announce: &Sender<()>,
) -> anyhow::Result<Window> {
    let (start, mut window) = (Instant::now(), Window::default());
    loop {
        let socket = TcpStream::connect_timeout(&address, PATIENCE).and_then(prepare);
        window.count(socket.map_err(Into::into).and_then(|socket| {
            // A server that has stopped has an error of its own to report.
            let _ = announce.send(());
            session::connect(&peers.client, socket)
        }))?;
        window.elapsed = start.elapsed();
        if window.elapsed >= length {
            return Ok(window);
        }
    }
}

/// Accepts one connection for each that the client announces, and so ends when the client does.
fn serve(
    peers: &Peers,
    listener: &TcpListener,
    announced: &Receiver<()>,
) -> anyhow::Result<Window> {
    let mut window = Window::default();
    for () in announced {
        let socket = listener.accept().and_then(|(socket, _)| prepare(socket));
        window.count(socket.map_err(Into::into).and_then(|socket| {
            // Closing with a reset spares the host thousands of sockets in TIME-WAIT.
            SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
            session::accept(&peers.server, socket)
        }))?;
    }
    Ok(window)
}

fn prepare(socket: TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE)).map(|()| socket)
}

impl Window {
    fn count(&mut self, outcome: anyhow::Result<Bytes>) -> anyhow::Result<()> {
        use ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof, WouldBlock};
        match outcome {
            Ok(bytes) => self.completed.push(bytes),
            Err(error) => match error.downcast_ref().map(io::Error::kind) {
                // The last three are how the other side's giving up looks. Had it failed instead,
                // its own error ends the run.
                Some(TimedOut | WouldBlock | ConnectionReset | UnexpectedEof | BrokenPipe) => {
                    self.timeouts += 1;
                }
                _ => return Err(error),
            },
        }
        Ok(())
    }
}
