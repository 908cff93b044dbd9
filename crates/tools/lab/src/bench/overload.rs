//! Follows a relay of a loopback network through many circuits, and then a flood.
//!
//! The circuits show whether memory or descriptors leak. The flood shows whether a download goes on
//! while the relay is asked for more handshakes than it can do.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use pqntor_cell::{Cell, Command};
use pqntor_directory::Relay;
use pqntor_dirsync::fetch_once;
use pqntor_handshake::Suite;
use pqntor_host::Environment;
use pqntor_launch::{Machine, Plan, Testbed, Usage};
use pqntor_report::{Column, Table, row};
use pqntor_torrc::Config;
use pqntor_transport::{Connector, Target, Tcp};
use serde::Serialize;
use tokio::io::{AsyncWriteExt, sink};
use tokio::net::TcpStream;
use tokio::time::{MissedTickBehavior, interval};

use super::circuits::{Afterwards, build_many, start};

const CHECKPOINTS: usize = 4;
const STALLED_CONNECTIONS: usize = 1000;
const DOWNLOAD_TIME: Duration = Duration::from_secs(4);
const TICKS_PER_SECOND: u32 = 100;
/// The flood's circuits are destroyed once it has this many, so that it stays a flood of handshakes.
const FLOOD_CIRCUITS: u32 = 15_000;

/// How hard to press.
pub struct Settings {
    /// Circuits built and closed before the flood.
    pub circuits: usize,
    /// Requests for a circuit (CREATE cells) a second in the flood.
    pub flood_rate: u32,
}

/// What [`measure`] found.
#[derive(Serialize)]
pub struct Report {
    cpu: String,
    churn: Vec<Checkpoint>,
    quiet_mb_per_second: f64,
    flooded_mb_per_second: f64,
    flood_sent: u32,
    flood_answered: u64,
    flooded_peak_resident_mb: f64,
}

/// One node's resources after this many circuits have come and gone.
#[derive(Serialize)]
struct Checkpoint {
    circuits: usize,
    node: String,
    resident_mb: f64,
    descriptors: usize,
}

/// Starts the network of `plan`, and tells `progress` of each stage. The plan is a [`Plan::local`]
/// with three relays.
pub async fn measure(
    plan: Plan,
    settings: &Settings,
    progress: impl Fn(&str),
) -> anyhow::Result<Report> {
    let testbed = start(plan).await?;
    let churn = churn(&testbed, settings.circuits, &progress).await?;

    progress("Downloading, first alone and then while the guard is flooded...");
    let (guard, listing) = (testbed.network.node("guard")?, listing(&testbed).await?);
    let rate = async || {
        anyhow::Ok(
            testbed.download_for(DOWNLOAD_TIME).await? as f64 / 1e6 / DOWNLOAD_TIME.as_secs_f64(),
        )
    };
    let answered = async || {
        let counters = guard.controller().await?.counters().await?;
        counters["answers"]["hybrid"]["count"].as_u64().context("the guard counts no handshakes")
    };
    let (quiet_mb_per_second, before) = (rate().await?, answered().await?);
    let _stalled = stall(&listing).await?;
    let mut flood_sent = 0;
    let flooded_mb_per_second = tokio::select! {
        rate = rate() => rate?,
        failure = flood(&listing, settings.flood_rate, &mut flood_sent) => match failure? {},
    };
    Ok(Report {
        cpu: Machine::this().cpu,
        churn,
        quiet_mb_per_second,
        flooded_mb_per_second,
        flood_sent,
        flood_answered: answered().await? - before,
        flooded_peak_resident_mb: guard.usage()?.peak_resident_mb,
    })
}

/// Builds and closes circuits, and looks at each node but the authority from time to time.
async fn churn(
    testbed: &Testbed,
    circuits: usize,
    progress: impl Fn(&str),
) -> anyhow::Result<Vec<Checkpoint>> {
    let (mut controller, mut rows) = (testbed.controller().await?, Vec::new());
    for step in 1..=CHECKPOINTS {
        build_many(&mut controller, circuits / CHECKPOINTS, Afterwards::Close).await?;
        let circuits = circuits / CHECKPOINTS * step;
        progress(&format!("Built and closed {circuits} circuits..."));
        for node in testbed.network.nodes().iter().filter(|node| node.dir.is_none()) {
            let Usage { resident_mb, descriptors, .. } = node.usage()?;
            rows.push(Checkpoint { circuits, node: node.name.clone(), resident_mb, descriptors });
        }
    }
    rows.sort_by(|a, b| a.node.cmp(&b.node));
    Ok(rows)
}

/// The guard's address and keys, as any client would learn them.
async fn listing(testbed: &Testbed) -> anyhow::Result<Arc<Relay>> {
    let settings = Config::load(&testbed.network.node("client")?.torrc)?.directory_settings();
    let netdir = fetch_once(&Environment::system(), Arc::new(Tcp::default()), &settings).await?;
    netdir.by_name("guard").cloned().context("the guard is not listed")
}

/// Connections that begin a TLS record and never finish it.
async fn stall(relay: &Relay) -> anyhow::Result<Vec<TcpStream>> {
    let mut stalled = Vec::new();
    for _ in 0..STALLED_CONNECTIONS {
        let mut tcp = TcpStream::connect(relay.addresses[0]).await?;
        tcp.write_all(&[22, 3, 1, 0x10, 0, 1]).await?;
        stalled.push(tcp);
    }
    Ok(stalled)
}

/// Sends one sound request again and again, which costs the relay as much as fresh ones would.
async fn flood(relay: &Relay, rate: u32, sent: &mut u32) -> anyhow::Result<Infallible> {
    let connector = Connector::new(Environment::system(), Arc::new(Tcp::default()), None);
    let link = connector.connect(&Target::from(relay)).await?;
    let message =
        pqntor_cell::Extensions { congestion_control: true, ..Default::default() }.encode();
    let (id, rng) = (relay.ed25519_id.as_bytes(), &mut rand::rng());
    let (_, request) =
        pqntor_handshake::client_create(Suite::Hybrid, id, &relay.onion_keys, &message, rng)?;
    let body =
        &pqntor_cell::create::Create { handshake_type: Suite::Hybrid.handshake_type(), request }
            .encode();

    let (mut reader, mut writer) = tokio::io::split(link.stream);
    let sending = async {
        let mut ticks = interval(Duration::from_secs(1) / TICKS_PER_SECOND);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Burst);
        loop {
            ticks.tick().await;
            let mut cells = Vec::new();
            for _ in 0..rate / TICKS_PER_SECOND {
                *sent += 1;
                // Whoever opened a link numbers its circuits with the top bit set.
                let circuit = 1 << 31 | *sent;
                Cell { circuit, command: Command::CREATE_WIDE, body }.encode(&mut cells);
                if *sent > FLOOD_CIRCUITS {
                    let circuit = circuit - FLOOD_CIRCUITS;
                    Cell { circuit, command: Command::DESTROY, body: &[] }.encode(&mut cells);
                }
            }
            writer.write_all(&cells).await?;
            writer.flush().await?;
        }
    };
    let mut replies = sink();
    let ended: std::io::Result<u64> = tokio::select! {
        ended = sending => ended,
        ended = tokio::io::copy(&mut reader, &mut replies) => ended,
    };
    ended?;
    bail!("the guard closed the flood's link")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl Report {
    fn text(&self) -> String {
        let columns = [
            Column::text("Node"),
            Column::number("Circuits so far", 0),
            Column::number("Memory (MB)", 1),
            Column::number("Descriptors", 0),
        ];
        let mut table =
            Table::new("churn", format!("Circuits built and closed; {}", self.cpu), columns)
                .grouped();
        for Checkpoint { circuits, node, resident_mb, descriptors } in &self.churn {
            table.push(row![node.as_str(), *circuits as f64, *resident_mb, *descriptors as f64]);
        }
        let Self { quiet_mb_per_second: quiet, flooded_mb_per_second: flooded, .. } = self;
        format!(
            "{table}\nWith {STALLED_CONNECTIONS} stalled connections and {} CREATE cells at the guard, which answered {}:\n\
             a download kept {flooded:.0} of {quiet:.0} MB/s ({:.0}%), and the guard peaked at {:.0} MB.",
            self.flood_sent,
            self.flood_answered,
            100.0 * flooded / quiet,
            self.flooded_peak_resident_mb,
        )
    }
}
