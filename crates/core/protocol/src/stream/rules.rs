//! The flow control of one circuit, worked out from its handshake and from the consensus.

use pqntor_cell::Party;

use super::congestion::MAX_WINDOW;
use crate::Parameters;
use crate::features::{KeySource, NegotiatedFeatures};
use crate::parameters::STREAM_THRESHOLD;

/// The data in a full cell of the roomier format. Thresholds in cells are counted in these.
pub(super) const CELL_DATA_LEN: usize = 498;
/// The most DATA cells that a sender can have on the way, with a margin for stock tor.
pub(super) const MAX_IN_FLIGHT: u32 = MAX_WINDOW + 1000;
/// The share of a stock relay's queue that a window may fill. The rest is for other messages.
const QUEUE_PERCENT: u64 = 92;
/// The far half of a rendezvous may be stock relays with queues of the default length.
const MAX_RENDEZVOUS_WINDOW: u32 = 2300;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// How many DATA cells a SENDME covers. `None` under Tor's older, fixed windows.
    pub(super) sendme_increment: Option<u8>,
    /// The most DATA cells that we have in flight.
    pub(super) max_window: u32,
    /// The far end is a pqntor node, and knows FIN.
    pub(super) is_pqntor: bool,
    /// Whether our SENDMEs quote a cell, as those of version 1 do.
    pub(super) quotes_cells: bool,
    pub(super) min_sendme_version: u8,
    /// The unread bytes at which a stream sends XOFF.
    pub(super) xoff_at: usize,
    /// Clients take an early XOFF for a signal, but exits don't.
    pub(super) may_xoff_early: bool,
    /// The fewest bytes that we must have sent for each XOFF from the far end.
    pub(super) bytes_per_xoff: u64,
    /// The same for each XON that follows no XOFF, with which stock tor advises a rate.
    pub(super) bytes_per_advice: u64,
}

impl Rules {
    /// `party` is `Client` at the end that opens streams.
    pub(super) fn new(party: Party, features: NegotiatedFeatures, consensus: &Parameters) -> Self {
        let is_virtual = features.key_source == KeySource::Elsewhere;
        let is_exit = party == Party::Relay && !is_virtual;
        let faces_exit = party == Party::Client && !is_virtual;
        let xoff_of = |is_exit| if is_exit { consensus.xoff_exit } else { consensus.xoff_client };
        let queue = match (is_exit, faces_exit) {
            (true, _) => consensus.inward_queue,
            (_, true) => consensus.outward_queue,
            _ => consensus.inward_queue.min(consensus.outward_queue),
        };
        let is_pqntor = features.half_close;
        Self {
            sendme_increment: features.sendme_increment,
            max_window: max_window(features, consensus, queue),
            is_pqntor,
            quotes_cells: is_pqntor || consensus.sendme_emit_version > 0,
            min_sendme_version: match features.key_source {
                _ if is_pqntor => 1,
                // Stock tor may send version 0 until it has a consensus, which it fetches this way.
                KeySource::CreateFast => 0,
                _ => consensus.sendme_accept_version,
            },
            xoff_at: xoff_of(is_exit) as usize * CELL_DATA_LEN,
            may_xoff_early: faces_exit,
            bytes_per_xoff: lenient_bytes(xoff_of(faces_exit)),
            bytes_per_advice: lenient_bytes(consensus.xon_rate),
        }
    }

    pub(super) fn has_fixed_windows(&self) -> bool {
        self.sendme_increment.is_none()
    }
}

/// A stalled link queues a whole window, and a stock relay closes a circuit that fills `queue`.
fn max_window(features: NegotiatedFeatures, consensus: &Parameters, queue: u32) -> u32 {
    if features.sendme_increment.is_none() {
        return consensus.fixed_window;
    }
    let is_virtual = features.key_source == KeySource::Elsewhere;
    let most =
        consensus.max_window.min(if is_virtual { MAX_RENDEZVOUS_WINDOW } else { MAX_WINDOW });
    match features.crosses_stock {
        true => most.min((u64::from(queue) * QUEUE_PERCENT / 100) as u32),
        false => most,
    }
}

/// What a peer's threshold must at least come to. The peer may have another consensus or go by the
/// default, and may count shorter cells.
fn lenient_bytes(cells: u32) -> u64 {
    u64::from(cells.min(STREAM_THRESHOLD)) * CELL_DATA_LEN as u64 / 2
}
