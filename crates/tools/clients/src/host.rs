//! Where a node runs: on this machine's own network, or in a network namespace.
//!
//! The lab gives each emulated site a namespace. A socket stays in the namespace in which it was
//! made, so one process can hold sockets of many sites, and only making them needs care.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io, thread};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Error;
use crate::error::Trying;

/// A network stack and its address. Sockets and processes made through it belong to that stack.
#[derive(Clone)]
pub struct Host {
    address: IpAddr,
    /// Moves the calling thread into the namespace. `None` for the process's own.
    enter: Option<Arc<dyn Fn() -> io::Result<()> + Send + Sync>>,
}

impl Host {
    /// This process's own network stack. It can reach more than 127.0.0.1.
    pub fn loopback() -> Self {
        Self { address: Ipv4Addr::LOCALHOST.into(), enter: None }
    }

    /// A namespace. `enter` moves the calling thread into it; that thread is then thrown away.
    pub fn namespace(
        address: IpAddr,
        enter: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { address, enter: Some(Arc::new(enter)) }
    }

    /// The address at which other hosts reach this one.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Connects with Nagle's algorithm off, which would otherwise add to measured times.
    pub async fn connect(&self, address: SocketAddr) -> Result<TcpStream, Error> {
        let connect = async {
            let stream = self.socket(address)?.connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        };
        connect.await.trying(|| format!("connect to {address}"))
    }

    pub fn listen(&self, address: SocketAddr) -> Result<TcpListener, Error> {
        self.reserve(address)?.listen(1024).trying(|| format!("listen on {address}"))
    }

    /// Binds without listening. While the socket lives, the kernel hands its port to nobody who
    /// asks for a free one, yet a node that names the port can listen on it.
    pub fn reserve(&self, address: SocketAddr) -> Result<TcpSocket, Error> {
        let bound = self.socket(address).and_then(|socket| {
            socket.set_reuseaddr(true)?;
            socket.bind(address).map(|()| socket)
        });
        match bound {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                Err(Error::PortTaken(address))
            }
            bound => bound.trying(|| format!("listen on {address}")),
        }
    }

    /// Does a short job inside the host, such as starting a process. This blocks.
    pub fn run<T: Send>(&self, job: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let Some(enter) = &self.enter else { return job() };
        thread::scope(|scope| scope.spawn(|| enter().and_then(|()| job())).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        self.run(if address.is_ipv4() { TcpSocket::new_v4 } else { TcpSocket::new_v6 })
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Host({})", self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reserved_port_admits_one_listener() {
        let host = Host::loopback();
        let reserved = host.reserve((host.address(), 0).into()).unwrap();
        let address = reserved.local_addr().unwrap();
        let _listener = host.listen(address).unwrap();
        assert!(matches!(host.listen(address), Err(Error::PortTaken(taken)) if taken == address));
    }

    #[tokio::test]
    async fn nothing_is_made_outside_a_namespace_that_cannot_be_entered() {
        let host = Host::namespace(Ipv4Addr::LOCALHOST.into(), || Err(io::Error::other("gone")));
        let error = host.listen((host.address(), 0).into()).unwrap_err();
        assert_eq!(error.to_string(), "cannot listen on 127.0.0.1:0: gone");
    }
}
