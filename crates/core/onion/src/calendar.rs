//! The calendar: under which key, and on which ring of relays, a descriptor is to be found.
//!
//! A service's blinded key changes with each *period*, and the ring with each *run* of the
//! shared-random value. Periods start halfway through a run:
//!
//! ```text
//! runs      |    value 1    |    value 2    |    value 3    |
//! periods           |   period 1    |   period 2    |   period 3
//! ```
//!
//! Period 2 always goes with value 2. While value 2 is current, a service publishes for periods 1
//! and 2, so a visitor finds it even if their consensuses are half a run apart.
//!
//! Everything follows from the consensus's `valid-after`, and nothing from the clock.

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{INTERVALS_IN_A_RUN, NetDir};
use sha3::{Digest, Sha3_256};

/// The time for which a blinded key lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    /// Counted from 1970.
    pub number: u64,
    /// Its length.
    pub minutes: u64,
}

/// A period with its shared-random value, which together order one [`Ring`](crate::Ring).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch {
    pub period: Period,
    pub shared_random: [u8; 32],
}

/// What one consensus says about the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// With the previous shared-random value, and with the current one.
    epochs: [Epoch; 2],
    /// The period that began in this run is under way.
    is_second_half: bool,
    /// How much later than a multiple of its length a period starts.
    offset_minutes: u64,
    /// How many seconds into its interval the consensus is dated.
    lateness: u64,
}

impl Calendar {
    /// `is_test_network` is the node's `TestingTorNetwork`. With it, tor takes a period to be as
    /// long as a run, whatever the consensus says.
    pub fn of(netdir: &NetDir, is_test_network: bool) -> Self {
        let lifetime = netdir.lifetime();
        let interval = lifetime.interval().as_secs().unsigned_abs().max(1);
        let run = INTERVALS_IN_A_RUN.unsigned_abs() * interval;
        let minutes = match is_test_network {
            true => (run / 60).max(1),
            false => period_minutes(netdir),
        };
        let offset_minutes = run / 2 / 60;
        let number_at = |second: u64| (second / 60).saturating_sub(offset_minutes) / minutes;

        let valid_after = u64::try_from(lifetime.valid_after.as_second()).unwrap_or(0);
        // Tor counts back whole intervals, and so keeps the seconds by which `valid-after` is late.
        let run_start = valid_after - valid_after % run / interval * interval;
        // This is where tor puts the change. It keeps the offset's odd seconds here, and only here.
        let period_change = (number_at(run_start) + 1) * minutes * 60 + run / 2;
        let is_second_half = valid_after >= period_change;

        let first = number_at(valid_after).saturating_sub(is_second_half.into());
        let values = netdir.shared_random();
        let epochs = [(first, values.previous), (first + 1, values.current)]
            .map(|(number, value)| Epoch::new(Period { number, minutes }, value));
        Self { epochs, is_second_half, offset_minutes, lateness: valid_after % interval }
    }

    /// Where a visitor looks.
    pub fn visitor(&self) -> Epoch {
        self.epochs[usize::from(self.is_second_half)]
    }

    /// Where a service publishes: two periods in a row, one of which is [`Self::visitor`]'s.
    pub fn service(&self) -> [Epoch; 2] {
        self.epochs
    }

    /// When visitors begin to use this period. Services publish for it from half a run earlier.
    pub fn start_of(&self, period: Period) -> Timestamp {
        let minutes = period.number.saturating_mul(period.minutes);
        let minutes = minutes.saturating_add(self.offset_minutes);
        let since_1970 = SignedDuration::from_secs(minutes.saturating_mul(60).min(1 << 62) as i64);
        Timestamp::from_duration(since_1970).unwrap_or(Timestamp::MAX)
    }

    /// From when a service counts this period's revisions: the start of its run, as tor reckons it.
    /// Tor could not take a key over from us at once if our count were ahead of its own.
    pub(crate) fn origin_of_revisions(&self, period: Period) -> Timestamp {
        let before = SignedDuration::from_secs(period.minutes as i64 * 30 - self.lateness as i64);
        self.start_of(period).checked_sub(before).unwrap_or(Timestamp::MIN)
    }
}

impl Epoch {
    /// Without a value from the authorities, everyone falls back on one that can be foreseen.
    fn new(period: Period, shared_random: Option<[u8; 32]>) -> Self {
        let fallback = || {
            let hash = Sha3_256::new_with_prefix("shared-random-disaster")
                .chain_update(period.minutes.to_be_bytes())
                .chain_update(period.number.to_be_bytes());
            hash.finalize().into()
        };
        Self { period, shared_random: shared_random.unwrap_or_else(fallback) }
    }
}

/// A day, unless the consensus gives another length from 5 minutes to 10 days.
fn period_minutes(netdir: &NetDir) -> u64 {
    netdir.param("hsdir_interval").unwrap_or(1_440).clamp(5, 14_400).unsigned_abs().into()
}

#[cfg(test)]
mod tests;
