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
    pub flags: SocksFlags,
}

/// How one SocksPort treats its streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocksFlags {
    /// Streams to different hosts get different circuits.
    pub isolates_hosts: bool,
    /// Streams to different ports get different circuits.
    pub isolates_ports: bool,
    /// SOCKS4 and SOCKS5 streams get different circuits.
    pub isolates_versions: bool,
    /// A name that has addresses of both families stands for its IPv6 one.
    pub prefers_ipv6: bool,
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
        let Self { listener, flags } = self;
        let (policed, own) = (driver.clone(), driver.clone());
        let admits = move |source| policed.settings().socks_policy.allows(source);
        listener.serve(&driver.env, Limit::new(MAX_CONNECTIONS, "socks"), admits, move |app| {
            let serving = serve(own.clone(), app, flags);
            async {
                if let Err(error) = serving.await {
                    tracing::debug!("a SOCKS connection ended: {error}");
                }
            }
        });
    }
}

impl SocksFlags {
    fn isolation(self, asked: &socks::Request, listener: SocketAddr, source: IpAddr) -> Isolation {
        let mut credentials = asked.credentials.clone();
        // The version tells applications apart as their credentials do.
        credentials.extend(self.isolates_versions.then_some(u8::from(asked.is_socks5)));
        let host = self.isolates_hosts.then(|| asked.host.clone());
        let port = self.isolates_ports.then_some(asked.port);
        Isolation { listener, source, credentials, host, port }
    }

    /// A SOCKS4 reply has no room for an IPv6 address.
    fn prefers_ipv6_for(self, asked: &socks::Request) -> bool {
        self.prefers_ipv6 && (asked.is_socks5 || !asked.is_resolve)
    }
}

async fn serve(driver: Arc<Driver>, mut app: Connection, flags: SocksFlags) -> io::Result<()> {
    let mut early = EarlyData::default();
    let asked = match timeout(GREETING_TIMEOUT, negotiate(&mut app, &mut early.bytes)).await?? {
        Ok(asked) => asked,
        Err(refusal) => return finish(app, &refusal).await,
    };
    let (patience, info) =
        (driver.settings().socks_timeout, describe(&asked, app.remote_address()));
    let isolation = flags.isolation(&asked, app.local_address(), app.remote_address().ip());
    let mut request = Request::new(driver, info, isolation, need(&asked));
    let closing = request.closing();
    let outcome = tokio::select! {
        outcome = open(&mut request, &asked, flags, &mut app, early) => outcome,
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
    flags: SocksFlags,
    app: &mut Connection,
    mut early: EarlyData,
) -> Result<Served, EndReason> {
    let (host, port, prefer_ipv6) = (asked.host.clone(), asked.port, flags.prefers_ipv6_for(asked));
    let purpose = match asked.is_resolve {
        true => Purpose::Resolve(host),
        false => Purpose::Connect(Begin { host, port, ipv4: true, ipv6: true, prefer_ipv6 }),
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
                let best = addresses.into_iter().min_by_key(|it| it.is_ipv6() != prefer_ipv6);
                if let Some(address) = best {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(is_socks5: bool) -> socks::Request {
        let host = "example.org".into();
        socks::Request { is_resolve: true, host, port: 0, credentials: Vec::new(), is_socks5 }
    }

    #[test]
    fn versions_share_a_circuit_unless_the_port_isolates_them() {
        let address = SocketAddr::from(([127, 0, 0, 1], 9050));
        for isolates_versions in [false, true] {
            let flags = SocksFlags { isolates_versions, ..SocksFlags::default() };
            let [old, new] =
                [false, true].map(|it| flags.isolation(&lookup(it), address, address.ip()));
            assert_eq!(old != new, isolates_versions);
        }
    }

    #[test]
    fn a_socks4_lookup_never_prefers_ipv6() {
        let flags = SocksFlags { prefers_ipv6: true, ..SocksFlags::default() };
        assert!(flags.prefers_ipv6_for(&lookup(true)) && !flags.prefers_ipv6_for(&lookup(false)));
    }
}
