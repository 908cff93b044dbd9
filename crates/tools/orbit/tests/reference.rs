//! Checks against real catalogues and Skyfield's passes, which are kept outside the repository.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use pqntor_orbit::{Catalogue, Error, Loss, Station, Window};
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    min_elevation_deg: f64,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    line1: String,
    line2: String,
    station: serde_json::Value,
    window: serde_json::Value,
    visible_at_start: bool,
    visible_at_end: bool,
    events: Vec<Event>,
    samples: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    kind: String,
    utc: Timestamp,
    elevation_deg: f64,
    azimuth_deg: f64,
    range_km: f64,
}

fn read(path: &str) -> String {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared");
    let shared = std::env::var_os("PQNTOR_SHARED").map_or(beside, PathBuf::from);
    std::fs::read_to_string(shared.join("data").join(path)).unwrap()
}

fn elements(path: &str) -> Result<Catalogue, Error> {
    Catalogue::parse(&read(&format!("elements/{path}")))
}

#[test]
#[ignore = "needs the shared test data"]
fn outside_data_passes_match_skyfield() {
    let Reference { min_elevation_deg, cases } =
        serde_json::from_str(&read("skyfield_passes.json")).unwrap();
    let (mut count, mut worst_s, mut worst_deg) = (0, 0.0_f64, 0.0_f64);
    for case in cases {
        let id = &case.id;
        let catalogue = Catalogue::parse(&format!("{}\n{}", case.line1, case.line2)).unwrap();
        let satellite = &catalogue.satellites[0];
        let [latitude_deg, longitude_deg, height_m] =
            ["lat_deg", "lon_deg", "height_m"].map(|key| case.station[key].as_f64().unwrap());
        let station = Station { latitude_deg, longitude_deg, height_m };
        let start = case.window["start_utc"].as_str().unwrap().parse().unwrap();
        let seconds = case.window["duration_s"].as_f64().unwrap();
        let passes = satellite.passes(&station, Window { start, seconds, min_elevation_deg });
        count += passes.len();

        let events =
            |kind: &'static str| case.events.iter().filter(move |event| event.kind == kind);
        assert_eq!(
            passes.len(),
            events("rise").count() + usize::from(case.visible_at_start),
            "{id}"
        );
        assert_eq!(
            passes.last().is_some_and(|pass| pass.set.is_none()),
            case.visible_at_end,
            "{id}"
        );
        let rises = passes.iter().filter_map(|pass| pass.rise).zip(events("rise"));
        let sets = passes.iter().filter_map(|pass| pass.set).zip(events("set"));
        for (ours, theirs) in rises.chain(sets) {
            worst_s = worst_s.max(ours.duration_since(theirs.utc).as_secs_f64().abs());
        }
        for top in events("culminate") {
            let pass = passes.iter().find(|pass| pass.set.is_none_or(|set| set > top.utc)).unwrap();
            worst_deg = worst_deg.max((pass.max_elevation_deg - top.elevation_deg).abs());
            assert!(pass.min_range_km < top.range_km + 0.1, "{id}");
            if id.starts_with("leo") {
                worst_s = worst_s.max(pass.culminate.duration_since(top.utc).as_secs_f64().abs());
            }
        }
        for sample in case.samples.iter().chain(&case.events) {
            let look = satellite.look(&station, sample.utc).unwrap();
            worst_deg = worst_deg.max((look.elevation_deg - sample.elevation_deg).abs());
            let sideways =
                (look.azimuth_deg - sample.azimuth_deg) * look.elevation_deg.to_radians().cos();
            worst_deg = worst_deg.max(sideways.abs());
            assert!((look.range_km - sample.range_km).abs() < 0.1, "{id}: {look:?}");
        }
    }
    println!("{count} passes, at worst {worst_s:.3} s and {worst_deg:.4}° off");
    assert!(count > 0 && worst_s < 1.0 && worst_deg < 0.05);
}

#[test]
#[ignore = "needs the shared test data"]
fn outside_data_published_files_are_read_whole() {
    for (path, count) in [
        ("catalogues/starlink.tle", 10_238),
        ("catalogues/geo.tle", 574),
        ("catalogues/heo-igso.tle", 11),
        ("omm/iridium-NEXT.json", 80),
        ("omm/sample_omm.csv", 1),
        ("omm/sample_omm.json", 1),
        ("omm/sample_omm.xml", 1),
    ] {
        let catalogue = elements(path).unwrap();
        assert_eq!((catalogue.satellites.len(), catalogue.warnings), (count, vec![]), "{path}");
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn outside_data_troublesome_files_get_the_right_result() {
    let found = |name: &str| elements(&format!("as-found/{name}.tle"));
    assert_eq!(found("alpha5").unwrap().satellites[0].number(), 270_000);
    assert_eq!(found("zero_prefix_name").unwrap().satellites[0].name(), "GRACE 2");
    assert!(found("no_checksum").unwrap().warnings[0].cause.contains("checksum"));
    let refusal = found("collapsed_spaces").unwrap_err().to_string();
    assert!(refusal.contains("line 1: columns were lost"), "{refusal}");

    let falling = &found("decayed_high_drag").unwrap().satellites[0];
    assert!(falling.subpoint(falling.epoch()).is_some());
    for days in 3..1000 {
        let time = falling.epoch() + SignedDuration::from_hours(24 * days);
        assert!(matches!(falling.loss(time), Some(Loss::Decayed(_))), "{days}");
        assert_eq!(falling.subpoint(time), None);
    }
}
