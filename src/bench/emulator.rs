//! `pqntor bench emulator`: how closely this host follows a link's settings.

use pqntor_lab::bench::emulator;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    pqntor_emulator::isolate()?;
    if cfg!(debug_assertions) {
        output::note("warning: this is a debug build; measure with one made by --release");
    }
    output::note("Measuring for about 20 s; the host should be idle.");
    let report = emulator::measure()?;
    if args.json { output::json(&report) } else { output::line(report) }
}
