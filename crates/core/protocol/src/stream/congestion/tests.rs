//! The window over modelled paths: alone, and against other circuits at one bottleneck.
//!
//! Only `Congestion` is the real thing. The links, the relays' queues and stock tor are models, with
//! no TCP and no randomness. `--nocapture` prints each contest's figures.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::ops::Range;
use std::time::{Duration, Instant};

use self::Algorithm::{Fixed, Ours, OursThroughStock};
use self::Queueing::{InOrder, InTurn};
use super::{Congestion, MAX_WINDOW, Sample};
use crate::epoch;

/// The ceiling through stock relays, by default.
const MAX_WINDOW_THROUGH_STOCK: u32 = 2_300;
/// The cells that one SENDME acknowledges.
const STEP: u32 = 31;
/// The shared bottleneck's cells a second: about 12 Mbit/s.
const RATE: f64 = 3000.0;
/// Round trips in seconds, from a low orbit's to a geostationary one's.
const RTTS: [f64; 3] = [0.05, 0.2, 0.6];
/// The seconds that are measured, once every flow has left its start behind.
const SETTLED: Range<f64> = 30.0..120.0;

#[test]
fn it_fills_a_geostationary_path_within_a_few_round_trips() {
    assert!(run(10.0, 3000.0, false, |_| 0.6).share > 0.8);
}

#[test]
fn it_stays_open_when_retransmissions_delay_the_sendmes() {
    let with_stalls = |time: f64| if time.fract() < 0.1 { 0.75 } else { 0.3 };
    assert!(run(30.0, 3000.0, false, with_stalls).share > 0.9);
}

#[test]
fn it_recovers_when_the_path_gets_much_longer() {
    assert!(run(120.0, 3000.0, false, |time| if time < 1.0 { 0.01 } else { 0.6 }).share > 0.7);
}

#[test]
fn it_keeps_the_queue_short() {
    let capacity = 3000.0 * 0.6;
    assert!(f64::from(run(300.0, 3000.0, false, |_| 0.6).window) < 1.5 * capacity);
    assert!(run(300.0, 30_000.0, true, |_| 0.6).window < 2500);
}

#[test]
fn equal_circuits_share_a_relay_evenly() {
    for rtt in RTTS {
        for circuits in [2, 4] {
            let contest = Contest::run(InTurn, &vec![Ours.with_rtt(rtt); circuits], SETTLED);
            contest.assert_even(0.05);
            // Each circuit may queue three round trips' worth of its share, or its least window.
            assert!(contest.queue < (3.0 * rtt).max(0.2), "{contest:?}");
        }
    }
}

#[test]
fn a_long_circuit_gets_as_much_of_a_relay_as_a_short_one() {
    for (short, long) in [(0.05, 0.6), (0.1, 0.3)] {
        let contest = Contest::run(InTurn, &[Ours.with_rtt(short), Ours.with_rtt(long)], SETTLED);
        contest.assert_even(0.1);
        assert!(contest.queue < 0.4, "{contest:?}");
    }
}

#[test]
fn a_late_starter_soon_has_its_share() {
    for rtt in RTTS {
        let flows = [Ours.with_rtt(rtt), Flow { from: 20.0, ..Ours.with_rtt(rtt) }];
        Contest::run(InTurn, &flows, 22.0..30.0).assert_even(0.1);
        Contest::run(InOrder, &flows, 22.0..30.0).assert_even(0.25);
    }
}

#[test]
fn a_circuit_takes_over_the_share_of_one_that_ends() {
    for rtt in RTTS {
        let flows = [Ours.with_rtt(rtt), Flow { until: 20.0, ..Ours.with_rtt(rtt) }];
        let soon = Contest::run(InTurn, &flows, 22.0..30.0);
        assert!(soon.shares[0] > 0.95, "{soon:?}");
        let later = Contest::run(InTurn, &flows, SETTLED);
        later.assert_full();
        assert!(later.queue < rtt / 2.0, "{later:?}");
    }
}

/// A model that couldn't fill a link would make ours look good.
#[test]
fn the_model_of_vegas_fills_a_link_and_queues_what_its_thresholds_say() {
    for rtt in RTTS {
        let contest = Contest::run(InOrder, &[Algorithm::Vegas.with_rtt(rtt)], SETTLED);
        contest.assert_full();
        let cells = (contest.queue * RATE) as u32;
        assert!((Vegas::ALPHA..Vegas::DELTA).contains(&cells), "{contest:?}");
    }
}

#[test]
fn a_stock_circuit_gets_half_of_a_relay() {
    for rtt in RTTS {
        for stock in [Algorithm::Vegas, Fixed] {
            let contest = Contest::run(InTurn, &[Ours.with_rtt(rtt), stock.with_rtt(rtt)], SETTLED);
            contest.assert_even(0.1);
            assert!(contest.queue < 0.4, "{contest:?}");
        }
    }
}

#[test]
fn in_one_queue_neither_ours_nor_a_stock_circuit_falls_below_a_quarter() {
    for rtt in RTTS {
        for stock in [Algorithm::Vegas, Fixed] {
            let flows = [OursThroughStock.with_rtt(rtt), stock.with_rtt(rtt)];
            let contest = Contest::run(InOrder, &flows, SETTLED);
            contest.assert_even(0.5);
            assert!(contest.queue < 0.5, "{contest:?}");
        }
    }
}

#[test]
fn in_one_queue_two_equal_circuits_share_nearly_evenly() {
    for rtt in RTTS {
        let contest = Contest::run(InOrder, &[Ours.with_rtt(rtt); 2], SETTLED);
        contest.assert_even(0.15);
        assert!(contest.queue < 0.6, "{contest:?}");
    }
}

// The tests named `known_limit` record faults that docs/protocol.md states, not goals. If one fails
// because the window got better, assert the better result, and correct the docs.

/// Headroom is counted in round trips, so the longer circuit holds more of the queue.
#[test]
fn known_limit_one_queue_favours_the_longer_circuit() {
    let contest = Contest::run(InOrder, &[Ours.with_rtt(0.05), Ours.with_rtt(0.6)], SETTLED);
    contest.assert_full();
    assert!((0.3..0.4).contains(&contest.shares[0]), "{contest:?}");
    assert!((1.0..2.0).contains(&contest.queue), "{contest:?}");
}

/// The circuits don't drain together, so each takes the others' queue for part of the path, and
/// widens its window to match. The lower ceiling through stock relays only softens that.
#[test]
fn known_limit_four_circuits_in_one_queue_are_unfair_and_queue_for_seconds() {
    for (algorithm, least_share, queue) in
        [(Ours, 0.02..0.1, 3.0..6.0), (OursThroughStock, 0.1..0.2, 1.0..2.0)]
    {
        let contest = Contest::run(InOrder, &[algorithm.with_rtt(0.2); 4], SETTLED);
        contest.assert_full();
        let least = contest.shares.iter().copied().fold(1.0, f64::min);
        assert!(least_share.contains(&least) && queue.contains(&contest.queue), "{contest:?}");
    }
}

/// What one circuit did alone.
struct Outcome {
    /// Of the bottleneck's rate.
    share: f64,
    /// The largest in the second half of the time.
    window: u32,
}

/// One circuit alone. `delay` gives the round trip at each time, and `rate` is in cells a second.
fn run(seconds: f64, rate: f64, crosses_stock: bool, delay: impl Fn(f64) -> f64) -> Outcome {
    let ceiling = if crosses_stock { MAX_WINDOW_THROUGH_STOCK } else { MAX_WINDOW };
    let (mut congestion, start) = (Congestion::new(ceiling), epoch());
    let (mut now, mut free_at, mut acknowledged) = (0.0, 0.0_f64, 0);
    let (mut flights, mut window) = (VecDeque::new(), 0);
    while now < seconds {
        while (flights.len() as u32) * STEP < congestion.window() {
            free_at = free_at.max(now) + f64::from(STEP) / rate;
            flights.push_back((now, free_at + delay(free_at), (flights.len() as u32 + 1) * STEP));
        }
        let (sent, due, in_flight) = flights.pop_front().unwrap();
        (now, acknowledged) = (due.max(now), acknowledged + STEP);
        let sample =
            Sample { rtt: Duration::from_secs_f64(now - sent), acknowledged: STEP, in_flight };
        congestion.update(&sample, start + Duration::from_secs_f64(now));
        window = if now < seconds / 2.0 { 0 } else { window.max(congestion.window()) };
    }
    Outcome { share: f64::from(acknowledged) / (rate * now), window }
}

/// One busy circuit among several.
#[derive(Clone, Copy, Debug)]
struct Flow {
    algorithm: Algorithm,
    /// The round trip with no queue, in seconds.
    rtt: f64,
    /// The seconds in which it has data to send.
    from: f64,
    until: f64,
}

#[derive(Clone, Copy, Debug)]
enum Algorithm {
    Ours,
    /// Ours, when it knows of a stock relay on the path.
    OursThroughStock,
    Vegas,
    /// Tor's scheme from before congestion control.
    Fixed,
}

impl Algorithm {
    fn with_rtt(self, rtt: f64) -> Flow {
        Flow { algorithm: self, rtt, from: 0.0, until: f64::INFINITY }
    }
}

/// Where the cells wait at the bottleneck.
#[derive(Clone, Copy, Debug)]
enum Queueing {
    /// At a pqntor relay, whose link is the bottleneck. Circuits take turns to fill a short queue,
    /// which stands for the kernel's 16 kB and the packets that TCP keeps at the narrowest link.
    InTurn,
    /// In one queue without a limit, as in the socket buffers of a stock relay or of a host that
    /// reads too slowly. This is the worst case: a circuit's share is its share of that queue.
    InOrder,
}

/// The link that all the flows cross. It sends one cell in each tick.
struct Bottleneck {
    /// For each flow, the cells that wait for its turn.
    waiting: Vec<u32>,
    turns: VecDeque<usize>,
    /// The flow of each cell whose place is settled.
    committed: VecDeque<usize>,
    queueing: Queueing,
}

impl Bottleneck {
    const TURN: u32 = 8;
    const SHORT_QUEUE: usize = 128;

    fn push(&mut self, flow: usize) {
        if let InOrder = self.queueing {
            return self.committed.push_back(flow);
        }
        // As in a relay's outbox, a circuit that had nothing queued goes first.
        if self.waiting[flow] == 0 {
            self.turns.push_front(flow);
        }
        self.waiting[flow] += 1;
    }

    /// The flow whose cell leaves in this tick.
    fn pop(&mut self) -> Option<usize> {
        while self.committed.len() < Self::SHORT_QUEUE
            && let Some(flow) = self.turns.pop_front()
        {
            let cells = self.waiting[flow].min(Self::TURN);
            self.waiting[flow] -= cells;
            self.committed.extend(repeat_n(flow, cells as usize));
            if self.waiting[flow] > 0 {
                self.turns.push_back(flow);
            }
        }
        self.committed.pop_front()
    }

    fn len(&self) -> usize {
        self.committed.len() + self.waiting.iter().sum::<u32>() as usize
    }
}

/// Both ends of a flow. Times are in seconds.
struct Sender {
    flow: Flow,
    window: Window,
    in_flight: u32,
    /// For each cell that a SENDME will quote, oldest first.
    marks: VecDeque<Mark>,
    delivered: u32,
    /// When each SENDME on its way back will arrive.
    sendmes: VecDeque<f64>,
}

struct Mark {
    sent: f64,
    in_flight: u32,
}

enum Window {
    Ours(Congestion),
    Vegas(Vegas),
    Fixed,
}

impl Sender {
    fn new(flow: Flow) -> Self {
        let window = match flow.algorithm {
            Ours => Window::Ours(Congestion::new(MAX_WINDOW)),
            OursThroughStock => Window::Ours(Congestion::new(MAX_WINDOW_THROUGH_STOCK)),
            Algorithm::Vegas => Window::Vegas(Vegas::new()),
            Fixed => Window::Fixed,
        };
        let (marks, sendmes) = Default::default();
        Self { flow, window, in_flight: 0, marks, delivered: 0, sendmes }
    }

    fn increment(&self) -> u32 {
        if let Window::Fixed = self.window { 100 } else { STEP }
    }

    /// Sends one cell, if it has one and the window allows.
    fn send(&mut self, now: f64) -> bool {
        let window = match &self.window {
            Window::Ours(congestion) => congestion.window(),
            Window::Vegas(vegas) => vegas.window,
            Window::Fixed => 1000,
        };
        if self.in_flight >= window || now < self.flow.from || now >= self.flow.until {
            return false;
        }
        self.in_flight += 1;
        if self.in_flight.is_multiple_of(self.increment()) {
            self.marks.push_back(Mark { sent: now, in_flight: self.in_flight });
        }
        true
    }

    /// One cell has passed the bottleneck. All the path's delay lies behind that.
    fn deliver(&mut self, now: f64) {
        self.delivered += 1;
        if self.delivered.is_multiple_of(self.increment()) {
            self.sendmes.push_back(now + self.flow.rtt);
        }
    }

    fn receive_sendmes(&mut self, epoch: Instant, now: f64) {
        while self.sendmes.pop_front_if(|due| *due <= now).is_some() {
            let Mark { sent, in_flight } = self.marks.pop_front().unwrap();
            self.in_flight -= self.increment();
            match &mut self.window {
                Window::Ours(congestion) => {
                    let rtt = Duration::from_secs_f64(now - sent);
                    let sample = Sample { rtt, acknowledged: STEP, in_flight };
                    congestion.update(&sample, epoch + Duration::from_secs_f64(now));
                }
                Window::Vegas(vegas) => vegas.update(now - sent),
                Window::Fixed => {}
            }
        }
    }
}

/// A model of stock tor's congestion control, not its code: section 3.3 of proposal 324, with the
/// defaults of tor 0.4.9 for exit circuits. The sender always has data and its own link never
/// blocks, so the rules for those cases are left out.
struct Vegas {
    window: u32,
    is_starting: bool,
    /// Both are smoothed, and in seconds.
    rtt: Option<f64>,
    min_rtt: f64,
    sendmes_until_update: u32,
}

impl Vegas {
    const MIN_WINDOW: u32 = 124;
    /// Thresholds on the cells that the circuit believes it has queued. The window grows below
    /// `ALPHA`, shrinks above `BETA`, and is cut above `DELTA`. The start ends at `GAMMA`.
    const ALPHA: u32 = 186;
    const BETA: u32 = 248;
    const GAMMA: u32 = 186;
    const DELTA: u32 = 310;
    /// In the start the window doubles in each round trip up to the first, and stops at the second.
    const START_CAP: u32 = 600;
    const START_MAX: u32 = 5000;

    fn new() -> Self {
        Self {
            window: Self::MIN_WINDOW,
            is_starting: true,
            rtt: None,
            min_rtt: f64::MAX,
            sendmes_until_update: 1,
        }
    }

    fn update(&mut self, sample: f64) {
        let span = f64::from((self.update_period() / 2).clamp(2, 10));
        let rtt = self.rtt.map_or(sample, |old| (2.0 * sample + (span - 1.0) * old) / (span + 1.0));
        self.rtt = Some(rtt);
        let is_starved = self.window == Self::MIN_WINDOW && !self.is_starting;
        self.min_rtt = if is_starved { rtt } else { self.min_rtt.min(rtt) };

        let capacity = (f64::from(self.window) * self.min_rtt / rtt) as u32;
        self.sendmes_until_update -= 1;
        if self.sendmes_until_update > 0 {
            return;
        }
        let queued = self.window - capacity;
        if self.is_starting && queued < Self::GAMMA {
            let limited = (STEP * Self::START_CAP + self.window) / (2 * self.window);
            self.window += if self.window <= Self::START_CAP { STEP } else { limited.max(1) };
            self.window = self.window.min(Self::START_MAX);
            self.is_starting = self.window < Self::START_MAX;
        } else if self.is_starting {
            self.window = capacity + Self::GAMMA;
            self.is_starting = false;
        } else if queued > Self::DELTA {
            self.window = capacity + Self::DELTA - 1;
        } else if queued > Self::BETA {
            self.window -= 1;
        } else if queued < Self::ALPHA {
            self.window += 1;
        }
        self.window = self.window.max(Self::MIN_WINDOW);
        self.sendmes_until_update = self.update_period();
    }

    /// In SENDMEs. After the start, the window moves by one cell, about 31 times in a round trip.
    fn update_period(&self) -> u32 {
        let cells = 31 * STEP;
        if self.is_starting { 1 } else { ((self.window + cells / 2) / cells).max(1) }
    }
}

/// What happened in the seconds that were measured.
#[derive(Debug)]
struct Contest {
    /// Each flow's share of the bottleneck's rate.
    shares: Vec<f64>,
    /// The mean time that the bottleneck's whole queue would take to send, in seconds.
    queue: f64,
}

impl Contest {
    /// Runs the flows from time zero to the end of `measured`.
    fn run(queueing: Queueing, flows: &[Flow], measured: Range<f64>) -> Self {
        let epoch = epoch();
        let mut senders: Vec<_> = flows.iter().copied().map(Sender::new).collect();
        let (turns, committed) = Default::default();
        let mut link = Bottleneck { waiting: vec![0; flows.len()], turns, committed, queueing };
        let mut contest = Self { shares: vec![0.0; flows.len()], queue: 0.0 };
        let weight = 1.0 / (RATE * (measured.end - measured.start));
        for tick in 0..(measured.end * RATE) as u32 {
            let now = f64::from(tick) / RATE;
            let weight = if measured.contains(&now) { weight } else { 0.0 };
            for (flow, sender) in senders.iter_mut().enumerate() {
                sender.receive_sendmes(epoch, now);
                while sender.send(now) {
                    link.push(flow);
                }
            }
            if let Some(flow) = link.pop() {
                senders[flow].deliver(now);
                contest.shares[flow] += weight;
            }
            contest.queue += weight * link.len() as f64 / RATE;
        }
        println!("{queueing:?} {flows:?}\n    {contest:.3?}");
        contest
    }

    #[track_caller]
    fn assert_full(&self) {
        assert!(self.shares.iter().sum::<f64>() > 0.97, "the link idles: {self:?}");
    }

    /// The link is full, and each flow has an equal share of it, give or take `tolerance` of that.
    #[track_caller]
    fn assert_even(&self, tolerance: f64) {
        self.assert_full();
        let flows = self.shares.len() as f64;
        let is_even = |share: &f64| (share * flows - 1.0).abs() < tolerance;
        assert!(self.shares.iter().all(is_even), "uneven: {self:?}");
    }
}
