//! One handshake over a socket, through rustls's unbuffered interface.
//!
//! The usual interface holds 64 KiB of a flight at most, and the two largest sets of SLH-DSA send
//! more. This one leaves the buffer to its caller.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::bail;
use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};
use rustls::{ClientConfig, ServerConfig};

use super::peers::SERVER_NAME;

/// Room for a certificate and a signature of the greatest length that rustls accepts.
const MAX_FLIGHT: usize = 3 << 16;
const READ_LEN: usize = 17 << 10;

/// What one side wrote to its socket, and read from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    pub sent: usize,
    pub received: usize,
}

trait Side {
    type Data;

    fn process<'c, 'i>(&'c mut self, input: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data>;
    fn is_done(&self) -> bool;
}

macro_rules! side {
    ($connection:ty, $data:ty) => {
        impl Side for $connection {
            type Data = $data;

            fn process<'c, 'i>(
                &'c mut self,
                input: &'i mut [u8],
            ) -> UnbufferedStatus<'c, 'i, $data> {
                self.process_tls_records(input)
            }

            fn is_done(&self) -> bool {
                !self.is_handshaking()
            }
        }
    };
}

side!(UnbufferedClientConnection, ClientConnectionData);
side!(UnbufferedServerConnection, ServerConnectionData);

/// Returns once the server is verified and the client's Finished is written.
pub fn connect(config: &Arc<ClientConfig>, socket: impl Read + Write) -> anyhow::Result<Bytes> {
    handshake(UnbufferedClientConnection::new(config.clone(), SERVER_NAME.try_into()?)?, socket)
}

/// Returns once the client's Finished is verified.
pub fn accept(config: &Arc<ServerConfig>, socket: impl Read + Write) -> anyhow::Result<Bytes> {
    handshake(UnbufferedServerConnection::new(config.clone())?, socket)
}

fn handshake(mut side: impl Side, mut socket: impl Read + Write) -> anyhow::Result<Bytes> {
    let (mut input, mut output, mut bytes) = (Vec::new(), Vec::new(), Bytes::default());
    loop {
        let UnbufferedStatus { discard, state } = side.process(&mut input);
        let mut idle = false;
        match state? {
            ConnectionState::EncodeTlsData(mut record) => {
                let start = output.len();
                if let Err(EncodeError::InsufficientSize(room)) = record.encode(&mut []) {
                    output.resize(start + room.required_size, 0);
                    record.encode(&mut output[start..])?;
                }
            }
            // The flight leaves in one piece, below.
            ConnectionState::TransmitTlsData(flight) => flight.done(),
            ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => idle = true,
            // A peer may send data, or close, right behind its Finished.
            _ if bytes.sent > 0 && output.is_empty() => idle = true,
            _ => bail!("the peer left the handshake"),
        }
        input.drain(..discard);
        if idle {
            socket.write_all(&output)?;
            bytes.sent += std::mem::take(&mut output).len();
            if side.is_done() {
                return Ok(bytes);
            }
            bytes.received += read_more(&mut socket, &mut input)?;
        }
    }
}

fn read_more(socket: &mut impl Read, input: &mut Vec<u8>) -> anyhow::Result<usize> {
    let held = input.len();
    if held > MAX_FLIGHT {
        bail!("the peer's flight is too long");
    }
    input.resize(held + READ_LEN, 0);
    let count = socket.read(&mut input[held..])?;
    input.truncate(held + count);
    if count == 0 { Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()) } else { Ok(count) }
}
