//! Serves a SocksPort: from a connection's greeting to the end of its stream.

mod early;
mod exit;
mod onion;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::stream::EndReason;
use pqntor_circuits::{Cut, splice};
use pqntor_host::Sensitive;
use pqntor_onion::Host;
use pqntor_paths::Isolation;
use pqntor_protocol::socks::{self, Handshake, Status, Step};
use pqntor_transport::{Connection, Limit, Listener};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use self::early::EarlyData;
use self::exit::{Served, answer_of};
use self::onion::Failure;
use crate::driver::Driver;
use crate::events::{StreamInfo, StreamState};
use crate::onion::Sites;
use crate::request::Request;

/// The most connections to one SocksPort.
const MAX_CONNECTIONS: usize = 8192;
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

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
    /// The application knows Tor's reply codes for onion services.
    pub has_extended_errors: bool,
    pub refuses_onions: bool,
    pub serves_only_onions: bool,
}

/// Why a request is not served, as controllers, the application and the log are told.
struct Refusal {
    reason: EndReason,
    status: Status,
    cause: String,
}

impl SocksPort {
    pub(crate) fn serve(self, driver: &Arc<Driver>, sites: &Arc<Sites>) {
        let Self { listener, flags } = self;
        let (policed, own, sites) = (driver.clone(), driver.clone(), sites.clone());
        let admits = move |source| policed.settings().socks_policy.allows(source);
        listener.serve(&driver.env, Limit::new(MAX_CONNECTIONS, "socks"), admits, move |app| {
            let serving = serve(own.clone(), sites.clone(), app, flags);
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

    /// The flag that rules out such a request, if any does.
    fn forbidding(self, is_onion: bool) -> Option<&'static str> {
        match is_onion {
            true => self.refuses_onions.then_some("NoOnionTraffic"),
            false => self.serves_only_onions.then_some("OnionTrafficOnly"),
        }
    }

    fn explain(self, failure: Failure) -> Refusal {
        let Failure::Visit(error) = failure else { return EndReason::CONNRESET.into() };
        let status = error.status(self.has_extended_errors);
        Refusal { reason: error.reason(), status, cause: error.to_string() }
    }
}

impl From<EndReason> for Refusal {
    fn from(reason: EndReason) -> Self {
        Self { reason, status: reason.into(), cause: reason.to_string() }
    }
}

async fn serve(
    driver: Arc<Driver>,
    sites: Arc<Sites>,
    mut app: Connection,
    flags: SocksFlags,
) -> io::Result<()> {
    let mut early = EarlyData::default();
    let asked = match timeout(GREETING_TIMEOUT, negotiate(&mut app, &mut early.bytes)).await?? {
        Ok(asked) => asked,
        Err(refusal) => return finish(app, &refusal).await,
    };
    let is_onion = Host::is_onion(&asked.host);
    if let Some(flag) = flags.forbidding(is_onion) {
        tracing::info!("no stream to {}: the SocksPort has {flag}", Sensitive(&asked.host));
        return finish(app, &asked.reply(Status::NotAllowed, None)).await;
    }
    let patience = driver.settings().socks_timeout;
    let isolation = flags.isolation(&asked, app.local_address(), app.remote_address().ip());
    let info = describe(&asked, app.remote_address());
    let need = (!is_onion).then(|| (isolation.clone(), exit::need(&asked)));
    let mut request = Request::new(driver, info, need);
    let closing = request.closing();
    let opening = async {
        if is_onion {
            let opened =
                onion::open(&sites, &mut request, &asked, isolation, &mut app, early, patience);
            opened.await.map(Served::Connected).map_err(|failure| flags.explain(failure))
        } else {
            let opened =
                exit::open(&mut request, &asked, flags.prefers_ipv6_for(&asked), &mut app, early);
            Ok(timeout(patience, opened).await.unwrap_or(Err(EndReason::TIMEOUT))?)
        }
    };
    let outcome = tokio::select! {
        outcome = opening => outcome,
        () = closing.notified() => Err(Refusal::from(EndReason::MISC)),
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
        Err(Refusal { reason, status, cause }) => {
            tracing::info!("no stream to {}: {cause}", Sensitive(&asked.host));
            request.show(StreamState::Failed(reason), None);
            request.reason = reason;
            drop(request);
            finish(app, &asked.reply(status, None)).await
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
