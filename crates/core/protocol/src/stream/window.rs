//! Flow control for all the streams of a circuit together.
//!
//! The receiver acknowledges each so many DATA cells with a SENDME, and the sender keeps no more
//! than its window unacknowledged. A SENDME quotes the tag of the last cell that it covers, so a
//! peer can't open the window for data that it has not read.

use std::collections::VecDeque;
use std::time::Instant;

use pqntor_cell::{Reader, RelayCommand, Tag};

use super::congestion::{Congestion, Sample};
use crate::onion::Onion;
use crate::{Fault, Misbehaviour};

const FIXED_WINDOW: u32 = 1000;
const FIXED_INCREMENT: u32 = 100;
/// Four zeros and sixteen random bytes, so that a peer can't work out a tag without the cell.
const UNPREDICTABLE_PADDING: usize = 20;

pub(super) struct Window {
    /// `None` under Tor's older scheme of fixed windows.
    congestion: Option<Congestion>,
    /// The cells that one SENDME covers.
    increment: u32,
    in_flight: u32,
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
    pub(super) fn new(increment: Option<u8>, crosses_stock: bool) -> Self {
        Self {
            congestion: increment.map(|_| Congestion::new(crosses_stock)),
            increment: increment.map_or(FIXED_INCREMENT, u32::from),
            in_flight: 0,
            received: 0,
            marks: VecDeque::new(),
            is_unpredictable: false,
        }
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.congestion.is_none()
    }

    pub(super) fn is_open(&self) -> bool {
        let window = self.congestion.as_ref().map_or(FIXED_WINDOW, Congestion::window);
        self.in_flight < window.max(self.increment)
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
            let tag = tag.as_bytes();
            onion.send(RelayCommand::SENDME, 0, &[&[1, 0, tag.len() as u8], tag].concat());
        }
    }

    pub(super) fn receive_sendme(&mut self, data: &[u8], now: Instant) -> Result<(), Fault> {
        let mark = self.marks.pop_front().ok_or(Misbehaviour::UnearnedSendme)?;
        // Stock tor sends the empty form until it has a consensus, which it fetches this way.
        if !(data.is_empty() && self.is_fixed()) {
            let mut sendme = Reader::new("SENDME", data);
            if sendme.u8()? != 1 || !mark.tag.matches(sendme.bytes16()?) {
                return Err(Misbehaviour::WrongSendmeTag.into());
            }
        }
        self.in_flight -= self.increment;
        if let Some(congestion) = &mut self.congestion {
            let (rtt, in_flight) = (now - mark.sent, mark.in_flight);
            congestion.update(&Sample { rtt, acknowledged: self.increment, in_flight }, now);
        }
        Ok(())
    }
}
