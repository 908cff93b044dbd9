//! What the evidence says about a claim.

use std::fmt;
use std::ops::RangeInclusive;

use crate::Interval;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    Fails,
    CannotTell,
}

impl Verdict {
    /// On the claim that a figure lies in `claimed`: decided only if the whole interval agrees.
    pub fn of(interval: Interval, claimed: &RangeInclusive<f64>) -> Self {
        if claimed.contains(&interval.low) && claimed.contains(&interval.high) {
            Self::Holds
        } else if interval.high < *claimed.start() || interval.low > *claimed.end() {
            Self::Fails
        } else {
            Self::CannotTell
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Holds => "holds",
            Self::Fails => "fails",
            Self::CannotTell => "can't be told",
        })
    }
}
