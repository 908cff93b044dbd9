//! Flow control for all the streams of a circuit together.
//!
//! The receiver acknowledges each so many DATA cells with a SENDME, and the sender keeps no more
//! than its window unacknowledged. A SENDME quotes the tag of the last cell that it covers, so a
//! peer can't open the window for data that it has not read. Between pqntor nodes it may also carry a
//! receive window, from a node that is short of [memory](super::memory).

use std::collections::VecDeque;
use std::time::Instant;

use pqntor_cell::{Reader, RelayCommand, Tag};

use super::congestion::{Congestion, Sample};
use super::memory::MIN_RECEIVE_WINDOW;
use super::rules::{CELL_DATA_LEN, Rules};
use crate::onion::Onion;
use crate::{Fault, Misbehaviour};

const FIXED_INCREMENT: u32 = 100;
/// Four zeros and sixteen random bytes, so that a peer can't work out a tag without the cell.
const UNPREDICTABLE_PADDING: usize = 20;

pub(super) struct Window {
    pub(super) rules: Rules,
    /// `None` under Tor's older scheme of fixed windows.
    congestion: Option<Congestion>,
    /// The cells that one SENDME covers.
    increment: u32,
    in_flight: u32,
    /// No DATA may leave, since the keys are yet to be confirmed.
    pub(super) is_shut: bool,
    /// The most cells in flight that we can afford from the peer, if memory limits that.
    pub(super) our_receive_window: Option<u32>,
    /// The same, as the peer's last SENDME gave it.
    their_receive_window: Option<u32>,
    /// DATA cells since our last SENDME.
    received: u32,
    /// The sent cells that SENDMEs will quote, oldest first.
    marks: VecDeque<Mark>,
    /// Some cell since the last mark had random padding.
    is_unpredictable: bool,
}

/// A sent cell that the peer must acknowledge.
struct Mark {
    tag: Tag,
    sent: Instant,
    in_flight: u32,
}

impl Window {
    pub(super) fn new(rules: Rules) -> Self {
        Self {
            rules,
            congestion: rules.sendme_increment.map(|_| Congestion::new(rules.max_window)),
            increment: rules.sendme_increment.map_or(FIXED_INCREMENT, u32::from),
            in_flight: 0,
            is_shut: false,
            our_receive_window: None,
            their_receive_window: None,
            received: 0,
            marks: VecDeque::new(),
            is_unpredictable: false,
        }
    }

    /// The unread bytes at which a stream sends XOFF: fewer when memory is short, if the peer allows.
    pub(super) fn xoff_at(&self) -> usize {
        let narrowed = self.our_receive_window.filter(|_| self.rules.may_xoff_early);
        let early = narrowed.map_or(usize::MAX, |cells| cells as usize * CELL_DATA_LEN);
        self.rules.xoff_at.min(early)
    }

    pub(super) fn is_open(&self) -> bool {
        let window = self.congestion.as_ref().map_or(self.rules.max_window, Congestion::window);
        let window = window.min(self.their_receive_window.unwrap_or(u32::MAX));
        !self.is_shut && self.in_flight < window.max(self.increment)
    }

    /// When the oldest cell left that the peer must acknowledge, and has not.
    pub(super) fn sendme_owed_since(&self) -> Option<Instant> {
        self.marks.front().map(|mark| mark.sent)
    }

    /// Expects no more SENDMEs, since the circuit has closed.
    pub(super) fn forget_sent(&mut self) {
        self.marks = VecDeque::new();
    }

    /// Sends as much of `data` as one cell takes, and says how much that was.
    pub(super) fn send(
        &mut self,
        onion: &mut Onion,
        stream: u16,
        data: &[u8],
        now: Instant,
    ) -> usize {
        self.in_flight += 1;
        let is_mark = self.in_flight.is_multiple_of(self.increment);
        let full = onion.format().capacity(RelayCommand::DATA);
        let padded = full - UNPREDICTABLE_PADDING;
        let len = data.len().min(if is_mark && !self.is_unpredictable { padded } else { full });
        self.is_unpredictable = !is_mark && (self.is_unpredictable || len <= padded);
        let tag = onion.send(RelayCommand::DATA, stream, &data[..len]).filter(|_| is_mark);
        self.marks.extend(tag.map(|tag| Mark { tag, sent: now, in_flight: self.in_flight }));
        len
    }

    pub(super) fn receive_data(&mut self, onion: &mut Onion, tag: Tag) {
        self.received += 1;
        if self.received == self.increment {
            self.received = 0;
            onion.send(RelayCommand::SENDME, 0, &self.sendme(tag));
        }
    }

    pub(super) fn receive_sendme(&mut self, data: &[u8], now: Instant) -> Result<(), Fault> {
        let mark = self.marks.pop_front().ok_or(Misbehaviour::UnearnedSendme)?;
        let mut sendme = Reader::new("SENDME", data);
        let version = sendme.u8().unwrap_or(0);
        if !(self.rules.min_sendme_version..=1).contains(&version) {
            return Err(Misbehaviour::SendmeVersion.into());
        }
        if version == 1 && !mark.tag.matches(sendme.bytes16()?) {
            return Err(Misbehaviour::WrongSendmeTag.into());
        }
        let receive_window = sendme.u16().ok().filter(|_| self.rules.is_pqntor);
        self.their_receive_window = receive_window.map(|it| MIN_RECEIVE_WINDOW.max(it.into()));
        self.in_flight -= self.increment;
        if let Some(congestion) = &mut self.congestion {
            let (rtt, in_flight) = (now - mark.sent, mark.in_flight);
            congestion.update(&Sample { rtt, acknowledged: self.increment, in_flight }, now);
        }
        Ok(())
    }

    /// The data of the SENDME that acknowledges the cell with this tag.
    fn sendme(&self, tag: Tag) -> Vec<u8> {
        if !self.rules.quotes_cells {
            return Vec::new();
        }
        let tag = tag.as_bytes();
        let mut data = [&[1, 0, tag.len() as u8], tag].concat();
        if let Some(cells) = self.our_receive_window.filter(|_| self.rules.is_pqntor) {
            data.extend((cells as u16).to_be_bytes());
        }
        data
    }
}
