//! How many cells a sender keeps in flight.
//!
//! TCP already shares out each link, so this window only has to keep the path full without filling
//! its queues. It follows the best delivery rate of recent round trips rather than the latest. A
//! SENDME that waited behind a retransmission therefore does not shrink it, but widens it.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// The most cells in flight: 8 MB, or 36 Mbit/s at three times a 600 ms round trip.
pub const MAX_WINDOW: u32 = 16_384;
const MIN_WINDOW: u32 = 124;
const INITIAL_WINDOW: u32 = 496;
/// Stock relays close a circuit that queues 2,500 cells, and a stalled link queues the whole window.
const MAX_WINDOW_THROUGH_STOCK: u32 = 2_300;
/// The queue that is allowed, in least round trips: at the least, which lets the rate grow, and at
/// the start or the most.
const LEAST_HEADROOM: f64 = 0.25;
const MOST_HEADROOM: f64 = 3.0;
/// In between, the queue covers this many times the mean stall.
const STALLS_COVERED: f64 = 3.0;
/// One round in this many has half the path's capacity, to see the round trip with no queue in it.
const DRAIN_PERIOD: u32 = 48;
/// In that round and the next three, the queue's return would look like a stall.
const REFILL: RangeInclusive<u32> = 1..=4;
/// Seconds, for busy hosts to get round to a circuit.
const SCHEDULING_DELAY: f64 = 0.003;
/// The start is over after this many round trips in which the rate grew by less than a quarter.
const FLAT_ROUNDS: u32 = 3;
/// A rate is remembered for this many round trips, and up to twice as many.
const ROUNDS_REMEMBERED: u32 = 8;
const MIN_RTT_LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct Congestion {
    window: u32,
    crosses_stock: bool,
    min_rtt: Option<(Duration, Instant)>,
    /// The best rates of this period and the one before, in cells a second.
    rates: [f64; 2],
    /// The least round trips of this round and the one before, in seconds.
    floors: [f64; 2],
    /// The mean excess of a round trip over those. Stalls add to it, and a standing queue does not.
    stall: f64,
    /// A round starts when the sender uses half the window, and lasts for what was then in flight.
    round_len: u32,
    progress: u32,
    rounds: u32,
    /// The rate when it last grew by a quarter, and the rounds since.
    plateau: (f64, u32),
}

/// What one SENDME tells.
pub(super) struct Sample {
    pub(super) rtt: Duration,
    pub(super) acknowledged: u32,
    /// Cells in flight when the acknowledged one left, counting it.
    pub(super) in_flight: u32,
}

impl Congestion {
    pub(super) fn new(crosses_stock: bool) -> Self {
        Self {
            window: INITIAL_WINDOW,
            crosses_stock,
            min_rtt: None,
            rates: [0.0; 2],
            floors: [f64::MAX; 2],
            stall: 0.0,
            round_len: 0,
            progress: 0,
            rounds: 0,
            plateau: (0.0, 0),
        }
    }

    pub(super) fn window(&self) -> u32 {
        self.window
    }

    pub(super) fn update(&mut self, sample: &Sample, now: Instant) {
        let min_rtt = self.track_min_rtt(sample, now).as_secs_f64();
        let rtt = sample.rtt.as_secs_f64().max(1e-6);
        self.rates[0] = self.rates[0].max(f64::from(sample.in_flight) / rtt);
        self.floors[0] = self.floors[0].min(rtt);
        let excess = rtt - self.floors[0].min(self.floors[1]);
        let weight = f64::from(sample.acknowledged) / f64::from(4 * self.window);
        let is_refilling = self.phase().is_some_and(|phase| REFILL.contains(&phase));
        if excess < self.stall || !is_refilling {
            self.stall += weight * (excess - self.stall);
        }

        let target = self.target(min_rtt);
        // A sender with little to say learns nothing bad about the path. One that merely lags a
        // growing window does, or its own queue would pass for stalls and grow the window further.
        if self.progress == 0 && 2 * sample.in_flight < self.window {
            self.window = self.window.max(target);
            return;
        }
        self.window = target;
        if self.progress == 0 {
            self.round_len = sample.in_flight;
        }
        self.progress += sample.acknowledged;
        if self.progress >= self.round_len {
            self.end_round();
        }
    }

    fn rate(&self) -> f64 {
        self.rates[0].max(self.rates[1])
    }

    /// The round's place in the drain period. `None` during the start.
    fn phase(&self) -> Option<u32> {
        self.plateau.1.checked_sub(FLAT_ROUNDS).map(|steady| steady % DRAIN_PERIOD)
    }

    fn target(&self, min_rtt: f64) -> u32 {
        let most = MOST_HEADROOM * min_rtt;
        let headroom = match self.phase() {
            None => most,
            Some(1) => -min_rtt / 2.0,
            Some(_) => most.min(LEAST_HEADROOM * min_rtt + STALLS_COVERED * self.stall),
        };
        let ceiling = if self.crosses_stock { MAX_WINDOW_THROUGH_STOCK } else { MAX_WINDOW };
        ((self.rate() * (min_rtt + headroom + SCHEDULING_DELAY)) as u32).clamp(MIN_WINDOW, ceiling)
    }

    fn end_round(&mut self) {
        (self.progress, self.rounds) = (0, self.rounds.wrapping_add(1));
        self.floors = [f64::MAX, self.floors[0]];
        self.plateau = match self.plateau {
            (rate, _) if self.rate() > 1.25 * rate => (self.rate(), 0),
            (rate, flat) => (rate.min(self.rate()), flat.saturating_add(1)),
        };
        if self.rounds.is_multiple_of(ROUNDS_REMEMBERED) {
            self.rates = [0.0, self.rates[0]];
        }
    }

    /// The minimum may rise, as after a handover, but only by a sample with no queue of ours in it.
    fn track_min_rtt(&mut self, sample: &Sample, now: Instant) -> Duration {
        let stands = |&(min, seen): &(Duration, Instant)| {
            min < sample.rtt && (sample.in_flight > MIN_WINDOW || now - seen < MIN_RTT_LIFETIME)
        };
        self.min_rtt.insert(self.min_rtt.filter(stands).unwrap_or((sample.rtt, now))).0
    }
}
