//! Shared-random values: numbers in the consensus that nobody could foresee.
//!
//! They shuffle the relays that store onion services' descriptors, so that no relay can choose its
//! keys so as to store those of one service. A new value is drawn for each *run* of 24 intervals.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::Lifetime;
use crate::reader::Section;
use crate::writer::Writer;

/// The values of a consensus. Stock authorities leave one out if they could not agree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SharedRandom {
    /// That of the run before.
    pub previous: Option<[u8; 32]>,
    /// That of the run in which the consensus was made.
    pub current: Option<[u8; 32]>,
}

impl SharedRandom {
    /// The values for the consensus `next`, if these are the values of `last`. Those that `last`
    /// does not settle are drawn.
    #[must_use]
    pub fn carried(self, last: Lifetime, next: Lifetime, draw: impl FnMut() -> [u8; 32]) -> Self {
        let kept = match next.run() - last.run() {
            0 => self,
            1 => Self { previous: self.current, current: None },
            _ => Self::default(),
        };
        kept.completed(draw)
    }

    /// Draws the values that are missing.
    #[must_use]
    pub fn completed(self, mut draw: impl FnMut() -> [u8; 32]) -> Self {
        Self {
            previous: Some(self.previous.unwrap_or_else(&mut draw)),
            current: Some(self.current.unwrap_or_else(draw)),
        }
    }

    /// As in tor, a value that can't be read is missing, and the consensus still good.
    pub(crate) fn read(header: Section) -> Self {
        let value = |keyword| {
            let item = header.all(keyword).next()?;
            item.parse::<u64>(0).and_then(|_contributors| item.base64(1)).ok()
        };
        Self { previous: value(PREVIOUS), current: value(CURRENT) }
    }

    pub(crate) fn write(&self, out: &mut Writer) {
        for (keyword, value) in [(PREVIOUS, self.previous), (CURRENT, self.current)] {
            if let Some(value) = value {
                // One authority contributed. Tor demands the padding here.
                out.line(keyword, format!("1 {}", STANDARD.encode(value)));
            }
        }
    }
}

const PREVIOUS: &str = "shared-rand-previous-value";
const CURRENT: &str = "shared-rand-current-value";
