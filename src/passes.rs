//! `pqntor passes`: when the satellites in a file are above a station's elevation mask.

use std::fs::File;
use std::io::Read;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use pqntor_orbit::{Catalogue, Pass, Station, Window, all_passes, utc, window_warnings};
use pqntor_report::{Column, Table, printable, row};
use serde::Serialize;

use crate::exit::bad_input;
use crate::output;

/// The whole public catalogue is under 100 MB in its wordiest format.
const MAX_FILE_BYTES: u64 = 256 << 20;
const WARNINGS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Orbital elements: TLEs, or OMM as JSON, CSV, XML or KVN
    file: PathBuf,
    /// Only this satellite; part of a name selects all that have it
    #[arg(long, value_name = "NAME|NUMBER")]
    sat: Option<String>,
    /// The observer, in degrees north and east, and metres above the ellipsoid
    #[arg(long, value_name = "LAT,LON[,HEIGHT_M]", allow_hyphen_values = true)]
    station: Station,
    /// When the window opens, or `now` [default: the newest epoch in the file]
    #[arg(long, value_name = "RFC3339", value_parser = start_time)]
    start: Option<Timestamp>,
    /// The window's length
    #[arg(long, default_value_t = 24.0, allow_negative_numbers = true, value_parser = hours)]
    hours: f64,
    /// The elevation mask
    #[arg(long, value_name = "DEGREES", default_value_t = 10.0, allow_negative_numbers = true)]
    min_elevation: f64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Prediction {
    satellites: usize,
    start: Timestamp,
    end: Timestamp,
    passes: Vec<Pass>,
    warnings: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let file = args.file.display();
    let in_file = |error: anyhow::Error| bad_input(error.context(file.to_string()));
    let mut catalogue = load(&args.file).map_err(in_file)?;
    let start = args.start.unwrap_or_else(|| catalogue.newest_epoch());
    let window =
        Window { start, seconds: args.hours * 3600.0, min_elevation_deg: args.min_elevation };
    window.validate().map_err(bad_input)?;

    let mut warnings: Vec<_> =
        catalogue.warnings.iter().map(|one| format!("{file}: {one}")).collect();
    warn(&warnings);
    if let Some(wanted) = &args.sat {
        catalogue.select(wanted).map_err(|error| in_file(error.into()))?;
    }
    catalogue.keep_nearest(start);
    let satellites = &catalogue.satellites;
    let doubts = window_warnings(satellites, window);
    warn(&doubts);
    warnings.extend(doubts);

    let cores = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    let passes = all_passes(satellites, &args.station, window, cores);
    let prediction =
        Prediction { satellites: satellites.len(), start, end: window.end(), passes, warnings };
    if args.json { output::json(&prediction) } else { print(&prediction, &args) }
}

fn load(path: &Path) -> anyhow::Result<Catalogue> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("larger than {} MiB; split it", MAX_FILE_BYTES >> 20);
    }
    let text = String::from_utf8(bytes).ok().context("not UTF-8 text; save it as UTF-8")?;
    Ok(Catalogue::parse(&text)?)
}

fn warn(warnings: &[String]) {
    let more = warnings.len().saturating_sub(WARNINGS_SHOWN);
    let rest = (more > 0).then(|| format!("and {more} more; --json lists them all"));
    for warning in warnings.iter().take(WARNINGS_SHOWN).chain(&rest) {
        output::note(format_args!("warning: {}", printable(warning)));
    }
}

fn print(prediction: &Prediction, args: &Args) -> anyhow::Result<()> {
    let Prediction { satellites, start, end, passes, .. } = prediction;
    let columns = [
        Column::text("Satellite"),
        Column::number("Number", 0),
        Column::text("Rise (UTC)"),
        Column::text("Culmination"),
        Column::text("Set"),
        Column::number("Minutes", 1),
        Column::number("Peak (°)", 1),
        Column::number("Nearest (km)", 0),
    ];
    let mut table = Table::new("passes", "", columns);
    for pass in passes {
        table.push(row![
            &pass.name,
            pass.number,
            pass.rise.map_or("already up".into(), utc),
            utc(pass.culminate),
            pass.set.map_or("still up".into(), utc),
            pass.duration_s / 60.0,
            pass.max_elevation_deg,
            pass.min_range_km,
        ]);
    }
    if !passes.is_empty() {
        output::line(format_args!("{table}\n"))?;
    }
    output::line(format_args!(
        "{} {} of {satellites} {} above {}° from {} to {} UTC.",
        passes.len(),
        if passes.len() == 1 { "pass" } else { "passes" },
        if *satellites == 1 { "satellite" } else { "satellites" },
        args.min_elevation,
        utc(*start),
        utc(*end),
    ))?;
    match args.start {
        None => output::line("The window opens at the file's newest epoch; --start moves it."),
        Some(_) => Ok(()),
    }
}

fn start_time(text: &str) -> anyhow::Result<Timestamp> {
    if text == "now" {
        return Ok(Timestamp::now());
    }
    text.trim()
        .parse()
        .map_err(|_| anyhow!("write a time with its zone, such as 2026-04-27T12:00:00Z"))
}

fn hours(text: &str) -> anyhow::Result<f64> {
    text.parse().ok().filter(|hours| *hours > 0.0).context("give a number above 0, such as 1.5")
}
