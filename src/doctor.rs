//! `pqntor doctor`: what this host can do, or which hop of a node's network fails and why.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail};
use pqntor_clients::http::Url;
use pqntor_doctor::host::{self, EmulatedRoundTrip};
use pqntor_doctor::network::{self, Destination, Examination};
use pqntor_doctor::{Check, Report};
use pqntor_emulator::{Accuracy, available_congestion_controls, isolate, selftest};

use crate::exit::bad_input;
use crate::{address, control, output};

const ROUND_TRIP: Duration = Duration::from_millis(4);
const PINGS: usize = 25;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").multiple(true))]
pub struct Args {
    /// Check this node's network instead: which hop fails, and why
    #[arg(short = 'f', long, value_name = "TORRC", group = "subject")]
    torrc: Option<PathBuf>,
    /// Say at which step this onion address fails; with a client's torrc, any URL or HOST:PORT
    #[arg(long, value_name = "URL", group = "subject")]
    to: Option<Url>,
    /// Without a torrc, the running client that visits the address
    #[arg(long, value_name = "ADDR", default_value = control::USUAL, value_parser = address::parse)]
    #[arg(requires = "to", conflicts_with = "torrc")]
    control: SocketAddr,
    /// Try again for this long while there is a fault, as after a restart
    #[arg(long, value_name = "SECONDS", requires = "subject")]
    wait: Option<u16>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let report = Report::new(match (&args.torrc, &args.to) {
        (Some(torrc), _) => check_network(torrc, args)?,
        (None, Some(url)) => check_onion(url, args)?,
        (None, None) => check_host(),
    });
    if args.json {
        output::json(&report)?;
    } else {
        report.checks.iter().try_for_each(output::line)?;
    }
    match report.first_failure() {
        Some(Check { name, detail, .. }) => bail!("{name}: {detail}"),
        None => Ok(()),
    }
}

/// Call this before any thread starts, as the emulator requires.
fn check_host() -> Vec<Check> {
    let mut checks = host::checks(&available_congestion_controls());
    // The emulator comes last: its user namespace changes what the process may do.
    let trip = isolate().and_then(|()| selftest::round_trip(ROUND_TRIP, PINGS));
    checks.push(host::emulator(trip.map(|trip| EmulatedRoundTrip {
        set_ms: trip.set_ms,
        median_ms: trip.median_ms,
        allowed_lateness_us: Accuracy::MEDIAN_LIMIT_US,
    })));
    checks
}

#[tokio::main]
async fn check_network(torrc: &Path, args: &Args) -> anyhow::Result<Vec<Check>> {
    let examination = Examination::load(torrc, args.to.clone()).map_err(bad_input)?;
    for warning in examination.warnings() {
        output::note(format_args!("warning: {warning}"));
    }
    Ok(examination.run(args.patience()).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn check_onion(url: &Url, args: &Args) -> anyhow::Result<Vec<Check>> {
    let destination = Destination::of(url).map_err(bad_input)?.ok_or_else(|| {
        bad_input(anyhow!("{} is no onion address, so --to needs a client's -f TORRC", url.host()))
    })?;
    let mut controller = control::connect_for_onions(args.control).await?;
    Ok(network::visit(&mut controller, &destination, args.patience()).await?)
}

impl Args {
    fn patience(&self) -> Duration {
        Duration::from_secs(self.wait.unwrap_or(0).into())
    }
}
