//! Carries TCP connections between the real host and an emulated one.

use std::net::SocketAddr;

use pqntor_clients::server::{self, Limit};
use pqntor_clients::{Error, Host};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

const CONNECTIONS: Limit = Limit::QueueBeyond(4096);

/// An address as one host sees it. The same address on another host is another place.
#[derive(Clone)]
pub struct Endpoint {
    pub host: Host,
    pub address: SocketAddr,
}

/// Forwards until it is dropped.
pub struct Forward {
    address: SocketAddr,
    _server: JoinSet<()>,
}

impl Forward {
    /// Listens at `from`, and connects each caller to `to`.
    pub fn start(from: Endpoint, to: Endpoint) -> Result<Self, Error> {
        let listener = from.host.listen(from.address)?;
        let address = listener.local_addr().unwrap_or(from.address);
        let mut server = JoinSet::new();
        server.spawn(server::serve(listener, CONNECTIONS, move |caller| carry(caller, to.clone())));
        Ok(Self { address, _server: server })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A failure on one side resets the other, so that a cut stream never looks like a clean end.
async fn carry(mut caller: TcpStream, to: Endpoint) {
    if let Ok(mut callee) = to.host.connect(to.address).await {
        if copy_bidirectional(&mut caller, &mut callee).await.is_ok() {
            return;
        }
        let _ = callee.set_zero_linger();
    }
    let _ = caller.set_zero_linger();
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn passes_on_a_half_close_and_a_reset() -> Result<(), Box<dyn std::error::Error>> {
        let host = Host::loopback();
        let free = (host.address(), 0).into();
        let listener = host.listen(free)?;
        let at = |address| Endpoint { host: host.clone(), address };
        let forward = Forward::start(at(free), at(listener.local_addr()?))?;
        let mut caller = host.connect(forward.address()).await?;
        caller.write_all(b"hello").await?;
        caller.shutdown().await?;
        let (mut callee, mut heard) = (listener.accept().await?.0, String::new());
        callee.read_to_string(&mut heard).await?;
        assert_eq!(heard, "hello");
        callee.set_zero_linger()?;
        drop(callee);
        assert!(caller.read_to_string(&mut heard).await.is_err());
        Ok(())
    }
}
