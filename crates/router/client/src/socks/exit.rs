//! Finds a request an exit that serves it.

use std::net::IpAddr;

use pqntor_cell::stream::{Begin, EndReason};
use pqntor_circuits::Stream;
use pqntor_paths::{Answer, Need};
use pqntor_protocol::circuit::ClientCircuit;
use pqntor_protocol::socks;
use pqntor_protocol::stream::{Opened, Purpose, StreamError};
use pqntor_transport::Connection;

use super::early::EarlyData;
use crate::events::StreamState;
use crate::request::Request;

/// What an exit has done for a request.
pub(super) enum Served {
    Connected(Stream<ClientCircuit>),
    Resolved(IpAddr),
}

/// Tries the circuits that the pool gives, until an exit serves the request or the pool gives up.
pub(super) async fn open(
    request: &mut Request,
    asked: &socks::Request,
    prefer_ipv6: bool,
    app: &mut Connection,
    mut early: EarlyData,
) -> Result<Served, EndReason> {
    let (host, port) = (asked.host.clone(), asked.port);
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
                early.flush(&stream).await;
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

pub(super) fn need(request: &socks::Request) -> Need {
    let port = request.port;
    match request.host.parse() {
        _ if request.is_resolve => Need::AnyExit,
        Ok(IpAddr::V4(_)) => Need::Ipv4 { port },
        Ok(IpAddr::V6(_)) => Need::Ipv6 { port },
        Err(_) => Need::Name { port },
    }
}

pub(super) fn answer_of(error: StreamError, has_sent_data: bool) -> Answer {
    match error {
        StreamError::Ended(reason) => Answer::Refused(reason),
        StreamError::CircuitClosed => Answer::Cut { has_sent_data },
        StreamError::TooMany => Answer::NoRoom,
    }
}
