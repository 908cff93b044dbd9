//! The parts of `reproduce` that other processes measure: the router's benchmark and its lab, and
//! the TLS study on an emulated link, which needs a process of its own.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use pqntor_lab::record::{Run, ScenarioRecord};
use pqntor_report::{Column, Page, Table, row};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::published::add_comparisons;
use crate::schedule::Effort;
use crate::tls::Connections;

pub const DELAY_MS: &str = "25";

/// The `pqntor` binary.
pub struct Router(PathBuf);

/// What `pqntor bench handshake --json` prints.
#[derive(Serialize, Deserialize)]
pub struct Bench {
    iterations: u32,
    warmup: u32,
    suites: BTreeMap<String, BTreeMap<String, Value>>,
}

pub struct Lab {
    /// Within the report's directory.
    pub folder: String,
    pub run: Run,
}

impl Router {
    /// Unless one is named, it is the one beside this program, or else the one on the path.
    pub fn find(named: Option<&Path>) -> anyhow::Result<Self> {
        let beside = env::current_exe().map(|own| own.with_file_name("pqntor"));
        let usual = beside.ok().filter(|path| path.exists()).unwrap_or("pqntor".into());
        let path = named.map_or(usual, Path::to_owned);
        let version = Command::new(&path).arg("--version").stdin(Stdio::null()).output();
        ensure!(
            version.is_ok_and(|output| output.stdout.starts_with(b"pqntor ")),
            "{} is not the router: build it with scripts/studies.sh, or name it with --pqntor",
            path.display()
        );
        Ok(Self(path))
    }

    pub fn bench(&self) -> anyhow::Result<Bench> {
        ask(Command::new(&self.0).args(["bench", "handshake"])).context("pqntor bench handshake")
    }

    /// Each run gets a new folder, so that no trials are ever overwritten.
    pub fn lab(&self, out: &Path, trials: u32) -> anyhow::Result<Lab> {
        let folder = jiff::Timestamp::now().strftime("lab-%Y%m%dT%H%M%SZ").to_string();
        let dir = std::path::absolute(out.join(&folder))?;
        let mut command = Command::new(&self.0);
        command.args(["lab", "run", "--trials", &trials.to_string(), "--out"]).arg(&dir);
        let asked = ask::<Value>(&mut command).context("pqntor lab run");
        // A run in which trials failed ends in an error too, and is a result all the same.
        match Run::load(&dir) {
            Ok(run) if run.manifest.finished.is_some() => Ok(Lab { folder, run }),
            loaded => asked.and(loaded.map(|run| Lab { folder, run }).map_err(Into::into)),
        }
    }
}

/// The classical and the post-quantum pair of level V, and the fastest classical pair.
pub fn delayed_tls(effort: Effort) -> anyhow::Result<Connections> {
    let only = "X25519 + Ed25519,P-521 + ECDSA-P-521,ML-KEM-1024 + ML-DSA-87";
    let mut command = Command::new(env::current_exe()?);
    command.args(["tls", "--delay", DELAY_MS, "--only", only, "--runs", "8", "--seconds"]);
    ask(command.arg(effort.pick("0.05", "1"))).context("pqntor-studies tls --delay")
}

fn ask<T: DeserializeOwned>(command: &mut Command) -> anyhow::Result<T> {
    let output = command.arg("--json").stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

impl Bench {
    pub fn add_to(&self, page: &mut Page) -> anyhow::Result<()> {
        page.section("The router's handshake benchmark");
        let Self { iterations, warmup, suites } = self;
        let caption = format!(
            "pqntor bench handshake: {iterations} handshakes after {warmup} to warm up, which is \
             the PQ-NTOR paper's method. Median times."
        );
        let steps = ["client_create", "server_reply", "client_finish", "full"];
        let times = ["Client creates µs", "Relay replies µs", "Client finishes µs", "Whole µs"];
        let times = times.map(|heading| Column::number(heading, 1));
        let columns = [&[Column::text("Suite")][..], &times, &[Column::number("A second", 0)]];
        let mut table = Table::new("bench-handshake", caption, columns.concat());
        for (suite, figures) in suites {
            let median =
                |step| figures.get(step).and_then(|stats| stats["median_us"].as_f64()).into();
            let rate = figures.get("per_second").and_then(Value::as_f64);
            table.push([row![suite], steps.map(median).to_vec(), row![rate]].concat());
        }
        page.table(&table);
        let papers = suites.get("unauth512").context("the benchmark left out unauth512")?;
        add_comparisons("bench", &papers.clone().into_iter().collect::<Vec<_>>(), page)
    }
}

impl Lab {
    pub fn add_to(&self, page: &mut Page) -> anyhow::Result<()> {
        page.section("The twelve topologies");
        page.paragraph(&format!(
            "The router builds circuits over the PQ-NTOR paper's topologies, {} for each suite. \
             The trials and the lab's own full report are in the folder {}.",
            self.run.manifest.settings.trials, self.folder
        ));
        pqntor_lab::report::add_digest(&self.run, page);
        page.table(&pqntor_lab::report::claims(&self.run));

        let settings = |one: &ScenarioRecord| {
            let row = json!({
                "delay_ms": one.path_rtt_ms.map(|round_trip| round_trip / 2.0),
                "bottleneck_mbit": one.bottleneck_mbit,
                "loss_percent": one.path_loss_percent,
            });
            (one.id.clone(), row)
        };
        let topologies = self.run.manifest.scenarios.iter().map(settings);

        let overhead = [500, 2000, 8000, 20_000, 35_786].map(|km| {
            let ms = 1e3 * pqntor_orbit::light_delay(km.into()).as_secs_f64();
            (format!("{km} km"), json!({ "one_way_ms": ms, "round_trip_ms": 2.0 * ms }))
        });
        add_comparisons("lab", &topologies.chain(overhead).collect::<Vec<_>>(), page)
    }
}
