//! Decides how many DATA cells a sender keeps in flight on a circuit: its window.
//!
//! TCP already shares out each link, and relays serve circuits in turn, so this window only has to
//! keep the path full without filling its queues. Each SENDME (the receiver's acknowledgement)
//! gives a round trip and a delivery rate. The window is the best recent rate times the least
//! round trip, which is the path's capacity, plus some headroom.
//!
//! Using the best rate rather than the latest matters on lossy links. A SENDME that waited behind a
//! TCP retransmission does not shrink the window, as it would under Tor's Vegas, but widens it.
//!
//! Time is counted in *rounds*. A round starts when the sender uses half its window, and lasts
//! until what was then in flight is acknowledged: about one round trip of a busy circuit.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

/// The most cells in flight: 8 MB, or 36 Mbit/s at three times a 600 ms round trip.
pub const MAX_WINDOW: u32 = 16_384;
const MIN_WINDOW: u32 = 124;
const INITIAL_WINDOW: u32 = 496;

/// The smallest headroom, in least round trips. Without any, a higher rate would never be seen.
const LEAST_HEADROOM: f64 = 0.25;
/// The largest headroom, in least round trips.
const MOST_HEADROOM: f64 = 3.0;
/// Between those, the headroom covers this many times the mean stall.
const STALLS_COVERED: f64 = 3.0;
/// The mean stall is taken over about this many windows of cells.
const STALL_WINDOWS: u32 = 4;
/// Seconds, for busy hosts to get round to a circuit.
const SCHEDULING_DELAY: f64 = 0.003;

/// The rate counts as growing when it rises by more than this factor.
const GROWTH: f64 = 1.25;
/// The start is over after this many rounds without growth.
const FLAT_ROUNDS: u32 = 3;
/// After the start, one round in this many drains the queue.
const DRAIN_PERIOD: u32 = 48;
/// A rate is remembered for this many rounds, and up to twice as many.
const ROUNDS_REMEMBERED: u32 = 8;
/// The least round trip can't rise until it has gone unseen for this long.
const MIN_RTT_LIFETIME: Duration = Duration::from_secs(10);

/// One sender's window, and what it has learnt about the path.
pub(super) struct Congestion {
    window: u32,
    /// The most that the path and the consensus allow.
    ceiling: u32,
    min_rtt: Option<MinRtt>,
    /// The best delivery rates, in cells a second, by period of [`ROUNDS_REMEMBERED`] rounds.
    rates: Recent,
    /// The least round trips, in seconds, by round. Unlike `min_rtt` they include a standing queue.
    floors: Recent,
    /// The mean excess of a round trip over `floors`, in seconds. A passing delay adds to it, and a
    /// standing queue does not.
    stall: f64,
    round: Round,
    rounds_ended: u32,
    plateau: Plateau,
}

/// What one SENDME tells.
pub(super) struct Sample {
    /// From sending the cell that the SENDME quotes, to the SENDME's arrival.
    pub(super) rtt: Duration,
    /// The cells that it acknowledges.
    pub(super) acknowledged: u32,
    /// Cells in flight when the quoted one left, counting it.
    pub(super) in_flight: u32,
}

impl Congestion {
    pub(super) fn new(ceiling: u32) -> Self {
        Self {
            window: INITIAL_WINDOW.min(ceiling),
            ceiling,
            min_rtt: None,
            rates: Recent { current: 0.0, previous: 0.0 },
            floors: Recent { current: f64::MAX, previous: f64::MAX },
            stall: 0.0,
            round: Round::default(),
            rounds_ended: 0,
            plateau: Plateau { rate: 0.0, rounds: 0 },
        }
    }

    /// The most DATA cells that may be unacknowledged now.
    pub(super) fn window(&self) -> u32 {
        self.window
    }

    /// Learns from a SENDME that arrived at `now`, and sets the window.
    pub(super) fn update(&mut self, sample: &Sample, now: Instant) {
        let min_rtt = self.track_min_rtt(sample, now).as_secs_f64();
        // A coarse clock can report no time at all, which would make the rate infinite.
        let rtt = sample.rtt.as_secs_f64().max(1e-6);
        self.rates.current = self.rates.current.max(f64::from(sample.in_flight) / rtt);
        self.track_stall(rtt, sample.acknowledged);

        let target = self.target(min_rtt);
        if self.round.acknowledged == 0 {
            // A sender with little to say learns nothing bad about the path, so it starts no round
            // and keeps its window. The bar is only half the window: a sender that merely lags a
            // growing one must go on ending rounds, or its own queue would pass for stalls and grow
            // the window further.
            if 2 * sample.in_flight < self.window {
                self.window = self.window.max(target);
                return;
            }
            self.round.cells = sample.in_flight;
        }
        self.window = target;
        self.round.acknowledged += sample.acknowledged;
        if self.round.acknowledged >= self.round.cells {
            self.end_round();
        }
    }

    /// The minimum may rise, as after a handover, but only by a sample with no queue of ours in it.
    fn track_min_rtt(&mut self, sample: &Sample, now: Instant) -> Duration {
        if let Some(MinRtt { rtt, seen }) = self.min_rtt
            && rtt < sample.rtt
            && (sample.in_flight > MIN_WINDOW || now - seen < MIN_RTT_LIFETIME)
        {
            return rtt;
        }
        self.min_rtt = Some(MinRtt { rtt: sample.rtt, seen: now });
        sample.rtt
    }

    fn track_stall(&mut self, rtt: f64, acknowledged: u32) {
        self.floors.current = self.floors.current.min(rtt);
        let excess = rtt - self.floors.least();
        // Around a drain the floors are low, and the queue's return would look like a stall.
        let may_rise = !matches!(self.phase(), Phase::Drain | Phase::Refill);
        if may_rise || excess < self.stall {
            let weight = f64::from(acknowledged) / f64::from(STALL_WINDOWS * self.window);
            self.stall += weight * (excess - self.stall);
        }
    }

    /// The window that suits this phase. `min_rtt` is in seconds.
    fn target(&self, min_rtt: f64) -> u32 {
        let most = MOST_HEADROOM * min_rtt;
        let headroom = match self.phase() {
            Phase::Start => most,
            Phase::Drain => -min_rtt / 2.0,
            Phase::Refill | Phase::Cruise => {
                most.min(LEAST_HEADROOM * min_rtt + STALLS_COVERED * self.stall)
            }
        };
        let cells = self.rates.greatest() * (min_rtt + headroom + SCHEDULING_DELAY);
        (cells as u32).max(MIN_WINDOW).min(self.ceiling)
    }

    fn phase(&self) -> Phase {
        let Some(since_start) = self.plateau.rounds.checked_sub(FLAT_ROUNDS) else {
            return Phase::Start;
        };
        match since_start % DRAIN_PERIOD {
            1 => Phase::Drain,
            2..=4 => Phase::Refill,
            _ => Phase::Cruise,
        }
    }

    fn end_round(&mut self) {
        self.round = Round::default();
        self.rounds_ended = self.rounds_ended.wrapping_add(1);
        self.floors.start_period(f64::MAX);
        self.plateau.end_round(self.rates.greatest());
        if self.rounds_ended.is_multiple_of(ROUNDS_REMEMBERED) {
            self.rates.start_period(0.0);
        }
    }
}

/// What the window is for in this round.
enum Phase {
    /// Finding the path's rate, with the most headroom. It comes again whenever the rate grows.
    Start,
    /// Half the path's capacity, to see the round trip with no queue in it.
    Drain,
    /// The three rounds after a drain, in which the queue comes back.
    Refill,
    /// The path's capacity, and enough headroom to ride out stalls.
    Cruise,
}

/// The least round trip, which stands for the path with no queue.
#[derive(Clone, Copy)]
struct MinRtt {
    rtt: Duration,
    seen: Instant,
}

/// An extreme value for this period and the one before. With two, an old extreme is forgotten, but
/// there is never a moment with nothing to go by.
struct Recent {
    current: f64,
    previous: f64,
}

impl Recent {
    fn least(&self) -> f64 {
        self.current.min(self.previous)
    }

    fn greatest(&self) -> f64 {
        self.current.max(self.previous)
    }

    /// `blank` is a value that any sample will replace.
    fn start_period(&mut self, blank: f64) {
        *self = Self { current: blank, previous: self.current };
    }
}

/// The round under way. There is none while `acknowledged` is zero.
#[derive(Default)]
struct Round {
    /// What was in flight at its start.
    cells: u32,
    acknowledged: u32,
}

/// How long the rate has gone without growing.
struct Plateau {
    /// The lowest rate since the last growth. It follows a fall, so that a recovery is growth too.
    rate: f64,
    rounds: u32,
}

impl Plateau {
    fn end_round(&mut self, rate: f64) {
        *self = if rate > GROWTH * self.rate {
            Self { rate, rounds: 0 }
        } else {
            Self { rate: self.rate.min(rate), rounds: self.rounds.saturating_add(1) }
        };
    }
}
