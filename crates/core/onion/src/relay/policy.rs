//! The limits that the consensus sets for introduction points and rendezvous points.

use std::time::Instant;

use crate::messages::RateLimit;

/// What one consensus and the operator say, with tor's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// For a service that names no limit of its own.
    pub(super) default_limit: Option<RateLimit>,
    pub(super) refuses_one_hop_rendezvous: bool,
}

/// The introductions that a service has had of late. They drain away at the limit's rate.
pub(super) struct Bucket {
    /// In billionths of an introduction, of which a whole number drains in each nanosecond.
    level: u128,
    measured: Instant,
}

const ONE: u128 = 1_000_000_000;

impl Policy {
    /// Takes the consensus's values from `param`. The operator's word on one-hop clients comes first.
    pub fn read(param: impl Fn(&str) -> Option<i32>, refuses_one_hop: Option<bool>) -> Self {
        let get = |name, default| param(name).map_or(default, |it| it.try_into().unwrap_or(0));
        let limit = RateLimit {
            per_second: get("HiddenServiceEnableIntroDoSRatePerSec", 25),
            burst: get("HiddenServiceEnableIntroDoSBurstPerSec", 200),
        };
        Self {
            default_limit: (get("HiddenServiceEnableIntroDoSDefense", 0) > 0).then_some(limit),
            refuses_one_hop_rendezvous: refuses_one_hop
                .unwrap_or(get("DoSRefuseSingleHopClientRendezvous", 0) > 0),
        }
    }
}

impl Bucket {
    pub(super) fn new(now: Instant) -> Self {
        Self { level: 0, measured: now }
    }

    /// Counts one more if there is room. The limit may differ from call to call.
    pub(super) fn admit(&mut self, limit: RateLimit, now: Instant) -> bool {
        let elapsed = now.saturating_duration_since(self.measured).as_nanos();
        let capacity = u128::from(limit.burst) * ONE;
        let drained = elapsed * u128::from(limit.per_second);
        self.level = self.level.min(capacity).saturating_sub(drained);
        self.measured = self.measured.max(now);
        let has_room = self.level + ONE <= capacity;
        self.level += if has_room { ONE } else { 0 };
        has_room
    }
}
