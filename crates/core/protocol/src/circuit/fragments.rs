//! Joins a message that came in several relay cells.

use pqntor_cell::{Command, Message, Reader, RelayCommand};

use crate::{Fault, Misbehaviour};

/// The longest fragmented message. An EXTEND_WIDE for `pq1024` takes 3.3 kB.
pub(super) const MAX_LEN: usize = 4096;

/// A whole message that concerns the circuit itself, and none of its streams.
pub(super) struct CircuitMessage {
    /// The command of its first cell.
    pub(super) carrier: Command,
    pub(super) command: RelayCommand,
    pub(super) data: Vec<u8>,
}

/// The message under way, if there is one. Its fragments follow with nothing between them.
#[derive(Default)]
pub(super) struct Reassembly(Option<Partial>);

struct Partial {
    so_far: CircuitMessage,
    full_len: usize,
}

impl Reassembly {
    pub(super) fn push(
        &mut self,
        carrier: Command,
        message: Message,
    ) -> Result<Option<CircuitMessage>, Fault> {
        let mut fragment = Reader::new("fragment", message.data);
        let Partial { mut so_far, full_len } = match (self.0.take(), message.command) {
            (Some(partial), RelayCommand::FRAGMENT) => partial,
            (None, RelayCommand::FRAGMENT) | (Some(_), _) => {
                return Err(Misbehaviour::FragmentOutOfPlace.into());
            }
            (None, command) => {
                let so_far = CircuitMessage { carrier, command, data: Vec::new() };
                Partial { so_far, full_len: fragment.u16()?.into() }
            }
        };
        so_far.data.extend_from_slice(fragment.rest());
        if full_len > MAX_LEN || so_far.data.len() > full_len || fragment.rest().is_empty() {
            return Err(fragment.malformed().into());
        }
        if so_far.data.len() < full_len {
            self.0 = Some(Partial { so_far, full_len });
            return Ok(None);
        }
        Ok(Some(so_far))
    }

    pub(super) fn is_busy(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn check_idle(&self) -> Result<(), Fault> {
        self.0.as_ref().map_or(Ok(()), |_| Err(Misbehaviour::MessageBetweenFragments.into()))
    }
}
