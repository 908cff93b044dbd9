//! Serves a SocksPort: from a connection's greeting to the end of its stream.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::stream::{Begin, EndReason};
use pqntor_circuits::{Cut, splice};
use pqntor_host::Sensitive;
use pqntor_paths::{Answer, Isolation, Need};
use pqntor_protocol::circuit::ClientCircuit;
use pqntor_protocol::socks::{self, Handshake, Status, Step};
use pqntor_protocol::stream::{Opened, Purpose, StreamError};
use pqntor_transport::{Connection, Limit, Listener};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use crate::driver::Driver;
use crate::events::{StreamInfo, StreamState};
use crate::request::Request;

/// The most connections to one SocksPort.
const MAX_CONNECTIONS: usize = 8192;
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// What is sent behind the BEGIN, and kept in case that exit refuses.
const MAX_EARLY: usize = 16 * 1024;

type Stream = pqntor_circuits::Stream<ClientCircuit>;

/// A port at which applications ask for streams.
pub struct SocksPort {
    pub listener: Listener,
    /// Streams to different hosts get different circuits.
    pub isolates_hosts: bool,
    /// Streams to different ports get different circuits.
    pub isolates_ports: bool,
}

/// What an exit has done for a request.
enum Served {
    Connected(Stream),
    Resolved(IpAddr),
}

/// What the application writes before it has had its reply.
#[derive(Default)]
struct EarlyData {
    bytes: Vec<u8>,
    /// How much of it the present exit has been sent.
    sent: usize,
}

impl SocksPort {
    pub(crate) fn serve(self, driver: &Arc<Driver>) {
        let Self { listener, isolates_hosts, isolates_ports } = self;
        let (policed, own) = (driver.clone(), driver.clone());
        let admits = move |source| policed.settings().socks_policy.allows(source);
        listener.serve(&driver.env, Limit::new(MAX_CONNECTIONS, "socks"), admits, move |app| {
            let (listener, source) = (app.local_address(), app.remote_address().ip());
            let isolate = move |asked: &socks::Request| Isolation {
                listener,
                source,
                credentials: asked.credentials.clone(),
                host: isolates_hosts.then(|| asked.host.clone()),
                port: isolates_ports.then_some(asked.port),
            };
            let serving = serve(own.clone(), app, isolate);
            async {
                if let Err(error) = serving.await {
                    tracing::debug!("a SOCKS connection ended: {error}");
                }
            }
        });
    }
}

async fn serve(
    driver: Arc<Driver>,
    mut app: Connection,
    isolate: impl Fn(&socks::Request) -> Isolation,
) -> io::Result<()> {
    let mut early = EarlyData::default();
    let asked = match timeout(GREETING_TIMEOUT, negotiate(&mut app, &mut early.bytes)).await?? {
        Ok(asked) => asked,
        Err(refusal) => return finish(app, &refusal).await,
    };
    let (patience, info) =
        (driver.settings().socks_timeout, describe(&asked, app.remote_address()));
    let mut request = Request::new(driver, info, isolate(&asked), need(&asked));
    let closing = request.closing();
    let outcome = tokio::select! {
        outcome = open(&mut request, &asked, &mut app, early) => outcome,
        () = closing.notified() => Err(EndReason::MISC),
        () = sleep(patience) => Err(EndReason::TIMEOUT),
    };
    match outcome {
        Ok(Served::Connected(stream)) => {
            request.show(StreamState::Succeeded(None), None);
            app.write_all(&asked.reply(Status::Succeeded, None)).await?;
            request.reason = match splice(stream, app, closing.notified()).await {
                Ok(()) => EndReason::DONE,
                Err(Cut::Stream(error)) => answer_of(error, true).reason(),
                Err(Cut::Socket(_)) => EndReason::CONNRESET,
            };
            Ok(())
        }
        Ok(Served::Resolved(address)) => {
            request.show(StreamState::Succeeded(Some(address)), None);
            drop(request);
            finish(app, &asked.reply(Status::Succeeded, Some(address))).await
        }
        Err(reason) => {
            tracing::info!("no stream to {}: {reason}", Sensitive(&asked.host));
            request.show(StreamState::Failed(reason), None);
            request.reason = reason;
            drop(request);
            finish(app, &asked.reply(reason.into(), None)).await
        }
    }
}

/// Gives the request, or the bytes that refuse it. What came after the request stays in `input`.
async fn negotiate(
    app: &mut Connection,
    input: &mut Vec<u8>,
) -> io::Result<Result<socks::Request, Vec<u8>>> {
    let mut handshake = Handshake::default();
    loop {
        let Some((step, len)) = handshake.step(input) else {
            input.reserve(1024);
            if app.read_buf(input).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            continue;
        };
        input.drain(..len);
        match step {
            Step::Reply(reply) => app.write_all(&reply).await?,
            Step::Refuse(reply) => return Ok(Err(reply)),
            Step::Request(request) => return Ok(Ok(request)),
        }
    }
}

/// Tries the circuits that the pool gives, until an exit serves the request or the pool gives up.
async fn open(
    request: &mut Request,
    asked: &socks::Request,
    app: &mut Connection,
    mut early: EarlyData,
) -> Result<Served, EndReason> {
    let (host, port) = (asked.host.clone(), asked.port);
    let purpose = match asked.is_resolve {
        true => Purpose::Resolve(host),
        false => Purpose::Connect(Begin { host, port, ipv4: true, ipv6: true, prefer_ipv6: false }),
    };
    loop {
        let (id, circuit) = request.circuit().await?;
        early.sent = 0;
        let stream = match Stream::open(&circuit, &purpose) {
            Ok(stream) => stream,
            Err(error) => {
                request.answered(answer_of(error, false))?;
                continue;
            }
        };
        request.show(StreamState::Sent, Some(id));
        let mut opened = tokio::select! {
            biased;
            error = early.forward(app, &stream), if !asked.is_resolve => return Err(error),
            opened = stream.opened() => Some(opened),
            () = request.abandoned() => None,
        };
        if opened.is_none() && early.sent > 0 {
            // A server may have that data, so the stream can't move.
            opened = Some(stream.opened().await);
        }
        let failure = match opened {
            Some(Ok(Opened::Connected)) if !asked.is_resolve => {
                request.answered(Answer::Served)?;
                // If this fails, so will the stream's next read.
                let _ = stream.send_all(&early.bytes[early.sent..]).await;
                return Ok(Served::Connected(stream));
            }
            Some(Ok(Opened::Resolved(addresses))) if asked.is_resolve => {
                if let Some(address) = addresses.into_iter().min_by_key(IpAddr::is_ipv6) {
                    return request.answered(Answer::Served).map(|()| Served::Resolved(address));
                }
                Answer::Refused(EndReason::RESOLVEFAILED)
            }
            Some(Ok(_)) => return Err(EndReason::TORPROTOCOL),
            Some(Err(error)) => answer_of(error, early.sent > 0),
            None => Answer::Missing,
        };
        request.answered(failure)?;
    }
}

impl EarlyData {
    /// Sends what the application writes. It ends only if the application has gone.
    async fn forward(&mut self, app: &mut Connection, stream: &Stream) -> EndReason {
        while self.sent < MAX_EARLY {
            if self.sent < self.bytes.len() {
                let Ok(len) = stream.send(&self.bytes[self.sent..]).await else { break };
                self.sent += len;
                continue;
            }
            match app.take((MAX_EARLY - self.sent) as u64).read_buf(&mut self.bytes).await {
                Ok(0) => break,
                Ok(_) => {}
                Err(_) => return EndReason::CONNRESET,
            }
        }
        std::future::pending().await
    }
}

/// Sends a last reply. Closing on unread data would reset the connection, and could lose it.
async fn finish(mut app: Connection, reply: &[u8]) -> io::Result<()> {
    app.write_all(reply).await?;
    app.shutdown().await?;
    timeout(Duration::from_secs(2), tokio::io::copy(&mut app, &mut tokio::io::sink()))
        .await?
        .map(drop)
}

fn describe(asked: &socks::Request, source: SocketAddr) -> StreamInfo {
    let socks::Request { is_resolve, host, port, .. } = asked.clone();
    StreamInfo { id: 0, state: StreamState::New, circuit: None, is_resolve, host, port, source }
}

fn need(request: &socks::Request) -> Need {
    let port = request.port;
    match request.host.parse() {
        _ if request.is_resolve => Need::AnyExit,
        Ok(IpAddr::V4(_)) => Need::Ipv4 { port },
        Ok(IpAddr::V6(_)) => Need::Ipv6 { port },
        Err(_) => Need::Name { port },
    }
}

fn answer_of(error: StreamError, has_sent_data: bool) -> Answer {
    match error {
        StreamError::Ended(reason) => Answer::Refused(reason),
        StreamError::CircuitClosed => Answer::Cut { has_sent_data },
        StreamError::TooMany => Answer::NoRoom,
    }
}
