//! The bandwidth that a relay has been seen to carry, by which stock authorities weigh it.
//!
//! Stock relays state what they have carried. A relay that claimed its whole allowance beside them
//! would draw nearly every circuit of a quiet network.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What an idle relay states, in bytes a second. It is enough for the Fast flag, without which a
/// relay gets no traffic to show more.
const FLOOR: u64 = 100 << 10;
const DAY: Duration = Duration::from_hours(24);
/// As dir-spec says.
const DAYS_REMEMBERED: usize = 5;

/// The best rate of the last five days, held for [`Self::SPAN`] in both directions.
pub struct Capacity {
    /// The time and the totals of the latest sample.
    last: (Instant, [u64; 2]),
    /// Each day's start and best rate, the latest first.
    days: VecDeque<(Instant, u64)>,
}

impl Capacity {
    pub const SPAN: Duration = Duration::from_secs(10);

    pub fn new(now: Instant) -> Self {
        Self { last: (now, [0; 2]), days: [(now, 0)].into() }
    }

    /// Takes the totals of bytes read and written. Call it every [`Self::SPAN`], or more often.
    pub fn sample(&mut self, totals: [u64; 2], now: Instant) {
        let (then, before) = self.last;
        if now - then < Self::SPAN {
            return;
        }
        self.last = (now, totals);
        if now - self.days[0].0 >= DAY {
            self.days.truncate(DAYS_REMEMBERED - 1);
            self.days.push_front((now, 0));
        }
        let carried = (totals[0] - before[0]).min(totals[1] - before[1]);
        self.days[0].1 = self.days[0].1.max(carried / (now - then).as_secs());
    }

    /// In bytes a second. It moves only by doublings, since each change takes a new descriptor.
    pub fn stated(&self) -> u64 {
        let best = self.days.iter().map(|day| day.1).fold(FLOOR, u64::max);
        FLOOR << (best / FLOOR).ilog2()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
    fn the_lesser_direction_counts_in_doublings_and_for_five_days() {
        let start = Instant::now();
        let mut capacity = Capacity::new(start);
        let totals = [90 * FLOOR, 50 * FLOOR];
        capacity.sample(totals, start + Duration::from_secs(1));
        assert_eq!(capacity.stated(), FLOOR);
        for day in 0..=5 {
            capacity.sample(totals, start + Capacity::SPAN + DAY * day);
            assert_eq!(capacity.stated(), if day < 5 { 4 * FLOOR } else { FLOOR });
        }
    }
}
