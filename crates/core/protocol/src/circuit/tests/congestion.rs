//! The window over a modelled path: one bottleneck, a fixed delay, and stalls for retransmissions.

use std::collections::VecDeque;
use std::time::Duration;

use super::super::congestion::{Congestion, Sample};

const STEP: u32 = 31;

struct Outcome {
    /// Of the bottleneck's rate.
    share: f64,
    /// The largest in the second half of the time.
    window: u32,
}

/// `delay` gives the round trip at each time, and `rate` is in cells a second.
fn run(seconds: f64, rate: f64, crosses_stock: bool, delay: impl Fn(f64) -> f64) -> Outcome {
    let (mut congestion, start) = (Congestion::new(crosses_stock), super::epoch());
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
