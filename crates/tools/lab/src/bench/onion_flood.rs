//! Follows one download from an onion service of a loopback network, while that is flooded.
//!
//! Every introduction of the flood is sound, and a visitor waits for it and then stays, so each one
//! that the service answers costs it a circuit and keeps that in its memory.

mod crowd;

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Context;
use pqntor_clients::http::{self, Response};
use pqntor_clients::{Controller, Host, socks};
use pqntor_launch::{Machine, NodePlan, Plan, Role, Testbed};
use pqntor_onion::Address;
use pqntor_torrc::Config;
use serde::Serialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::crowd::Crowd;

/// The node that hosts the service.
const HOST: &str = "host";
const WARM_UP: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);

/// How hard to press.
pub struct Settings {
    /// Introductions a second.
    pub rate: u32,
    /// How long the flood lasts, and the quiet time before it.
    pub seconds: u32,
}

/// What [`measure`] found.
#[derive(Serialize)]
pub struct Report {
    cpu: String,
    seconds: u32,
    introductions_sent: usize,
    /// These two are the service's own counts.
    introductions_dropped: u64,
    visitors_met: u64,
    quiet_mb_per_second: f64,
    flooded_mb_per_second: f64,
    service_peak_resident_mb: f64,
}

/// Starts the network of `plan`, and tells `progress` of each stage. The plan is a [`Plan::local`]
/// with six relays.
pub async fn measure(
    mut plan: Plan,
    settings: &Settings,
    progress: impl Fn(&str),
) -> anyhow::Result<Report> {
    plan.nodes.push(NodePlan::new(HOST, Role::Client, Host::loopback()));
    let testbed = Testbed::start(plan).await?;
    let host = testbed.network.node(HOST)?;
    let mut controller = host.controller().await?;
    let published = timeout(PATIENCE, publish(&mut controller, &testbed)).await;
    let address = published.context("the service was not published in time")??;

    let count = settings.rate as usize * settings.seconds as usize;
    progress(&format!("Building the circuits of {count} visitors..."));
    let crowd = Crowd::gather(&Config::load(&host.torrc)?, &address, count).await?;

    progress("Downloading, first alone and then while the service is flooded...");
    let name = format!("pq.{address}");
    let stream = socks::connect(&Host::loopback(), testbed.socks, &name, 80, None).await?;
    let mut download =
        http::get(stream, &testbed.origin.url(&format!("/bytes/{}", 1u64 << 50))?).await?;
    let time = Duration::from_secs(settings.seconds.into());
    rate_of(&mut download, WARM_UP).await?;
    let quiet_mb_per_second = rate_of(&mut download, time).await?;
    let mut introductions_sent = 0;
    let flooded_mb_per_second = tokio::select! {
        rate = rate_of(&mut download, time) => rate?,
        never = crowd.flood(settings.rate, &mut introductions_sent) => match never {},
    };
    drop(download);
    // What is under way arrives.
    sleep(WARM_UP).await;
    let visitors = service(&mut controller).await?["visitors"].as_u64();
    Ok(Report {
        cpu: Machine::this().cpu,
        seconds: settings.seconds,
        introductions_sent,
        introductions_dropped: controller.counters().await?["refusals"]["onion_busy"]
            .as_u64()
            .unwrap_or(0),
        // One is the download's.
        visitors_met: visitors.context("the service counts no visitors")?.saturating_sub(1),
        quiet_mb_per_second,
        flooded_mb_per_second,
        service_peak_resident_mb: host.usage()?.peak_resident_mb,
    })
}

async fn publish(controller: &mut Controller, testbed: &Testbed) -> anyhow::Result<Address> {
    controller.command(&format!("ADD_ONION NEW:BEST Port=80,{}", testbed.origin.address())).await?;
    loop {
        let report = service(controller).await?;
        if let (Some(true), Some(address)) =
            (report["published"].as_bool(), report["address"].as_str())
        {
            return Ok(address.parse()?);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn service(controller: &mut Controller) -> anyhow::Result<Value> {
    Ok(serde_json::from_str::<Value>(&controller.get_info("pq/services").await?)?[0].clone())
}

/// Reads for this long, and gives the rate in MB/s.
async fn rate_of(download: &mut Response, time: Duration) -> anyhow::Result<f64> {
    let (start, mut bytes) = (Instant::now(), 0);
    while start.elapsed() < time {
        bytes += download.chunk().await?.context("the download ended early")?.len();
    }
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { quiet_mb_per_second: quiet, flooded_mb_per_second: flooded, .. } = self;
        write!(
            f,
            "{}\nOf {} introductions in {} s, the service answered {} and dropped {}.\n\
             An open stream kept {flooded:.1} of {quiet:.1} MB/s ({:.0}%), and the service peaked at {:.0} MB.",
            self.cpu,
            self.introductions_sent,
            self.seconds,
            self.visitors_met,
            self.introductions_dropped,
            100.0 * flooded / quiet,
            self.service_peak_resident_mb,
        )
    }
}
