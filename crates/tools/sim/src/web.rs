//! The traffic of a story: a server whose every byte can be checked, and a user who checks it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use pqntor_transport::{Connection, Found, Lookup, LookupError, Network, Resolver, Usage};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use tokio_socks::tcp::Socks5Stream;

/// The name of the one web server, which exits can resolve.
pub const SERVER: &str = "server.test";
pub(crate) const SERVER_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const PORT: u16 = 80;
/// The server sends this much at a time.
const CHUNK_LEN: u64 = 10_000;

/// Why a user did not get all that was asked for. A wrong byte, or a clean end that comes too early,
/// is no mere failure, and panics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// With the SOCKS client's words for the reply.
    Refused(String),
    Reset,
}

/// A stream to the server.
pub struct Download {
    socket: Connection,
    received: u64,
    len: u64,
}

/// A machine's name service, which knows the server unless it is broken.
#[derive(Default)]
pub(crate) struct Names {
    pub(crate) is_broken: AtomicBool,
}

impl Download {
    pub(crate) async fn connect(
        network: &dyn Network,
        proxy: SocketAddr,
        host: &str,
        user: Option<&str>,
    ) -> Result<Self, Failure> {
        let socket = network.connect(proxy, Usage::Other).await;
        let socket = socket.map_err(|error| Failure::Refused(error.to_string()))?;
        let opened = match user {
            Some(user) => {
                Socks5Stream::connect_with_password_and_socket(socket, (host, PORT), user, "x")
                    .await
            }
            None => Socks5Stream::connect_with_socket(socket, (host, PORT)).await,
        };
        let socket = opened.map_err(|error| Failure::Refused(error.to_string()))?.into_inner();
        Ok(Self { socket, received: 0, len: 0 })
    }

    /// Asks for `len` bytes, which the server sends in chunks of 10 kB with a `pause` before each.
    pub async fn ask(&mut self, len: u64, pause: Duration) -> Result<(), Failure> {
        self.len = len;
        let request = [len, pause.as_millis() as u64].map(u64::to_be_bytes).concat();
        self.socket.write_all(&request).await.map_err(|_| Failure::Reset)
    }

    /// Reads to the end, and checks every byte. Cancelling loses nothing.
    pub async fn finish(&mut self) -> Result<(), Failure> {
        let mut chunk = vec![0; 1 << 16];
        loop {
            let len = self.socket.read(&mut chunk).await.map_err(|_| Failure::Reset)?;
            if len == 0 {
                assert_eq!(self.received, self.len, "a stream that was cut ended cleanly");
                return Ok(());
            }
            assert!(chunk[..len] == content(self.len, self.received, len as u64), "a wrong byte");
            self.received += len as u64;
        }
    }

    pub fn received(&self) -> u64 {
        self.received
    }
}

impl Resolver for Names {
    fn addresses_of<'a>(&'a self, name: &'a str) -> Lookup<'a, Vec<IpAddr>> {
        self.answer((name == SERVER).then(|| vec![SERVER_ADDRESS]))
    }

    fn name_of(&self, address: IpAddr) -> Lookup<'_, String> {
        self.answer((address == SERVER_ADDRESS).then(|| SERVER.into()))
    }
}

impl Names {
    fn answer<T: Send + 'static>(&self, record: Option<T>) -> Lookup<'_, T> {
        Box::pin(async move {
            if self.is_broken.load(Relaxed) {
                return Err(LookupError::Unanswered);
            }
            record.map(|value| Found { value, ttl: 60 }).ok_or(LookupError::NotFound)
        })
    }
}

/// Serves until the runtime ends.
pub(crate) fn serve(network: &dyn Network) {
    let mut port =
        network.listen(SocketAddr::new(SERVER_ADDRESS, PORT), Usage::Other).expect("it is free");
    tokio::spawn(async move {
        while let Ok(socket) = port.accept().await {
            tokio::spawn(answer(socket));
        }
    });
}

async fn answer(mut socket: Connection) -> io::Result<()> {
    socket.set_reset_on_close(true)?;
    let (len, pause) = (socket.read_u64().await?, Duration::from_millis(socket.read_u64().await?));
    for start in (0..len).step_by(CHUNK_LEN as usize) {
        if !pause.is_zero() {
            sleep(pause).await;
        }
        socket.write_all(&content(len, start, CHUNK_LEN.min(len - start))).await?;
    }
    socket.set_reset_on_close(false)
}

/// Part of the answer of length `whole`. It depends on that, so that two streams' bytes differ.
fn content(whole: u64, start: u64, len: u64) -> Vec<u8> {
    let word = |index: u64| (index ^ whole << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes();
    let words: Vec<_> = (start / 8..(start + len).div_ceil(8)).map(word).collect();
    words.as_flattened()[(start % 8) as usize..][..len as usize].to_vec()
}
