//! Generates a Walker constellation from its parameters.

use std::f64::consts::TAU;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::earth::{EQUATORIAL_RADIUS_KM, GRAVITY_KM3_PER_S2};
use crate::error::{Error, within};
use crate::satellite::{Elements, Satellite};

/// A shell of circular orbits, i:t/p/f in Walker's notation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Walker {
    /// In all planes together.
    pub satellites: u32,
    pub planes: u32,
    /// Each plane leads the one before by `phasing × 360° / satellites`.
    #[serde(default = "one")]
    pub phasing: u32,
    pub inclination_deg: f64,
    /// Above the equatorial radius.
    pub altitude_km: f64,
    #[serde(default)]
    pub pattern: Pattern,
}

/// How far around the equator the planes' ascending nodes are spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    /// 360°, as for inclined shells.
    #[default]
    Delta,
    /// 180°, as for polar shells.
    Star,
}

impl Walker {
    pub fn validate(&self) -> Result<(), Error> {
        let Self { satellites, planes, .. } = *self;
        within("satellites", satellites.into(), 1.0..=100_000.0)?;
        within("planes", planes.into(), 1.0..=satellites.into())?;
        if !satellites.is_multiple_of(planes) {
            return Err(Error(format!(
                "satellites is {satellites}; it is the total, so it must be a multiple of planes ({planes})"
            )));
        }
        within("phasing", self.phasing.into(), 0.0..=(planes - 1).max(1).into())?;
        within("inclination_deg", self.inclination_deg, 0.0..=180.0)?;
        within("altitude_km", self.altitude_km, 160.0..=100_000.0)
    }

    /// The satellites, free of drag, numbered from 1 and named by plane and slot, as `P03-S12`.
    pub fn generate(&self, epoch: Timestamp) -> Result<Vec<Satellite>, Error> {
        self.validate()?;
        let per_plane = self.satellites / self.planes;
        let radius_km = EQUATORIAL_RADIUS_KM + self.altitude_km;
        let spread_deg = if self.pattern == Pattern::Star { 180.0 } else { 360.0 };
        let satellite = |index: u32| {
            let (plane, slot) = (index / per_plane, index % per_plane);
            let turns = f64::from(slot) / f64::from(per_plane)
                + f64::from(plane) * f64::from(self.phasing) / f64::from(self.satellites);
            Satellite::new(Elements {
                name: format!("P{:02}-S{:02}", plane + 1, slot + 1),
                number: u64::from(index) + 1,
                epoch,
                revolutions_per_day: (GRAVITY_KM3_PER_S2 / radius_km.powi(3)).sqrt() * 86_400.0
                    / TAU,
                eccentricity: 0.0,
                inclination_deg: self.inclination_deg,
                ascending_node_deg: spread_deg * f64::from(plane) / f64::from(self.planes),
                perigee_argument_deg: 0.0,
                mean_anomaly_deg: 360.0 * turns.fract(),
                drag: 0.0,
            })
        };
        (0..self.satellites).map(satellite).collect()
    }
}

fn one() -> u32 {
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    const GALILEO: Walker = Walker {
        satellites: 24,
        planes: 3,
        phasing: 1,
        inclination_deg: 56.0,
        altitude_km: 23_222.0,
        pattern: Pattern::Delta,
    };

    #[test]
    fn planes_and_slots_are_evenly_spread() {
        let shell = GALILEO.generate(Timestamp::UNIX_EPOCH).unwrap();
        let Elements { name, ascending_node_deg, mean_anomaly_deg, .. } = &shell[9].elements;
        assert_eq!((shell.len(), name.as_str(), *ascending_node_deg), (24, "P02-S02", 120.0));
        assert!((mean_anomaly_deg - (45.0 + 15.0)).abs() < 1e-9);
        for point in shell.iter().map(|one| one.subpoint(Timestamp::UNIX_EPOCH).unwrap()) {
            assert!((point.altitude_km - 23_222.0).abs() < 25.0 && point.latitude_deg.abs() < 56.1);
        }
    }

    #[test]
    fn impossible_shells_name_the_field() {
        let error = |walker: Walker| walker.validate().unwrap_err().to_string();
        assert!(error(Walker { planes: 0, ..GALILEO }).starts_with("planes is 0"));
        assert!(error(Walker { planes: 5, ..GALILEO }).contains("multiple of planes"));
        assert!(error(Walker { altitude_km: f64::NAN, ..GALILEO }).starts_with("altitude_km"));
    }
}
