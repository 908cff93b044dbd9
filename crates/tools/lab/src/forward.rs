//! Carries TCP connections between the real host and an emulated one.

use std::net::SocketAddr;
use std::time::Duration;

use pqntor_launch::{Error, Host};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Connections beyond these wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 4096;

/// Forwards until it is dropped.
pub struct Forward {
    address: SocketAddr,
    _server: JoinSet<()>,
}

impl Forward {
    /// Listens at `from`, and connects each caller to `to`.
    pub fn start(from: (&Host, SocketAddr), to: (&Host, SocketAddr)) -> Result<Self, Error> {
        let listener = from.0.listen(from.1)?;
        let address = listener.local_addr().unwrap_or(from.1);
        let mut server = JoinSet::new();
        server.spawn(serve(listener, to.0.clone(), to.1));
        Ok(Self { address, _server: server })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

async fn serve(listener: TcpListener, host: Host, target: SocketAddr) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((caller, _)) => drop(connections.spawn(carry(caller, host.clone(), target))),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

/// A failure on one side resets the other, so that a cut stream never looks like a clean end.
async fn carry(mut caller: TcpStream, host: Host, target: SocketAddr) {
    let _ = caller.set_nodelay(true);
    if let Ok(mut callee) = host.connect(target).await {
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
        let forward = Forward::start((&host, free), (&host, listener.local_addr()?))?;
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
