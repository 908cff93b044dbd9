//! What a running client knows of one guard: whether it answers, and when to ask again.

use std::time::{Duration, Instant};

/// Fewer builds than this say too little of a guard to warn of it.
const MIN_BUILDS_JUDGED: u32 = 30;
/// At this many the counts are halved, so that recent builds weigh more.
const MAX_BUILDS_COUNTED: u32 = 300;

#[derive(Default)]
pub(super) struct Guard {
    pub(super) status: Status,
    pub(super) probe: Option<Probe>,
    /// Another guard has answered since this one failed, so the next probe is a fair test.
    pub(super) deserves_recheck: bool,
    /// When it last answered a probe.
    pub(super) answered: Option<Instant>,
    builds: Builds,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Untried,
    Reachable,
    /// It is late with an answer, but has not failed yet.
    Silent,
    Down(Outage),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Outage {
    pub(super) began: Instant,
    pub(super) last_failure: Instant,
    /// It failed while another guard answered, so it isn't the client's own network that is down.
    pub(super) is_its_own: bool,
}

/// A question that only the guard has to answer, and that is on its way.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub(super) sent: Instant,
    pub(super) is_recheck: bool,
}

/// The circuits that got past this guard, and those of them that then failed.
#[derive(Default)]
struct Builds {
    total: u32,
    failed: u32,
    was_reported: bool,
}

impl Guard {
    pub(super) fn is_failing(&self) -> bool {
        matches!(self.status, Status::Silent | Status::Down(_))
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        match self.status {
            Status::Down(outage) => Some(outage),
            _ => None,
        }
    }

    pub(super) fn fail(&mut self, is_fair_test: bool, now: Instant) {
        let earlier = self.outage();
        self.status = Status::Down(Outage {
            began: earlier.map_or(now, |outage| outage.began),
            last_failure: now,
            is_its_own: is_fair_test || earlier.is_some_and(|outage| outage.is_its_own),
        });
    }

    /// When to probe a primary guard that is down: soon if the client has no other, and otherwise
    /// by guard-spec's schedule, with a quicker start.
    pub(super) fn next_retry(&self, is_stranded: bool) -> Option<Instant> {
        let outage = self.outage().filter(|_| self.probe.is_none())?;
        let down_for = outage.last_failure - outage.began;
        let pause = match down_for.as_secs() / 3600 {
            _ if self.deserves_recheck => Duration::ZERO,
            _ if is_stranded => down_for.clamp(Duration::from_secs(1), Duration::from_secs(5)),
            0..6 => down_for.clamp(Duration::from_secs(30), Duration::from_mins(10)),
            6..96 => Duration::from_mins(90),
            96..168 => Duration::from_hours(4),
            _ => Duration::from_hours(9),
        };
        Some(outage.last_failure + pause)
    }

    /// Counts a build. Gives the failed ones and the total the first time that most have failed:
    /// a guard can steer a client towards its accomplices by breaking all other circuits.
    pub(super) fn count_build(&mut self, has_failed: bool) -> Option<(u32, u32)> {
        let builds = &mut self.builds;
        if builds.total == MAX_BUILDS_COUNTED {
            (builds.total, builds.failed) = (builds.total / 2, builds.failed / 2);
        }
        builds.total += 1;
        builds.failed += u32::from(has_failed);
        let is_unusual = builds.total >= MIN_BUILDS_JUDGED && 2 * builds.failed > builds.total;
        let is_news = is_unusual && !builds.was_reported;
        builds.was_reported |= is_unusual;
        is_news.then_some((builds.failed, builds.total))
    }
}
