//! HTTP requests to a directory server, at its DirPort or through BEGIN_DIR.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::ZlibDecoder;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_ENCODING, HOST, IF_MODIFIED_SINCE};
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use pqntor_directory::{MAX_CONSENSUS_LEN, Query, Relay};
use tokio::net::TcpStream;

use super::server::{HOLD, HOLD_HEADER, MAX_EXCHANGE, PATIENCE, printable};
use super::state::off_thread;
use super::transport::{Dialer, Stream};
use super::{Error, Peer};
use crate::config::Authority;

/// A directory server, and the way to it.
pub(super) struct Source {
    pub name: String,
    route: Route,
}

impl Source {
    pub fn dir_port(authority: &Authority) -> Self {
        Self { name: authority.nickname.clone(), route: Route::Direct(authority.dir_address) }
    }

    /// `None` if its `DirAuthority` line gives no ORPort.
    pub fn or_port(authority: &Authority, dialer: &Dialer) -> Option<Self> {
        let addresses: Vec<_> =
            authority.or_address.into_iter().chain(authority.ipv6_address).collect();
        addresses.first()?;
        let (rsa_id, pq_id) = (authority.fingerprint, authority.pq_id);
        let peer = Peer { addresses, rsa_id, ed25519_id: None, pq_id };
        Some(Self { name: authority.nickname.clone(), route: Route::Tunnel(peer, dialer.clone()) })
    }

    pub fn relay(relay: &Relay, dialer: &Dialer) -> Self {
        Self { name: relay.nickname.clone(), route: Route::Tunnel(relay.into(), dialer.clone()) }
    }

    pub async fn get(&self, query: &Query) -> Result<String, Error> {
        Ok(self.get_newer(query, None, false).await?.unwrap_or_default())
    }

    /// `None` if the server has nothing newer than `held`. With `hold` it may wait for that.
    pub async fn get_newer(
        &self,
        query: &Query,
        held: Option<Timestamp>,
        hold: bool,
    ) -> Result<Option<String>, Error> {
        let mut request = Request::get(query.path() + ".z");
        let printer = DateTimePrinter::new();
        if let Some(date) = held.and_then(|held| printer.timestamp_to_rfc9110_string(&held).ok()) {
            request = request.header(IF_MODIFIED_SINCE, date);
        }
        if hold {
            request = request.header(HOLD_HEADER, "1");
        }
        self.exchange(request, Bytes::new()).await
    }

    pub async fn post(&self, descriptor: &str) -> Result<(), Error> {
        let body = Bytes::copy_from_slice(descriptor.as_bytes());
        self.exchange(Request::post("/tor/"), body).await.map(drop)
    }

    pub fn refuse(&self, cause: pqntor_directory::Error) -> Error {
        Error::Refused { server: self.name.clone(), cause }
    }

    async fn exchange(
        &self,
        request: hyper::http::request::Builder,
        body: Bytes,
    ) -> Result<Option<String>, Error> {
        let server = self.name.clone();
        let request = request.version(Version::HTTP_10).header(HOST, self.route.host());
        let sent =
            async { self.route.send(request.body(body.into()).map_err(io::Error::other)?).await };
        let (head, body) = match within(MAX_EXCHANGE, sent).await {
            Ok(response) => response.into_parts(),
            Err(cause) => return Err(Error::Unreachable { server, cause: cause.to_string() }),
        };
        match head.status {
            StatusCode::OK => {
                let encoding = head.headers.get(CONTENT_ENCODING);
                let is_deflated = encoding.is_some_and(|encoding| encoding == "deflate");
                let text = off_thread(move || decode(&body, is_deflated)).await;
                let malformed =
                    |cause: io::Error| pqntor_directory::Error::Malformed(cause.to_string());
                text.map(Some).map_err(|cause| self.refuse(malformed(cause)))
            }
            StatusCode::NOT_MODIFIED => Ok(None),
            status => {
                let reason = match head.extensions.get::<ReasonPhrase>() {
                    Some(phrase) => printable(&String::from_utf8_lossy(phrase.as_bytes())),
                    None => status.canonical_reason().unwrap_or_default().into(),
                };
                Err(Error::Answered { server, status: status.as_u16(), reason })
            }
        }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| io::ErrorKind::TimedOut)?
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

enum Route {
    Direct(SocketAddr),
    Tunnel(Peer, Dialer),
}

impl Route {
    fn host(&self) -> String {
        match self {
            Self::Direct(address) => address.to_string(),
            Self::Tunnel(peer, _) => peer.rsa_id.to_string(),
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Direct(address) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            Self::Tunnel(peer, dialer) => dialer.open(peer).await,
        }
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> io::Result<Response<Vec<u8>>> {
        let stream = TokioIo::new(within(CONNECT_TIMEOUT, self.connect()).await?);
        // Stock tor knows `Content-Length` in no other letter case.
        let mut http = hyper::client::conn::http1::Builder::new();
        let handshake = http.title_case_headers(true).handshake(stream);
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        let is_held = request.headers().contains_key(HOLD_HEADER);
        let answer = async {
            let sent = async { sender.send_request(request).await.map_err(io::Error::other) };
            let patience = if is_held { HOLD + PATIENCE } else { PATIENCE };
            let (head, body) = within(patience, sent).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body).await?))
        };
        tokio::pin!(answer);
        tokio::select! {
            answer = &mut answer => answer,
            _ = connection => answer.await,
        }
    }
}

async fn read_body(mut body: Incoming) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let next = async { body.frame().await.transpose().map_err(io::Error::other) };
        let Some(frame) = within(PATIENCE, next).await? else { return Ok(bytes) };
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        check_length(&bytes)?;
    }
}

fn decode(body: &[u8], is_deflated: bool) -> io::Result<String> {
    if !is_deflated {
        return Ok(String::from_utf8_lossy(body).into());
    }
    let mut inflated = Vec::new();
    ZlibDecoder::new(body).take(MAX_CONSENSUS_LEN as u64 + 1).read_to_end(&mut inflated)?;
    check_length(&inflated)?;
    decode(&inflated, false)
}

fn check_length(answer: &[u8]) -> io::Result<()> {
    if answer.len() > MAX_CONSENSUS_LEN {
        return Err(io::Error::other(format!("the answer is over {MAX_CONSENSUS_LEN} bytes")));
    }
    Ok(())
}
