//! `pqntor bench onion-flood`: a download from an onion service, through a flood of introductions.

use pqntor_handshake::Suite;
use pqntor_lab::bench::onion_flood::{self, Settings};
use pqntor_paths::Build;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Introductions a second
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1500))]
    rate: u32,
    /// How long the flood lasts, and the quiet download before it
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=15))]
    seconds: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &Args) -> anyhow::Result<()> {
    let settings = Settings { rate: args.rate, seconds: args.seconds };
    let plan = crate::up::local_plan(6, Suite::Hybrid, Build::Telescoping)?;
    let report = onion_flood::measure(plan, &settings, |stage| output::note(stage)).await?;
    if args.json { output::json(&report) } else { output::line(report) }
}
