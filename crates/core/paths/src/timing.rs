//! How long a client expects things to take, from the last few that did.
//!
//! Tor's path-spec learns nothing before 100 builds, and waits a minute until then. Paths here range
//! from loopback to geostationary, so these estimates start from the first build. They can afford to
//! be wrong: what is late is never given up for it, but only joined by another attempt.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Enough to remember a lost packet or two, and few enough to follow a change of route.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub(crate) struct Timing {
    round_trips: Recent,
    builds: Recent,
}

#[derive(Default)]
struct Recent {
    times: VecDeque<Duration>,
    /// When the first late one ended, unless one has been in time since.
    first_late_end: Option<Instant>,
}

impl Timing {
    /// Notes the time from a first hop's request to its answer, on a link that was open.
    pub(crate) fn note_round_trip(&mut self, span: Range<Instant>) {
        self.round_trips.note(span, self.quiet_time());
    }

    pub(crate) fn note_build(&mut self, span: Range<Instant>) {
        self.builds.note(span, self.build_time());
    }

    /// How long a link may be silent while an answer is due, before its guard is probed.
    pub(crate) fn quiet_time(&self) -> Duration {
        (self.round_trips.longest().unwrap_or_default() * 2).max(Duration::from_secs(1))
    }

    /// How long a guard has to answer a probe before the next is tried too. A new link takes three
    /// round trips, and the probe a fourth.
    pub(crate) fn probe_time(&self) -> Duration {
        let estimate = |round_trip: Duration| (round_trip * 6).max(Duration::from_secs(2));
        self.round_trips.longest().map_or(Duration::from_secs(5), estimate)
    }

    /// How long a build may take before another is started beside it.
    pub(crate) fn build_time(&self) -> Duration {
        let estimate = |build: Duration| (build * 3).max(Duration::from_secs(3));
        self.builds.longest().map_or(Duration::from_secs(10), estimate)
    }

    /// How long an exit may take over a request before its circuit is doubted. It has a name to
    /// look up and a server to reach.
    pub(crate) fn answer_time(&self) -> Duration {
        Duration::from_secs(5) + self.builds.longest().unwrap_or_default()
    }
}

impl Recent {
    /// An outage delays all that is under way, and says nothing of the path. So a late one counts
    /// only if it began after another had ended, which shows that the path itself is slow.
    fn note(&mut self, span: Range<Instant>, expected: Duration) {
        let time = span.end - span.start;
        let is_late = time > expected && !self.times.is_empty();
        if is_late && span.start < *self.first_late_end.get_or_insert(span.end) {
            return;
        }
        self.first_late_end = None;
        self.times.truncate(REMEMBERED - 1);
        self.times.push_front(time);
    }

    fn longest(&self) -> Option<Duration> {
        self.times.iter().max().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    static START: LazyLock<Instant> = LazyLock::new(crate::fixtures::epoch);

    fn span(start: u64, end: u64) -> Range<Instant> {
        *START + Duration::from_millis(start)..*START + Duration::from_millis(end)
    }

    fn in_millis(timing: &Timing) -> [u128; 4] {
        [timing.quiet_time(), timing.probe_time(), timing.build_time(), timing.answer_time()]
            .map(|time| time.as_millis())
    }

    #[test]
    fn one_geostationary_build_stretches_the_times_and_eight_quick_ones_shorten_them() {
        let mut timing = Timing::default();
        assert_eq!(in_millis(&timing), [1000, 5000, 10_000, 5000]);
        timing.note_round_trip(span(0, 600));
        timing.note_build(span(0, 4000));
        for _ in 0..REMEMBERED {
            assert_eq!(in_millis(&timing), [1200, 3600, 12_000, 9000]);
            timing.note_round_trip(span(0, 1));
            timing.note_build(span(0, 5));
        }
        assert_eq!(in_millis(&timing), [1000, 2000, 3000, 5005]);
    }

    #[test]
    fn an_outage_stretches_nothing_but_a_path_that_stays_slow_does() {
        let mut timing = Timing::default();
        timing.note_build(span(0, 5));
        timing.note_build(span(1000, 60_000));
        timing.note_build(span(4000, 60_010));
        assert_eq!(timing.build_time(), Duration::from_secs(3));
        timing.note_build(span(61_000, 65_000));
        assert_eq!(timing.build_time(), Duration::from_secs(12));
    }
}
