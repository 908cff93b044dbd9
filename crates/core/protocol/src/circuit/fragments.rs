//! Joins a message that came in several relay cells.

use pqntor_cell::{Command, Message, Reader, RelayCommand};

use super::{Control, Fault};

/// The longest fragmented message. An EXTEND_WIDE for `pq1024` takes 3.3 kB.
pub(super) const MAX_LEN: usize = 4096;

/// The message under way and its full length. Its fragments follow with nothing between them.
#[derive(Default)]
pub(super) struct Reassembly(Option<(Control, usize)>);

impl Reassembly {
    pub(super) fn push(
        &mut self,
        carrier: Command,
        message: Message,
    ) -> Result<Option<Control>, Fault> {
        let mut fragment = Reader::new("fragment", message.data);
        let (mut control, len) = match (self.0.take(), message.command) {
            (Some(partial), RelayCommand::FRAGMENT) => partial,
            (None, RelayCommand::FRAGMENT) | (Some(_), _) => {
                return Err(Fault::Violation("a fragment out of place"));
            }
            (None, command) => {
                (Control { carrier, command, data: Vec::new() }, fragment.u16()?.into())
            }
        };
        control.data.extend_from_slice(fragment.rest());
        if len > MAX_LEN || control.data.len() > len || fragment.rest().is_empty() {
            return Err(fragment.malformed().into());
        }
        if control.data.len() < len {
            self.0 = Some((control, len));
            return Ok(None);
        }
        Ok(Some(control))
    }

    /// For where nothing but a fragmented message may come.
    pub(super) fn check_busy(&self) -> Result<(), Fault> {
        self.0.as_ref().map(drop).ok_or(Fault::Violation("a message in the middle of an upgrade"))
    }

    pub(super) fn check_idle(&self) -> Result<(), Fault> {
        self.0.as_ref().map_or(Ok(()), |_| Err(Fault::Violation("a message between fragments")))
    }
}
