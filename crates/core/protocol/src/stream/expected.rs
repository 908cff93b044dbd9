//! Which messages a client has reason to expect on each of its streams.
//!
//! A cell that a client silently drops is a free signal: an exit sends so many of them, and a guard
//! that counts cells learns whose circuit it is (Tor's proposal 344). So the client accounts for
//! every message, and one that nothing has called for closes the circuit.

use std::collections::BTreeMap;

use pqntor_cell::RelayCommand;

use super::Purpose;
use super::rules::Rules;
use crate::Misbehaviour;

/// How many DATA cells a stream's own SENDME covers, under fixed windows.
pub(super) const STREAM_INCREMENT: u16 = 50;

/// What the far end may still send on one stream.
pub(super) struct Expected {
    phase: Phase,
    /// What we have sent, which is all that earns messages of flow control.
    bytes_sent: u64,
    cells_unacknowledged: u64,
    xoffs: u64,
    /// XONs that followed no XOFF.
    advices: u64,
    is_paused: bool,
}

/// Streams that the client has ended, and on which the far end may not know that yet.
#[derive(Default)]
pub(super) struct HalfClosed(BTreeMap<u16, Remnant>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Connecting,
    Resolving,
    Open,
    /// The far end has sent FIN, and only reads.
    Finished,
    Ended,
}

struct Remnant {
    expected: Expected,
    /// How many more DATA cells can have been on their way.
    data_cells: u32,
    /// The id of the newest stream when this one ended.
    newest_then: u64,
}

impl Expected {
    pub(super) fn new(purpose: &Purpose) -> Self {
        let phase = match purpose {
            Purpose::Resolve(_) => Phase::Resolving,
            Purpose::Connect(_) | Purpose::Directory => Phase::Connecting,
        };
        let (xoffs, advices) = (0, 0);
        Self { phase, bytes_sent: 0, cells_unacknowledged: 0, xoffs, advices, is_paused: false }
    }

    /// Notes a DATA cell of ours with so many bytes.
    pub(super) fn count_sent(&mut self, len: usize) {
        self.bytes_sent += len as u64;
        self.cells_unacknowledged += 1;
    }

    /// Accounts for a message from the far end.
    pub(super) fn admit(
        &mut self,
        command: RelayCommand,
        rules: &Rules,
    ) -> Result<(), Misbehaviour> {
        self.phase = match (command, self.phase) {
            (RelayCommand::DATA, Phase::Open) | (RelayCommand::CONNECTED, Phase::Connecting) => {
                Phase::Open
            }
            (RelayCommand::DATA, _) => return Err(Misbehaviour::DataOnClosedStream),
            (RelayCommand::FIN, Phase::Open) if rules.is_pqntor => Phase::Finished,
            (RelayCommand::RESOLVED, Phase::Resolving) | (RelayCommand::END, _) => Phase::Ended,
            (RelayCommand::SENDME | RelayCommand::XON | RelayCommand::XOFF, phase) => {
                let is_earned = self.spend(command, rules);
                is_earned.then_some(phase).ok_or(Misbehaviour::FlowControlOutOfPlace)?
            }
            _ => return Err(Misbehaviour::StreamMessageOutOfPlace),
        };
        Ok(())
    }

    /// Counts a message of flow control, and says whether what we have sent can have caused it.
    fn spend(&mut self, command: RelayCommand, rules: &Rules) -> bool {
        match (command, rules.has_fixed_windows()) {
            (RelayCommand::SENDME, true) => {
                let rest = self.cells_unacknowledged.checked_sub(STREAM_INCREMENT.into());
                self.cells_unacknowledged = rest.unwrap_or(0);
                rest.is_some()
            }
            (RelayCommand::XOFF, false) if !self.is_paused => {
                (self.xoffs, self.is_paused) = (self.xoffs + 1, true);
                self.xoffs * rules.bytes_per_xoff <= self.bytes_sent
            }
            (RelayCommand::XON, false) if self.is_paused => {
                self.is_paused = false;
                true
            }
            (RelayCommand::XON, false) if !rules.is_pqntor => {
                self.advices += 1;
                self.advices * rules.bytes_per_advice <= self.bytes_sent
            }
            _ => false,
        }
    }
}

impl HalfClosed {
    /// Remembers a stream that has just ended, unless it was the far end that ended it.
    pub(super) fn insert(&mut self, id: u16, expected: Expected, data_cells: u32, newest: u64) {
        if expected.phase != Phase::Ended {
            self.0.insert(id, Remnant { expected, data_cells, newest_then: newest });
        }
    }

    /// Accounts for a message on a stream that is not open.
    pub(super) fn admit(
        &mut self,
        id: u16,
        command: RelayCommand,
        rules: &Rules,
    ) -> Result<(), Misbehaviour> {
        let remnant = self.0.get_mut(&id).ok_or(Misbehaviour::UnknownStream)?;
        remnant.expected.admit(command, rules)?;
        if command == RelayCommand::DATA {
            remnant.data_cells =
                remnant.data_cells.checked_sub(1).ok_or(Misbehaviour::TooMuchData)?;
        }
        if remnant.expected.phase == Phase::Ended {
            self.0.remove(&id);
        }
        Ok(())
    }

    /// Notes that the far end knows of this stream. A circuit keeps its cells in order, so the far
    /// end also knows of each stream that had ended before, and has sent its last on those.
    pub(super) fn settle_before(&mut self, id: u16) {
        self.0.retain(|_, remnant| remnant.newest_then >= u64::from(id));
    }
}
