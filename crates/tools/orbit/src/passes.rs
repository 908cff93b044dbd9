//! Finds every stretch of time that a satellite spends above a station's elevation mask.

use std::f64::consts::TAU;

use jiff::Timestamp;
use serde::Serialize;

use crate::earth::{Horizon, Look, ROTATION_RAD_PER_S, Station, dot, length};
use crate::error::{Error, within};
use crate::satellite::{Propagator, Satellite, offset};
use crate::search::{highest, last_true, peak};

/// How far a satellite may move between samples while it could be in view.
const STEP_RAD: f64 = TAU / 100.0;
/// Samples this close to the window's ends show which way the elevation is going there.
const EDGE_S: f64 = 0.05;

/// When to look, and how high a satellite must be to count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub start: Timestamp,
    pub seconds: f64,
    pub min_elevation_deg: f64,
}

/// One stay above the mask. Its figures describe the part inside the window.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pass {
    pub name: String,
    pub number: u64,
    /// `None` if the satellite is up when the window opens.
    pub rise: Option<Timestamp>,
    pub culminate: Timestamp,
    /// `None` if the satellite is still up when the window closes.
    pub set: Option<Timestamp>,
    pub max_elevation_deg: f64,
    pub min_range_km: f64,
    pub duration_s: f64,
}

/// A satellite as one station sees it, in seconds from the start of a window.
pub(crate) struct Track<'a> {
    satellite: &'a Satellite,
    propagator: Propagator<'a>,
    horizon: &'a Horizon,
    window: Window,
    age_at_start: f64,
}

#[derive(Clone, Copy)]
struct Sample {
    time: f64,
    elevation_deg: f64,
    /// The satellite can't be above the mask within a step of this time.
    far: bool,
}

impl Window {
    /// A window is at most a leap year long.
    pub fn validate(&self) -> Result<(), Error> {
        within("the window's length in hours", self.seconds / 3600.0, 0.0..=366.0 * 24.0)?;
        if self.seconds > Timestamp::MAX.duration_since(self.start).as_secs_f64() {
            return Err(Error(format!("the window must end by {:.0}", Timestamp::MAX)));
        }
        within("the elevation mask in degrees", self.min_elevation_deg, -90.0..=90.0)
    }

    pub fn end(&self) -> Timestamp {
        offset(self.start, self.seconds)
    }
}

impl Satellite {
    /// The passes in order of time. There are none past a [`Loss`](crate::Loss).
    pub fn passes(&self, station: &Station, window: Window) -> Vec<Pass> {
        let horizon = Horizon::new(station);
        let mut track = Track::new(self, &horizon, window);
        let time = |seconds| offset(window.start, seconds);
        let describe = |(from, to): (f64, f64)| {
            let (culmination, max_elevation_deg) = track.highest(from, to, |l| l.elevation_deg);
            Pass {
                name: self.name().to_owned(),
                number: self.number(),
                rise: (from > 0.0).then(|| time(from)),
                culminate: time(culmination),
                set: (to < window.seconds).then(|| time(to)),
                max_elevation_deg,
                min_range_km: -track.highest(from, to, |look| -look.range_km).1,
                duration_s: to - from,
            }
        };
        Track::new(self, &horizon, window).visible().into_iter().map(describe).collect()
    }
}

impl<'a> Track<'a> {
    pub fn new(satellite: &'a Satellite, horizon: &'a Horizon, window: Window) -> Self {
        let age_at_start = satellite.age_at(window.start);
        Self { satellite, propagator: satellite.propagator(), horizon, window, age_at_start }
    }

    /// Where SGP4 has no answer, the satellite is taken to be underfoot.
    pub fn look(&mut self, time: f64) -> Look {
        let age = self.age_at_start + time;
        match self.propagator.state(age) {
            Some(state) => self.horizon.look(self.satellite.earth_fixed(&state, age)),
            None => Look { elevation_deg: -90.0, azimuth_deg: 0.0, range_km: f64::INFINITY },
        }
    }

    /// The time and value of the greatest `figure` from one time to another.
    pub fn highest(&mut self, from: f64, to: f64, figure: fn(Look) -> f64) -> (f64, f64) {
        let revolution_s = 86_400.0 / self.satellite.elements.revolutions_per_day.max(1.0);
        let eccentricity = self.satellite.elements.eccentricity.min(0.9);
        let step = revolution_s * (1.0 - eccentricity).powf(1.5) / 50.0;
        highest(from, to, step, |time| figure(self.look(time)))
    }

    /// The start and end of each stay above the mask.
    pub fn visible(&mut self) -> Vec<(f64, f64)> {
        let Some((from, to)) = self.lifetime() else { return Vec::new() };
        let mut samples = self.sample(from, to);
        self.add_hidden_turns(&mut samples);

        let mask = self.window.min_elevation_deg;
        let mut stays = Vec::new();
        let mut risen = (samples[0].elevation_deg >= mask).then_some(from);
        for &[before, after] in samples.array_windows() {
            let is_up = |time| self.look(time).elevation_deg >= mask;
            match (risen, after.elevation_deg >= mask) {
                (None, true) => risen = Some(last_true(after.time, before.time, is_up)),
                (Some(rise), false) => {
                    stays.push((rise, last_true(before.time, after.time, is_up)));
                    risen = None;
                }
                _ => {}
            }
        }
        stays.extend(risen.map(|rise| (rise, to)));
        stays
    }

    /// The part of the window in which the elements hold.
    fn lifetime(&self) -> Option<(f64, f64)> {
        let limit = |time: f64| {
            let lost = self.satellite.valid_until(self.age_at_start + time);
            lost.map_or(time, |age| age - self.age_at_start)
        };
        let (from, to) = (limit(0.0).max(0.0), limit(self.window.seconds).min(self.window.seconds));
        (from < to).then_some((from, to))
    }

    /// Takes short steps near the station, and elsewhere the longest that can't miss a rise.
    fn sample(&mut self, from: f64, to: f64) -> Vec<Sample> {
        let mut samples = Vec::new();
        let mut time = from;
        loop {
            let (sample, step) = self.measure(time);
            samples.push(sample);
            let last_but_one = to - EDGE_S;
            time = match time {
                time if time >= to => return samples,
                time if time >= last_but_one => to,
                time if time == from => last_but_one.min(from + EDGE_S),
                time => last_but_one.min(time + step),
            };
        }
    }

    /// A sample, and the step to the next.
    fn measure(&mut self, time: f64) -> (Sample, f64) {
        let age = self.age_at_start + time;
        let Some(state) = self.propagator.state(age) else {
            return (Sample { time, elevation_deg: -90.0, far: true }, 60.0);
        };
        let (position, ellipse) = (self.satellite.earth_fixed(&state, age), state.ellipse());
        let station = self.horizon.position;
        // Angles at the Earth's centre. The margins cover the tilt of the vertical (0.2°) and the
        // ellipse's change before the next sample.
        let apart = (dot(position, station) / (length(position) * length(station))).acos();
        let mask = (self.window.min_elevation_deg - 0.25).to_radians();
        let in_view = (length(station) * mask.cos() / (1.02 * ellipse.apogee_km)).acos() - mask;
        let speed = 1.1 * ellipse.fastest_rad_per_s + ROTATION_RAD_PER_S;
        let sample = Sample {
            time,
            elevation_deg: self.horizon.look(position).elevation_deg,
            far: apart - in_view > STEP_RAD,
        };
        (sample, ((apart - in_view).max(STEP_RAD) / speed).max(1.0))
    }

    /// Adds the peaks and dips that may cross the mask and come back between two samples.
    fn add_hidden_turns(&mut self, samples: &mut Vec<Sample>) {
        let mut turns = Vec::new();
        for &[before, here, after] in samples.array_windows() {
            let sign = if here.elevation_deg < self.window.min_elevation_deg { 1.0 } else { -1.0 };
            let beats = |other: Sample| sign * (here.elevation_deg - other.elevation_deg) >= 0.0;
            if !here.far && beats(before) && beats(after) {
                let (time, value) =
                    peak(before.time, after.time, |time| sign * self.look(time).elevation_deg);
                turns.push(Sample { time, elevation_deg: sign * value, far: false });
            }
        }
        samples.extend(turns);
        samples.sort_by(|a, b| a.time.total_cmp(&b.time));
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::satellite::Elements;

    #[test]
    fn the_search_agrees_with_a_plain_scan_on_random_orbits() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut found = 0;
        for round in 0..60 {
            let (revolutions_per_day, max_eccentricity) =
                [(15.5, 0.01), (12.0, 0.1), (2.006, 0.74), (1.0027, 0.3)][round % 4];
            let mut angle = || rng.random_range(0.0..360.0);
            let satellite = Satellite::new(Elements {
                name: String::new(),
                number: 1,
                epoch: "2026-01-01T00:00Z".parse().unwrap(),
                revolutions_per_day,
                eccentricity: max_eccentricity * angle() / 360.0,
                inclination_deg: angle() / 2.0,
                ascending_node_deg: angle(),
                perigee_argument_deg: angle(),
                mean_anomaly_deg: angle(),
                drag: 1e-4,
            })
            .unwrap();
            let station = Station {
                latitude_deg: angle() / 2.0 - 90.0,
                longitude_deg: angle(),
                height_m: 0.0,
            };
            let start = offset(satellite.epoch(), (angle() - 180.0) * 2000.0);
            let window =
                Window { start, seconds: 43_200.0, min_elevation_deg: angle() / 9.0 - 5.0 };
            let horizon = Horizon::new(&station);
            let mut track = Track::new(&satellite, &horizon, window);
            let stays = track.visible();
            for time in (0..=43_200).step_by(15).map(f64::from) {
                let up = track.look(time).elevation_deg >= window.min_elevation_deg;
                let listed = stays.iter().any(|&(from, to)| (from..=to).contains(&time));
                assert_eq!(up, listed, "round {round}, {time} s");
            }
            // A mask just under a culmination leaves a pass far shorter than a step.
            for pass in satellite.passes(&station, window) {
                let grazing = Window { min_elevation_deg: pass.max_elevation_deg - 1e-3, ..window };
                let is_it =
                    |other: &Pass| (other.max_elevation_deg - pass.max_elevation_deg).abs() < 1e-4;
                assert!(satellite.passes(&station, grazing).iter().any(is_it), "{pass:?}");
                found += 1;
            }
        }
        assert!(found > 50);
    }
}
