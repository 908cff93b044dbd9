//! The passes of many satellites at once, and what a reader should know before trusting them.

use std::num::NonZero;
use std::thread;

use jiff::{Timestamp, Unit};

use crate::catalogue::stale_warning;
use crate::earth::Station;
use crate::passes::{Pass, Window};
use crate::satellite::{Loss, Satellite};

/// Every pass in the window, in order of their start, found on this many threads.
pub fn all_passes(
    satellites: &[Satellite],
    station: &Station,
    window: Window,
    threads: NonZero<usize>,
) -> Vec<Pass> {
    let mut found = vec![Vec::new(); threads.get()];
    thread::scope(|scope| {
        for (first, found) in found.iter_mut().enumerate() {
            let share = satellites.iter().skip(first).step_by(threads.get());
            scope.spawn(move || found.extend(share.flat_map(|one| one.passes(station, window))));
        }
    });
    let mut passes: Vec<Pass> = found.into_iter().flatten().collect();
    passes.sort_by(|a, b| (a.rise, a.number, &a.name).cmp(&(b.rise, b.number, &b.name)));
    passes
}

/// Warnings of elements that are too old for the window, or that give no position for part of it.
pub fn window_warnings(satellites: &[Satellite], window: Window) -> Vec<String> {
    let losses = satellites.iter().filter_map(|satellite| loss_warning(satellite, window));
    stale_warning(satellites, window.start, window.end()).into_iter().chain(losses).collect()
}

/// A time as tables and warnings give it: in UTC, to the nearest second.
pub fn utc(time: Timestamp) -> String {
    time.round(Unit::Second).unwrap_or(time).strftime("%F %T").to_string()
}

fn loss_warning(satellite: &Satellite, window: Window) -> Option<String> {
    let name = satellite.name();
    Some(match satellite.loss(window.end()).or_else(|| satellite.loss(window.start))? {
        Loss::Decayed(time) => {
            format!(
                "{name} has decayed by {}, going by its elements: no passes after that",
                utc(time)
            )
        }
        Loss::Unpredictable(time) => {
            let side = if time < satellite.epoch() { "before" } else { "after" };
            format!("{name}'s elements give no position {side} {}: no passes then", utc(time))
        }
    })
}
