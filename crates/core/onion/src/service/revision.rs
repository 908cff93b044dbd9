//! Revision counters, by which a directory tells a newer descriptor from an older one.
//!
//! They must rise across restarts, with nothing on disk. The time would do, but a clock's error
//! can single out a machine. So each second adds a secret amount to the counter. This is tor's own
//! scheme, so the counter also goes on rising when a key moves between tor and pqntor.

use std::time::Duration;

use aes::Aes256;
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use sha3::{Digest, Sha3_256};
use zeroize::Zeroizing;

/// Over twice the longest period.
const MAX_SECONDS: u64 = 1 << 21;

/// The counter of one blinded key.
pub(super) struct Revisions {
    amounts: Ctr128BE<Aes256>,
    /// How many amounts are in the sum.
    seconds: u64,
    sum: u64,
    latest_amount: u64,
    last: u64,
}

impl Revisions {
    pub(super) fn new(blinded_secret: &[u8]) -> Self {
        let hash =
            Sha3_256::new_with_prefix("rev-counter-generation\0").chain_update(blinded_secret);
        Self::with_key(&Zeroizing::new(hash.finalize().into()))
    }

    /// The counter for a descriptor that is made this far into its key's use. It is higher than
    /// the last, even if the clock has not moved on.
    ///
    /// It is tor's for that second and a share of the next amount, since we can restart within one.
    pub(super) fn next(&mut self, age: Duration) -> u64 {
        let seconds = age.as_secs() + 2;
        let mut block = [0; 1024];
        while let due @ 1.. = seconds.min(MAX_SECONDS).saturating_sub(self.seconds) {
            let block = &mut block[..(2 * due as usize).min(1024)];
            block.fill(0);
            self.amounts.apply_keystream(block);
            for amount in block.as_chunks().0 {
                self.latest_amount = u64::from(u16::from_le_bytes(*amount)) + 1;
                self.sum += self.latest_amount;
                self.seconds += 1;
            }
        }
        let to_come = self.latest_amount * u64::from(1000 - age.subsec_millis()) / 1000;
        let by_the_clock = if self.seconds == seconds { self.sum - to_come } else { 0 };
        self.last = by_the_clock.max(self.last + 1);
        self.last
    }

    fn with_key(key: &[u8; 32]) -> Self {
        let amounts = Ctr128BE::new(key.into(), &[0; 16].into());
        Self { amounts, seconds: 0, sum: 0, latest_amount: 0, last: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_rises_with_the_time_through_restarts_and_even_without_it() {
        let after_restart = |millis| Revisions::new(&[7; 64]).next(Duration::from_millis(millis));
        let mut running = Revisions::new(&[7; 64]);
        let counters = [5, 5, 4, 6, 3000].map(|seconds| running.next(Duration::from_secs(seconds)));
        assert!(counters.is_sorted_by(|a, b| a < b));
        assert_eq!(counters[4], after_restart(3_000_000));
        assert!(
            [3_000_000, 3_000_100, 3_000_900, 3_001_000]
                .map(after_restart)
                .is_sorted_by(|a, b| a < b)
        );
        assert_ne!(Revisions::new(&[8; 64]).next(Duration::from_secs(3000)), counters[4]);
    }
}
