//! Circuits, transfers and memory of a three-hop network on loopback.
//!
//! With no delay between the nodes, the figures show what the router's own work costs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Context;
use pqntor_clients::Controller;
use pqntor_handshake::Suite;
use pqntor_launch::{Machine, Plan, Testbed, Usage};
use pqntor_paths::Build;
use pqntor_report::{Column, Sample, Table, row};
use serde::Serialize;

use super::circuits::{Afterwards, PATH, build_many, start};

const NODES: [&str; 4] = ["client", "guard", "middle", "exit"];

/// How much to measure.
pub struct Settings {
    /// With `build`, what [`Plan::set_handshake`] was given, for the report to name.
    pub suite: Suite,
    pub build: Build,
    /// Circuits built one by one. Five times as many are then built side by side.
    pub circuits: u16,
    /// How long to download. As many bytes are then uploaded.
    pub download_time: Duration,
    /// Circuits left open, with memory read at a tenth of them and at all. At least 10.
    pub idle_circuits: u16,
}

/// What [`measure`] found.
#[derive(Serialize)]
pub struct Report {
    cpu: String,
    suite: String,
    build: String,
    /// From the control port's order (EXTENDCIRCUIT) to its news of the circuit (BUILT).
    circuit_ms: pqntor_report::Summary,
    circuits_per_second: f64,
    download_mb_per_second: f64,
    upload_mb_per_second: f64,
    /// While downloading.
    cpu_seconds_per_gb: BTreeMap<&'static str, f64>,
    /// After the transfers.
    peak_resident_mb: BTreeMap<&'static str, f64>,
    /// At the middle relay.
    idle: Vec<Idle>,
}

/// A relay's cost with this many circuits open and silent.
#[derive(Serialize)]
struct Idle {
    circuits: usize,
    resident_mb: f64,
    /// These two are for the circuits added since the last row.
    kb_per_circuit: f64,
    cpu_us_per_circuit: f64,
}

/// Starts the network of `plan` twice, and tells `progress` of each stage. The plan is a
/// [`Plan::local`] with three relays.
pub async fn measure(
    plan: Plan,
    settings: &Settings,
    progress: impl Fn(&str),
) -> anyhow::Result<Report> {
    // The idle circuits get a network of their own, whose memory no transfer has touched.
    progress("Holding idle circuits...");
    let idle = hold_idle(&start(plan.clone()).await?, settings.idle_circuits.into()).await?;

    progress("Building circuits...");
    let testbed = start(plan).await?;
    let mut controller = testbed.controller().await?;
    // The first opens the links, which are no part of the figure.
    time_circuit(&mut controller).await?;
    let mut times = Vec::new();
    for _ in 0..settings.circuits {
        times.push(time_circuit(&mut controller).await?.as_secs_f64() * 1e3);
    }
    let (began, count) = (Instant::now(), 5 * usize::from(settings.circuits));
    build_many(&mut controller, count, Afterwards::Close).await?;
    let circuits_per_second = count as f64 / began.elapsed().as_secs_f64();
    drop(controller);

    progress("Downloading and uploading...");
    let (before, began) = (usages(&testbed)?, Instant::now());
    let bytes = testbed.download_for(settings.download_time).await?;
    let megabytes = bytes as f64 / 1e6;
    let (download_mb_per_second, after) =
        (megabytes / began.elapsed().as_secs_f64(), usages(&testbed)?);
    let per_gb =
        |name| (name, (after[name].cpu_seconds - before[name].cpu_seconds) / megabytes * 1e3);
    let began = Instant::now();
    testbed.post(bytes).await?;
    Ok(Report {
        upload_mb_per_second: megabytes / began.elapsed().as_secs_f64(),
        cpu: Machine::this().cpu,
        suite: settings.suite.to_string(),
        build: settings.build.to_string(),
        circuit_ms: Sample::new(times).context("no circuit was timed")?.summary(),
        circuits_per_second,
        download_mb_per_second,
        cpu_seconds_per_gb: NODES.map(per_gb).into(),
        peak_resident_mb: usages(&testbed)?
            .iter()
            .map(|(name, used)| (*name, used.peak_resident_mb))
            .collect(),
        idle,
    })
}

async fn time_circuit(controller: &mut Controller) -> anyhow::Result<Duration> {
    let began = Instant::now();
    let id = controller.build_circuit(&PATH).await?;
    let time = began.elapsed();
    controller.close_circuit(id).await?;
    Ok(time)
}

/// Leaves circuits open, after a hundred that open the links and warm the allocator.
async fn hold_idle(testbed: &Testbed, most: usize) -> anyhow::Result<Vec<Idle>> {
    let (mut controller, middle) = (testbed.controller().await?, testbed.network.node("middle")?);
    build_many(&mut controller, 100, Afterwards::Close).await?;
    let (mut rows, mut held, mut before) = (Vec::new(), 0, middle.usage()?);
    for circuits in [most / 10, most] {
        build_many(&mut controller, circuits - held, Afterwards::KeepOpen).await?;
        let (after, added) = (middle.usage()?, (circuits - held) as f64);
        rows.push(Idle {
            circuits,
            resident_mb: after.resident_mb,
            kb_per_circuit: (after.resident_mb - before.resident_mb) * 1e3 / added,
            cpu_us_per_circuit: (after.cpu_seconds - before.cpu_seconds) * 1e6 / added,
        });
        (held, before) = (circuits, after);
    }
    Ok(rows)
}

fn usages(testbed: &Testbed) -> anyhow::Result<BTreeMap<&'static str, Usage>> {
    NODES.into_iter().map(|name| Ok((name, testbed.network.node(name)?.usage()?))).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table().fmt(f)
    }
}

impl Report {
    fn table(&self) -> Table {
        let caption =
            format!("Three {} hops on loopback, built {}; {}", self.suite, self.build, self.cpu);
        let columns = [Column::text("Measure"), Column::number("Value", 2), Column::text("Unit")];
        let mut table = Table::new("network", caption, columns);
        table.push(row!["Circuit build, median", self.circuit_ms.median, "ms"]);
        table.push(row!["Circuits, 16 at a time", self.circuits_per_second, "a second"]);
        table.push(row!["Download", self.download_mb_per_second, "MB/s"]);
        table.push(row!["Upload, hashed on arrival", self.upload_mb_per_second, "MB/s"]);
        for name in NODES {
            table.push(row![
                format!("CPU of the {name}"),
                self.cpu_seconds_per_gb[name],
                "s per GB"
            ]);
        }
        for name in NODES {
            table.push(row![
                format!("Peak memory of the {name}"),
                self.peak_resident_mb[name],
                "MB"
            ]);
        }
        for Idle { circuits, resident_mb, kb_per_circuit, cpu_us_per_circuit } in &self.idle {
            table.push(row![format!("Middle with {circuits} idle circuits"), *resident_mb, "MB"]);
            table.push(row!["  memory for each one added", *kb_per_circuit, "kB"]);
            table.push(row!["  CPU for each one added", *cpu_us_per_circuit, "µs"]);
        }
        table
    }
}
