//! Serves a SocksPort: from a connection's greeting to the end of its stream.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pqntor_cell::stream::{Begin, EndReason};
use pqntor_protocol::circuit::{Opened, Purpose, StreamError};
use pqntor_protocol::path::Need;
use pqntor_protocol::socks::{Handshake, Request, Status, Step};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::attach::{Seat, Ticket};
use super::circuits::Isolation;
use super::{Client, StreamInfo, StreamState};
use crate::config::Port;
use crate::context;
use crate::log::Sensitive;
use crate::stream::{Cut, Stream, splice};

/// The most connections to one SocksPort.
const MAX_CONNECTIONS: usize = 8192;
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// An exit that has been silent this long is given up for another.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(25);
/// The most circuits that one stream tries.
const MAX_ATTEMPTS: usize = 3;
/// What is sent behind the BEGIN, and kept in case that exit refuses.
const MAX_EARLY: usize = 16 * 1024;

pub(super) async fn listen(client: Client, listener: TcpListener, port: Port) {
    let (context, places) = (&client.0.context, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let (tcp, source) = context::accept(&listener).await;
        let permit = places.clone().try_acquire_owned().ok();
        let Some(permit) = permit.filter(|_| context.config().socks_policy.allows(source.ip()))
        else {
            context.counters.refuse("socks");
            continue;
        };
        let client = client.clone();
        context.spawn(async move {
            if let Err(error) = serve(client, tcp, source, port).await {
                tracing::debug!("a SOCKS connection ended: {error}");
            }
            drop(permit);
        });
    }
}

async fn serve(
    client: Client,
    mut tcp: TcpStream,
    source: SocketAddr,
    port: Port,
) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let mut early = Vec::new();
    let request = match timeout(GREETING_TIMEOUT, negotiate(&mut tcp, &mut early)).await?? {
        Ok(request) => request,
        Err(refusal) => return finish(tcp, &refusal).await,
    };
    let patience = client.0.context.config().socks_timeout;
    let (info, isolation) = describe(&request, tcp.local_addr()?, source, port);
    let mut ticket = Ticket::new(client, info, isolation, need(&request));
    let closing = ticket.closing.clone();
    let outcome = tokio::select! {
        outcome = open(&mut ticket, &request, &mut tcp, early) => outcome,
        () = closing.notified() => Err(EndReason::MISC),
        () = sleep(patience) => Err(EndReason::TIMEOUT),
    };
    match outcome {
        Ok((_seat, stream, None)) => {
            ticket.show(StreamState::Succeeded(None), None);
            tcp.write_all(&request.reply(Status::Succeeded, None)).await?;
            ticket.reason = match splice(stream, tcp, closing.notified()).await {
                Ok(()) => EndReason::DONE,
                Err(Cut::Stream(error)) => end_reason(error),
                Err(Cut::Socket(_)) => EndReason::CONNRESET,
            };
            Ok(())
        }
        Ok((seat, stream, address)) => {
            ticket.show(StreamState::Succeeded(address), None);
            ticket.reason = EndReason::DONE;
            drop((stream, seat, ticket));
            finish(tcp, &request.reply(Status::Succeeded, address)).await
        }
        Err(reason) => {
            tracing::info!("no stream to {}: {reason}", Sensitive(&request.host));
            ticket.show(StreamState::Failed(reason), None);
            ticket.reason = reason;
            drop(ticket);
            finish(tcp, &request.reply(reason.into(), None)).await
        }
    }
}

/// Gives the request, or the bytes that refuse it. What came after the request stays in `input`.
async fn negotiate(
    tcp: &mut TcpStream,
    input: &mut Vec<u8>,
) -> io::Result<Result<Request, Vec<u8>>> {
    let mut handshake = Handshake::default();
    loop {
        let Some((step, len)) = handshake.step(input) else {
            input.reserve(1024);
            if tcp.read_buf(input).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            continue;
        };
        input.drain(..len);
        match step {
            Step::Reply(reply) => tcp.write_all(&reply).await?,
            Step::Refuse(reply) => return Ok(Err(reply)),
            Step::Request(request) => return Ok(Ok(request)),
        }
    }
}

/// Tries circuits until an exit connects the stream, or gives the address that was asked for.
async fn open(
    ticket: &mut Ticket,
    request: &Request,
    tcp: &mut TcpStream,
    mut early: Vec<u8>,
) -> Result<(Seat, Stream, Option<IpAddr>), EndReason> {
    let (host, port) = (request.host.clone(), request.port);
    let purpose = match request.is_resolve {
        true => Purpose::Resolve(host),
        false => Purpose::Connect(Begin { host, port, ipv4: true, ipv6: true, prefer_ipv6: false }),
    };
    for _ in 0..MAX_ATTEMPTS {
        let (seat, circuit) = ticket.circuit().await?;
        let failure = match Stream::open(&circuit, &purpose) {
            Err(error) => {
                seat.retire();
                error
            }
            Ok(stream) => {
                ticket.show(StreamState::Sent, Some(seat.id));
                let mut sent = 0;
                let answer = tokio::select! {
                    biased;
                    error = send_early(&stream, tcp, &mut early, &mut sent), if !request.is_resolve => return Err(error),
                    answer = stream.opened() => answer,
                    () = sleep(ANSWER_TIMEOUT) => Err(StreamError::CircuitClosed),
                };
                match answer {
                    Ok(Opened::Connected) if !request.is_resolve => {
                        // If this fails, so will the stream's next read.
                        let _ = stream.send_all(&early[sent..]).await;
                        return Ok((seat, stream, None));
                    }
                    Ok(Opened::Resolved(addresses)) if request.is_resolve => {
                        let address = addresses.iter().min_by_key(|address| address.is_ipv6());
                        return Ok((seat, stream, Some(*address.ok_or(EndReason::RESOLVEFAILED)?)));
                    }
                    Ok(_) => return Err(EndReason::TORPROTOCOL),
                    Err(error) => after_failure(ticket, &seat, error, sent > 0)?,
                }
            }
        };
        ticket.reason = end_reason(failure);
        ticket.show(StreamState::Detached(ticket.reason), None);
    }
    Err(ticket.reason)
}

/// Passes on an error that another circuit might mend, and fails with any other.
fn after_failure(
    ticket: &mut Ticket,
    seat: &Seat,
    error: StreamError,
    has_sent: bool,
) -> Result<StreamError, EndReason> {
    match error {
        StreamError::Ended(
            EndReason::EXITPOLICY | EndReason::RESOURCELIMIT | EndReason::HIBERNATING,
        ) => {
            ticket.refusing.push(seat.exit);
        }
        // So an exit answers when it doesn't know the middle relay.
        StreamError::Ended(EndReason::MISC) => seat.retire(),
        StreamError::Ended(reason) => return Err(reason),
        _ => {
            seat.retire();
            // The server may have acted on that data, so it must not get it twice.
            if has_sent {
                return Err(EndReason::DESTROY);
            }
        }
    }
    Ok(error)
}

/// Sends what the application writes before its reply. It ends only if the application has gone.
async fn send_early(
    stream: &Stream,
    tcp: &mut TcpStream,
    early: &mut Vec<u8>,
    sent: &mut usize,
) -> EndReason {
    while *sent < MAX_EARLY {
        if *sent < early.len() {
            let Ok(len) = stream.send(&early[*sent..]).await else { break };
            *sent += len;
            continue;
        }
        match tcp.take((MAX_EARLY - *sent) as u64).read_buf(early).await {
            Ok(0) => break,
            Ok(_) => {}
            Err(_) => return EndReason::CONNRESET,
        }
    }
    std::future::pending().await
}

/// Sends a last reply. Closing on unread data would reset the connection, and could lose it.
async fn finish(mut tcp: TcpStream, reply: &[u8]) -> io::Result<()> {
    tcp.write_all(reply).await?;
    tcp.shutdown().await?;
    timeout(Duration::from_secs(2), tokio::io::copy(&mut tcp, &mut tokio::io::sink()))
        .await?
        .map(drop)
}

fn describe(
    request: &Request,
    listener: SocketAddr,
    source: SocketAddr,
    port: Port,
) -> (StreamInfo, Isolation) {
    let Request { is_resolve, host, .. } = request.clone();
    let isolation = Isolation {
        listener,
        source: source.ip(),
        credentials: request.credentials.clone(),
        host: port.isolate_address.then(|| host.clone()),
        port: port.isolate_port.then_some(request.port),
    };
    let state = StreamState::New;
    (
        StreamInfo { id: 0, state, circuit: None, is_resolve, host, port: request.port, source },
        isolation,
    )
}

fn need(request: &Request) -> Need {
    let port = request.port;
    match request.host.parse() {
        _ if request.is_resolve => Need::AnyExit,
        Ok(IpAddr::V4(_)) => Need::Ipv4 { port },
        Ok(IpAddr::V6(_)) => Need::Ipv6 { port },
        Err(_) => Need::Name { port },
    }
}

fn end_reason(error: StreamError) -> EndReason {
    match error {
        StreamError::Ended(reason) => reason,
        StreamError::CircuitClosed => EndReason::DESTROY,
        StreamError::TooMany => EndReason::RESOURCELIMIT,
    }
}
