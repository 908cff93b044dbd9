//! `pqntor status`: whether a running client's requests would work, and its circuits, hop by hop.

use std::fmt;
use std::net::SocketAddr;

use anyhow::{Context, anyhow};
use pqntor_clients::{
    Bootstrap, CircuitReport, Error, HealthReport, HopReport, PortReport, ServiceReport,
};
use pqntor_report::{Column, Table, row};
use serde::Serialize;

use crate::control::{self, PATIENCE, plain};
use crate::{address, output};

#[derive(clap::Args)]
#[command(after_help = control::PASSWORD_HELP)]
pub struct Args {
    /// The client's control port
    #[arg(long, value_name = "ADDR", default_value = control::USUAL, value_parser = address::parse)]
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
    /// The onion services that the node hosts.
    services: Vec<ServiceReport>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let status = tokio::time::timeout(PATIENCE, ask(args.control)).await.ok();
    let status =
        status.with_context(|| format!("no control port answers at {}", args.control))??;
    if args.json { output::json(&status) } else { output::line(status) }
}

async fn ask(address: SocketAddr) -> anyhow::Result<Status> {
    let mut controller = control::connect(address).await?;
    let Bootstrap { percent, summary } = controller.bootstrap().await?;
    let circuits = controller.circuits().await.map_err(|error| match error {
        Error::Refused { code: 552, .. } => anyhow!("{address} is not pqntor's, but a stock tor's"),
        _ => error.into(),
    })?;
    let health = controller.health().await?;
    let services = match controller.services().await {
        // The first release hosts none.
        Err(Error::Refused { code: 552, .. }) => Vec::new(),
        services => services?,
    };
    Ok(Status { bootstrap: percent, summary, health, circuits, services })
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bootstrapped {}%: {}", self.bootstrap, self.summary)?;
        match &self.health.reason {
            Some(reason) => write!(f, "\nNot usable: {}", plain(reason))?,
            None => write!(f, "\nUsable.")?,
        }
        self.services.iter().try_for_each(|service| write!(f, "\n\n{}", describe(service)))?;
        if self.circuits.is_empty() {
            return write!(f, "\nNo circuits.");
        }
        for circuit in &self.circuits {
            let state = circuit.build_us.map(|us| format!("built in {:.1} ms", milliseconds(us)));
            let state = state.as_deref().unwrap_or("being built");
            let plural = if circuit.streams == 1 { "" } else { "s" };
            write!(f, "\n\nCircuit {}, {state}, {} stream{plural}", circuit.id, circuit.streams)?;
            if let Some(onion) = &circuit.onion {
                let side =
                    if circuit.purpose.starts_with("HS_SERVICE") { "a visitor of " } else { "" };
                write!(f, "\nJoined to {side}{}: {}", onion.address, onion.protection)?;
            } else if circuit.purpose.starts_with("HS_") {
                write!(f, ", for onion services")?;
            }
            if !circuit.hops.is_empty() {
                write!(f, "\n{}", table(&circuit.hops).to_string().trim_end())?;
            }
        }
        Ok(())
    }
}

fn describe(service: &ServiceReport) -> String {
    let remark = |text: &Option<String>| {
        text.as_deref().map(|text| format!(" ({})", plain(text))).unwrap_or_default()
    };
    let state = if service.published { "published" } else { "not published" };
    let mut text = format!("Service {}: {state}{}", service.address, remark(&service.reason));
    for PortReport { port, target, problem } in &service.ports {
        text += &format!("\n  port {port} goes to {}{}", plain(target), remark(problem));
    }
    text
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
