//! A connection to a Unix socket, as a [`Socket`].

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;

use crate::network::{Connection, Socket};

/// Stands for both ends, which have no address but are on this host.
const HERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Debug)]
struct Stream(UnixStream);

pub(crate) async fn connect(path: &Path) -> io::Result<Connection> {
    Ok(Box::new(Stream(UnixStream::connect(path).await?)))
}

impl Socket for Stream {
    fn local_address(&self) -> SocketAddr {
        HERE
    }

    fn remote_address(&self) -> SocketAddr {
        HERE
    }

    fn poll_chunk(&mut self, cx: &mut Context, max_len: usize) -> Poll<io::Result<Vec<u8>>> {
        loop {
            ready!(self.0.poll_read_ready(cx))?;
            let mut chunk = Vec::with_capacity(max_len);
            match self.0.try_read_buf(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(|_| chunk)),
            }
        }
    }

    /// A Unix socket has no reset, so its peer can't tell a cut from an end.
    fn set_reset_on_close(&mut self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn acknowledge_promptly(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
