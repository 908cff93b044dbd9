//! `pqntor bench handshake`: times the three steps of each suite.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Context;
use pqntor_handshake::Suite;
use pqntor_lab::bench::handshake::{self, Settings};

use crate::exit::bad_input;
use crate::output;

const MAX_RUNS: i64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The suites to time
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_values_t = Suite::ALL.to_vec())]
    suites: Vec<Suite>,
    /// Timed handshakes for each suite
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_RUNS))]
    iterations: u32,
    /// Untimed handshakes before those
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(0..=MAX_RUNS))]
    warmup: u32,
    /// Also write the statistics to FILE, one row for each suite and step
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
    let csv = args.csv.as_ref().map(|path| {
        let file = File::create(path).with_context(|| cannot_write(path));
        file.map(|file| (file, path)).map_err(bad_input)
    });
    let csv = csv.transpose()?;
    if cfg!(debug_assertions) {
        output::note("warning: this is a debug build; measure with one made by --release");
    }
    let Args { iterations, warmup, .. } = *args;
    let report = handshake::measure(&Settings { suites: args.suites.clone(), iterations, warmup })?;
    if let Some((file, path)) = csv {
        report.write_csv(file).with_context(|| cannot_write(path))?;
    }
    if args.json { output::json(&report) } else { output::line(report) }
}
