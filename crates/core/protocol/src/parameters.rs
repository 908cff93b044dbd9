//! The consensus parameters that bear on circuits, with tor's defaults and bounds.
//!
//! They let authorities change the behaviour of a whole network at once. Nodes of ours may be too
//! old to read them, so what two pqntor ends must agree on does not follow them.

use std::ops::RangeInclusive;

use pqntor_directory::NetDir;

/// How many DATA cells a SENDME covers between pqntor nodes, and by default with stock tor.
pub(crate) const SENDME_INCREMENT: u8 = 31;
/// The default of the three thresholds for XOFF and XON, in cells.
pub(crate) const STREAM_THRESHOLD: u32 = 500;

/// What one consensus says. Sizes are in cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    /// Whether to use congestion control where fixed windows would do too.
    pub(crate) congestion_control: bool,
    pub(crate) sendme_increment: u8,
    /// The largest window under congestion control.
    pub(crate) max_window: u32,
    /// The window without congestion control.
    pub(crate) fixed_window: u32,
    /// A SENDME of version 1 quotes a cell. One of version 0 proves nothing.
    pub(crate) sendme_emit_version: u8,
    pub(crate) sendme_accept_version: u8,
    /// How much a stream leaves unread before it sends XOFF.
    pub(crate) xoff_client: u32,
    pub(crate) xoff_exit: u32,
    /// How much stock tor reads from a stream between two XONs that advise a rate.
    pub(crate) xon_rate: u32,
    /// The queue at which a stock relay closes a circuit: towards the client, and away from it.
    pub(crate) inward_queue: u32,
    pub(crate) outward_queue: u32,
}

impl Parameters {
    pub fn of(netdir: &NetDir) -> Self {
        Self::read(|name| netdir.param(name))
    }

    /// The SENDME increment that an onion service publishes, unless congestion control is off.
    pub fn own_increment(&self) -> Option<u8> {
        self.congestion_control.then_some(self.sendme_increment)
    }

    /// Whether a visitor takes up a service's increment. An unusual one could mark its traffic.
    pub fn accepts_increment(&self, increment: u8) -> bool {
        self.own_increment().is_some_and(|own| increment > 0 && own.abs_diff(increment) <= 1)
    }

    /// Takes each value from `param`. One that is out of bounds counts as the nearest bound.
    pub(crate) fn read(param: impl Fn(&str) -> Option<i32>) -> Self {
        let get = |name, default: u32, bounds: RangeInclusive<u32>| {
            let value = param(name).map_or(default, |value| value.try_into().unwrap_or(0));
            value.clamp(*bounds.start(), *bounds.end())
        };
        let inward_queue = get("circ_max_cell_queue_size", 2500, 50..=u32::MAX);
        Self {
            congestion_control: get("cc_alg", 2, 0..=3) != 0,
            sendme_increment: get("cc_sendme_inc", SENDME_INCREMENT.into(), 1..=254) as u8,
            max_window: get("cc_cwnd_max", u32::MAX, 500..=u32::MAX),
            fixed_window: get("circwindow", 1000, 100..=1000),
            sendme_emit_version: get("sendme_emit_min_version", 1, 0..=255) as u8,
            sendme_accept_version: get("sendme_accept_min_version", 0, 0..=255) as u8,
            xoff_client: get("cc_xoff_client", STREAM_THRESHOLD, 1..=10_000),
            xoff_exit: get("cc_xoff_exit", STREAM_THRESHOLD, 1..=10_000),
            xon_rate: get("cc_xon_rate", STREAM_THRESHOLD, 1..=5000),
            inward_queue,
            outward_queue: get("circ_max_cell_queue_size_out", inward_queue, 50..=u32::MAX),
        }
    }
}

/// Those of a node that has no consensus yet.
impl Default for Parameters {
    fn default() -> Self {
        Self::read(|_| None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_out_of_bounds_are_clamped() {
        let [low, high] = [-1, i32::MAX].map(|value| Parameters::read(|_| Some(value)));
        assert_eq!((low.congestion_control, high.congestion_control), (false, true));
        assert_eq!((low.sendme_increment, high.sendme_increment), (1, 254));
        assert_eq!((low.fixed_window, high.fixed_window), (100, 1000));
        assert_eq!((low.xoff_exit, high.xoff_exit), (1, 10_000));
        assert_eq!((low.max_window, low.inward_queue), (500, 50));
    }

    #[test]
    fn the_outward_queue_defaults_to_the_inward_one() {
        let parameters =
            Parameters::read(|name| (name == "circ_max_cell_queue_size").then_some(99));
        assert_eq!(parameters.outward_queue, 99);
    }
}
