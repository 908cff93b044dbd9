//! Decides which satellite serves a terminal at each moment.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::earth::{Horizon, Station};
use crate::link::light_delay;
use crate::passes::{Track, Window};
use crate::satellite::Satellite;

/// No satellite is taken up for less than this, unless the window closes first.
const MIN_CONTACT_S: f64 = 0.1;

/// When a terminal changes satellite, and what that costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Handover {
    /// How long the link is down at each change.
    pub gap: Duration,
    /// How often to move to the highest other satellite, if there is one. Without it, a satellite
    /// is kept until it sets.
    pub every: Option<Duration>,
}

/// A terminal's contacts over a window. Between them its link is down.
#[derive(Clone, Debug)]
pub struct Schedule {
    contacts: Vec<Contact>,
    serving: HashMap<usize, Satellite>,
    /// For each contact, its key in `serving`.
    keys: Vec<usize>,
    horizon: Horizon,
    window: Window,
}

/// A time of service by one satellite, in seconds from the start of the window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub name: String,
    pub number: u64,
    pub start_s: f64,
    pub end_s: f64,
    pub max_elevation_deg: f64,
    pub min_range_km: f64,
    pub max_range_km: f64,
}

/// The serving satellite at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sight {
    /// An index into [`Schedule::contacts`].
    pub contact: usize,
    pub elevation_deg: f64,
    pub range_km: f64,
    /// One way, between the terminal and the satellite.
    pub delay: Duration,
}

#[derive(Clone, Copy)]
struct Stay {
    satellite: usize,
    from: f64,
    to: f64,
}

/// The satellites above the mask, for times that never go back.
struct Sky<'a> {
    tracks: Vec<Track<'a>>,
    /// The latest rise first.
    coming: Vec<Stay>,
    up: Vec<Stay>,
}

impl Schedule {
    /// A terminal in need of a satellite takes the highest, or else waits for the next to rise.
    pub fn plan(
        satellites: &[Satellite],
        station: &Station,
        window: Window,
        handover: Handover,
    ) -> Self {
        let horizon = Horizon::new(station);
        let mut sky = Sky::new(satellites.iter().map(|one| Track::new(one, &horizon, window)));
        let gap = handover.gap.as_secs_f64();
        let period = handover.every.map(|every| every.as_secs_f64().max(MIN_CONTACT_S));
        let (mut contacts, mut keys, mut serving) = (Vec::new(), Vec::new(), HashMap::new());
        let mut next = sky.first_from(0.0);
        while let Some(Stay { satellite: key, from: start_s, to: sets }) = next {
            let (end_s, successor) = period
                .and_then(|period| sky.relief(key, start_s, sets, period, gap))
                .map_or_else(|| (sets, sky.first_from(sets + gap)), |(end, by)| (end, Some(by)));
            let satellite = &satellites[key];
            let mut highest = |figure| sky.tracks[key].highest(start_s, end_s, figure).1;
            contacts.push(Contact {
                name: satellite.name().to_owned(),
                number: satellite.number(),
                start_s,
                end_s,
                max_elevation_deg: highest(|look| look.elevation_deg),
                min_range_km: -highest(|look| -look.range_km),
                max_range_km: highest(|look| look.range_km),
            });
            keys.push(key);
            serving.entry(key).or_insert_with(|| satellite.clone());
            next = successor;
        }
        Self { contacts, serving, keys, horizon, window }
    }

    pub fn contacts(&self) -> &[Contact] {
        &self.contacts
    }

    /// `None` while the link is down.
    pub fn at(&self, seconds: f64) -> Option<Sight> {
        let contact = self.contacts.partition_point(|contact| contact.end_s <= seconds);
        self.contacts.get(contact).filter(|contact| contact.start_s <= seconds)?;
        let satellite = &self.serving[&self.keys[contact]];
        let look = Track::new(satellite, &self.horizon, self.window).look(seconds);
        let (elevation_deg, range_km) = (look.elevation_deg, look.range_km);
        Some(Sight { contact, elevation_deg, range_km, delay: light_delay(range_km) })
    }
}

impl<'a> Sky<'a> {
    fn new(tracks: impl Iterator<Item = Track<'a>>) -> Self {
        let mut tracks: Vec<Track> = tracks.collect();
        let mut coming = Vec::new();
        for (satellite, track) in tracks.iter_mut().enumerate() {
            coming.extend(track.visible().into_iter().map(|(from, to)| Stay {
                satellite,
                from,
                to,
            }));
        }
        coming.sort_by(|a, b| b.from.total_cmp(&a.from));
        Self { tracks, coming, up: Vec::new() }
    }

    /// The rest of the stay of the highest satellite at `time`.
    fn highest(&mut self, time: f64, except: Option<usize>) -> Option<Stay> {
        self.up.extend(std::iter::from_fn(|| self.coming.pop_if(|stay| stay.from <= time)));
        self.up.retain(|stay| stay.to >= time + MIN_CONTACT_S);
        let others = self.up.iter().filter(|stay| Some(stay.satellite) != except);
        others
            .map(|stay| (self.tracks[stay.satellite].look(time).elevation_deg, stay))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, &stay)| Stay { from: time, ..stay })
    }

    fn first_from(&mut self, mut time: f64) -> Option<Stay> {
        loop {
            if let Some(stay) = self.highest(time, None) {
                return Some(stay);
            }
            time = self.coming.last()?.from;
        }
    }

    /// The first multiple of `period` in a contact at which another satellite can take over.
    fn relief(
        &mut self,
        of: usize,
        from: f64,
        to: f64,
        period: f64,
        gap: f64,
    ) -> Option<(f64, Stay)> {
        ((from / period) as u64..)
            .map(|tick| tick as f64 * period)
            .skip_while(|&time| time <= from)
            .take_while(|&time| time < to)
            .find_map(|time| Some((time, self.highest(time + gap, Some(of))?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Pattern, Walker};

    const GAP: Duration = Duration::from_millis(200);

    fn plan(satellites: u32, planes: u32, seconds: f64, every: Option<Duration>) -> Schedule {
        let (inclination_deg, altitude_km, pattern) = (53.0, 550.0, Pattern::Delta);
        let walker =
            Walker { satellites, planes, phasing: 1, inclination_deg, altitude_km, pattern };
        let start = "2026-01-01T00:00Z".parse().unwrap();
        let window = Window { start, seconds, min_elevation_deg: 10.0 };
        let shell = walker.generate(start).unwrap();
        Schedule::plan(&shell, &"48,11".parse().unwrap(), window, Handover { gap: GAP, every })
    }

    #[test]
    fn a_dense_shell_is_down_only_for_the_gaps() {
        let schedule = plan(1584, 72, 100.0, Some(Duration::from_secs(15)));
        let ends: Vec<f64> = schedule.contacts().iter().map(|contact| contact.end_s).collect();
        assert_eq!(ends, [15.0, 30.0, 45.0, 60.0, 75.0, 90.0, 100.0]);
        for [before, after] in schedule.contacts().array_windows() {
            assert_ne!(before.number, after.number);
            assert!((after.start_s - before.end_s - 0.2).abs() < 1e-9);
            assert_eq!(schedule.at(before.end_s + 0.1), None);
        }
        let sight = schedule.at(20.0).unwrap();
        let contact = &schedule.contacts()[sight.contact];
        assert!((contact.min_range_km..=contact.max_range_km).contains(&sight.range_km));
        assert!((1.8e-3..3e-3).contains(&sight.delay.as_secs_f64()), "{sight:?}");
    }

    #[test]
    fn a_sparse_shell_is_followed_down_to_the_mask_and_leaves_outages() {
        let schedule = plan(24, 6, 20_000.0, None);
        assert!(schedule.contacts().len() > 5);
        let mut longest_outage = 0.0_f64;
        for [before, after] in schedule.contacts().array_windows() {
            let last = schedule.at(before.end_s - 1e-6).unwrap();
            assert!((10.0..10.001).contains(&last.elevation_deg), "{last:?}");
            assert!((before.max_range_km - 1815.0).abs() < 50.0, "{before:?}");
            longest_outage = longest_outage.max(after.start_s - before.end_s);
        }
        assert!(longest_outage > 60.0);
    }
}
