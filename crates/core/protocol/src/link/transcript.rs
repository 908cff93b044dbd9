//! The bytes of a handshake: framing, the size limit, and the digests that AUTHENTICATE signs.

use bytes::BytesMut;
use pqntor_cell::{Cell, Command};
use sha2::{Digest, Sha256};

use super::{Error, MAX_HANDSHAKE_BYTES};

#[derive(Default)]
pub(super) struct Transcript {
    sent: Sha256,
    received: Sha256,
    received_len: usize,
    has_versions: bool,
}

/// A cell that the handshake must act on.
pub(super) struct Received {
    pub(super) command: Command,
    pub(super) body: Vec<u8>,
    /// The digest of all that the peer sent before this cell.
    pub(super) digest_before: [u8; 32],
}

impl Transcript {
    pub(super) fn send(&mut self, command: Command, body: &[u8], out: &mut Vec<u8>) {
        let (cell, start) = (Cell { circuit: 0, command, body }, out.len());
        match command {
            Command::VERSIONS => cell.encode_narrow(out),
            _ => cell.encode(out),
        }
        self.sent.update(&out[start..]);
    }

    /// The next whole cell in `input` that is not to be ignored.
    pub(super) fn next(&mut self, input: &mut BytesMut) -> Result<Option<Received>, Error> {
        loop {
            let parse = if self.has_versions { Cell::parse } else { Cell::parse_narrow };
            let parsed = parse(input);
            let len = parsed.map_or(input.len(), |(_, len)| len);
            if self.received_len + len > MAX_HANDSHAKE_BYTES {
                return Err(Error::TooLong);
            }
            let Some((Cell { circuit, command, body }, _)) = parsed else { return Ok(None) };
            if circuit != 0 {
                return Err(Error::Unexpected(command));
            }
            let received = (!self.ignores(command)).then(|| Received {
                command,
                body: body.to_vec(),
                digest_before: self.received_digest(),
            });
            self.has_versions |= command == Command::VERSIONS;
            self.received_len += len;
            self.received.update(input.split_to(len));
            if received.is_some() {
                return Ok(received);
            }
        }
    }

    pub(super) fn sent_digest(&self) -> [u8; 32] {
        self.sent.clone().finalize().into()
    }

    pub(super) fn received_digest(&self) -> [u8; 32] {
        self.received.clone().finalize().into()
    }

    fn ignores(&self, command: Command) -> bool {
        match command {
            Command::VPADDING | Command::AUTHORIZE => true,
            Command::CERTS | Command::PQ_AUTH => false,
            Command::AUTH_CHALLENGE | Command::AUTHENTICATE => false,
            _ => self.has_versions && command.is_variable_length(),
        }
    }
}
