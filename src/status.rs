//! `pqntor status`: whether a running client's requests would work, and its circuits, hop by hop.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use pqntor_clients::{Bootstrap, CircuitReport, Controller, Error, HealthReport, HopReport, Host};
use pqntor_report::{Column, Table, row};
use serde::Serialize;

use crate::{address, output};

/// Unlike an argument, the environment is hidden from other users.
pub const PASSWORD_VARIABLE: &str = "PQNTOR_CONTROL_PASSWORD";
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "If the control port wants a password, set PQNTOR_CONTROL_PASSWORD.")]
pub struct Args {
    /// The client's control port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9051", value_parser = address::parse)]
    control: SocketAddr,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Status {
    /// In percent.
    bootstrap: u8,
    summary: String,
    #[serde(flatten)]
    health: HealthReport,
    circuits: Vec<CircuitReport>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let status = tokio::time::timeout(PATIENCE, ask(args.control)).await.ok();
    let status =
        status.with_context(|| format!("no control port answers at {}", args.control))??;
    if args.json { output::json(&status) } else { output::line(status) }
}

async fn ask(address: SocketAddr) -> anyhow::Result<Status> {
    let stream = Host::loopback().connect(address).await;
    let stream = stream
        .map_err(|error| anyhow!("{error}; start `pqntor up`, or name a client with --control"))?;
    let password = std::env::var(PASSWORD_VARIABLE).ok();
    let mut controller = Controller::authenticate(stream, password.as_deref()).await.map_err(
        |error| match error {
            Error::NeedsPassword => anyhow!("{error}; put it in {PASSWORD_VARIABLE}"),
            _ => anyhow!("{address}: {error}"),
        },
    )?;
    let Bootstrap { percent, summary } = controller.bootstrap().await?;
    let circuits = controller.circuits().await.map_err(|error| match error {
        Error::Refused { code: 552, .. } => anyhow!("{address} is not pqntor's, but a stock tor's"),
        _ => error.into(),
    })?;
    let health = controller.health().await?;
    Ok(Status { bootstrap: percent, summary, health, circuits })
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bootstrapped {}%: {}", self.bootstrap, self.summary)?;
        match &self.health.reason {
            // A peer may have chosen some of the words, which must not steer a terminal.
            Some(reason) => write!(f, "\nNot usable: {}", reason.replace(char::is_control, " "))?,
            None => write!(f, "\nUsable.")?,
        }
        if self.circuits.is_empty() {
            return write!(f, "\nNo circuits.");
        }
        for circuit in &self.circuits {
            let state = circuit.build_us.map(|us| format!("built in {:.1} ms", milliseconds(us)));
            let state = state.as_deref().unwrap_or("being built");
            let plural = if circuit.streams == 1 { "" } else { "s" };
            write!(f, "\n\nCircuit {}, {state}, {} stream{plural}", circuit.id, circuit.streams)?;
            if !circuit.hops.is_empty() {
                write!(f, "\n{}", table(&circuit.hops).to_string().trim_end())?;
            }
        }
        Ok(())
    }
}

fn table(hops: &[HopReport]) -> Table {
    let mut columns = vec![Column::number("hop", 0)];
    columns.extend(
        ["relay", "suite", "PQ", "carriage", "authenticated by", "cipher"].map(Column::text),
    );
    columns.push(Column::number("ms", 1));
    let mut table = Table::new("hops", "", columns);
    for (index, hop) in hops.iter().enumerate() {
        table.push(row![
            index + 1,
            &*hop.nickname,
            &*hop.suite,
            if hop.pq { "yes" } else { "no" },
            &*hop.carriage,
            &*hop.authentication,
            &*hop.cipher,
            milliseconds(hop.build_us)
        ]);
    }
    table
}

fn milliseconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1000.0
}
