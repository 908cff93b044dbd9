//! The built-in test server: `GET /bytes/N` and `POST /sha256`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Error;
use crate::error::Trying;
use crate::http::Url;

/// A prime, so that a lost, doubled or swapped cell or buffer changes the digest.
const PERIOD: usize = 262_139;
/// Connections beyond these wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 8192;
const USAGE: &str = "GET /bytes/N returns N bytes; POST /sha256 returns the body's digest.\n";

/// The SHA-256 digests of the 32-bit big-endian numbers from 0, cut to the period.
static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| {
    (0_u32..).flat_map(|counter| Sha256::digest(counter.to_be_bytes())).take(PERIOD).collect()
});

/// A running server, which stops when it is dropped.
pub struct Origin {
    address: SocketAddr,
    _server: JoinSet<()>,
}

impl Origin {
    pub fn start(listener: TcpListener) -> Result<Self, Error> {
        let address = listener.local_addr().trying(|| "start the origin server".into())?;
        LazyLock::force(&BLOCK);
        let mut server = JoinSet::new();
        server.spawn(serve(listener));
        Ok(Self { address, _server: server })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of a path such as `/bytes/1000`.
    pub fn url(&self, path: &str) -> Result<Url, Error> {
        format!("http://{}{path}", self.address).parse()
    }
}

/// The body of `/bytes/N`: the block, over and over.
pub(crate) struct Pattern {
    left: u64,
}

impl Pattern {
    pub fn new(length: u64) -> Self {
        Self { left: length }
    }
}

impl Body for Pattern {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let length = self.left.min(PERIOD as u64);
        self.left -= length;
        let data = Bytes::from_static(&BLOCK[..length as usize]);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}

async fn serve(listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let Ok((stream, _)) = accepted else {
                    // Out of descriptors, most likely: let some connections end.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let mut server = http1::Builder::new();
                server.half_close(true).auto_date_header(false);
                connections.spawn(server.serve_connection(TokioIo::new(stream), service_fn(answer)));
            }
        }
    }
}

type Answer = Response<Either<Pattern, Full<Bytes>>>;

async fn answer(request: Request<Incoming>) -> hyper::Result<Answer> {
    let path = request.uri().path();
    let length = path.strip_prefix("/bytes/").and_then(|n| n.parse::<i64>().ok());
    let (status, text) = match (request.method(), path, length) {
        (&Method::GET | &Method::HEAD, _, Some(length @ 0..)) => {
            return Ok(Response::new(Either::Left(Pattern::new(length.unsigned_abs()))));
        }
        (&Method::POST | &Method::PUT, "/sha256", _) => {
            (StatusCode::OK, digest(request.into_body()).await?)
        }
        (&Method::GET, "/", _) => (StatusCode::OK, USAGE.into()),
        _ => (StatusCode::NOT_FOUND, USAGE.into()),
    };
    let mut response = Response::new(Either::Right(text.into()));
    *response.status_mut() = status;
    Ok(response)
}

async fn digest(mut body: Incoming) -> hyper::Result<String> {
    let mut hash = Sha256::new();
    while let Some(frame) = body.frame().await {
        hash.update(frame?.data_ref().map_or(&[][..], |data| data));
    }
    Ok(hex::encode(hash.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Host, http};

    #[tokio::test]
    async fn serves_and_digests_the_same_bytes() -> Result<(), Error> {
        let host = Host::loopback();
        let origin = Origin::start(host.listen((host.address(), 0).into())?)?;
        let connect = || host.connect(origin.address());
        for length in [0, 1, PERIOD as u64, 600_000] {
            let url = origin.url(&format!("/bytes/{length}"))?;
            let body = http::get(connect().await?, &url).await?.bytes().await?;
            assert_eq!(body.len() as u64, length);
            let url = origin.url("/sha256")?;
            let posted = http::post_pattern(connect().await?, &url, length);
            assert_eq!(posted.await?.bytes().await?, hex::encode(Sha256::digest(body)));
        }
        for path in ["/bytes/-1", "/bytes/18446744073709551615", "/sha256"] {
            let response = http::get(connect().await?, &origin.url(path)?).await?;
            assert_eq!(response.status, StatusCode::NOT_FOUND);
        }
        Ok(())
    }
}
