//! Which streams end when something stalls, and which must not.

use std::time::Duration;

use pqntor_sim::{Download, Failure, Layout, LinkState, Machine, SERVER, Simulation, until};
use tokio::time::{Instant, sleep, timeout};

use crate::{minutes, seconds};

const LAYOUT: Layout = Layout { guards: 2, exits: 1, clients: 1 };
const STEADY: Duration = Duration::from_millis(500);

async fn download(client: &Machine, len: u64, pause: Duration) -> Download {
    let mut download = client.connect(SERVER, None).await.unwrap();
    download.ask(len, pause).await.unwrap();
    download
}

/// Reads for this long, in which the download must not end.
async fn read_for(download: &mut Download, time: Duration) {
    assert_eq!(timeout(time, download.finish()).await.ok(), None);
}

fn refusals(machine: &Machine, cause: &str) -> u64 {
    machine.node().env.counters.refusals.lock().get(cause).copied().unwrap_or(0)
}

/// Freezes one hop of a download, and gives the time until both of its ends have been reset.
async fn time_to_reset(net: &Simulation, hop: usize) -> Duration {
    let mut download = download(&net["c0"], 100_000_000, STEADY).await;
    read_for(&mut download, seconds(30)).await;
    let (path, start) = (net.path_of("c0"), Instant::now());
    let exit = path[2].node().env.counters;
    assert!(exit.streams.get() > 0);
    path[hop].freeze();
    assert_eq!(timeout(minutes(5), download.finish()).await, Ok(Err(Failure::Reset)));
    until(seconds(1), || (hop == 2 || exit.streams.get() == 0).then_some(())).await;
    start.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_download_through_a_relay_that_stays_frozen_is_reset_at_both_ends() {
    for hop in 0..3 {
        let time = time_to_reset(&Simulation::start(1, LAYOUT).await, hop).await;
        assert!((seconds(120)..seconds(142)).contains(&time), "{time:?} for hop {hop}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_user_sets_how_long_a_frozen_relay_is_waited_for() {
    let net = Simulation::lay_out(1, LAYOUT);
    net.machines().for_each(|machine| machine.set("StallTimeout", "30"));
    net.start_all().await;
    let time = time_to_reset(&net, 1).await;
    assert!((seconds(30)..seconds(37)).contains(&time), "{time:?}");
}

#[tokio::test(start_paused = true)]
async fn busy_and_idle_streams_outlive_a_minutes_outage_or_freeze_anywhere() {
    let net = Simulation::start(1, LAYOUT).await;
    let mut idle = net["c0"].connect(SERVER, None).await.unwrap();
    let mut busy = download(&net["c0"], 12_000_000, STEADY).await;
    for machine in net.path_of("c0").into_iter().chain([&net["c0"]]) {
        net.set_uplink(machine.name(), LinkState::Silent);
        read_for(&mut busy, minutes(1)).await;
        net.set_uplink(machine.name(), LinkState::Up);
        read_for(&mut busy, seconds(5)).await;
        machine.freeze();
        read_for(&mut busy, minutes(1)).await;
        machine.thaw();
        read_for(&mut busy, seconds(5)).await;
    }
    assert_eq!(busy.finish().await, Ok(()));
    idle.ask(1000, Duration::ZERO).await.unwrap();
    assert_eq!(idle.finish().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_was_frozen_does_not_blame_those_who_waited_for_it() {
    let net = Simulation::lay_out(1, LAYOUT);
    net.machines().for_each(|machine| machine.set("StallTimeout", "1 hour"));
    net["e0"].set("StallTimeout", "10");
    net.start_all().await;
    let mut download = download(&net["c0"], 3_000_000, Duration::ZERO).await;
    // It has sent a window, and no acknowledgement has come yet.
    read_for(&mut download, Duration::from_millis(70)).await;
    net["e0"].freeze();
    read_for(&mut download, minutes(10)).await;
    assert!(download.received() > 0);
    net["e0"].thaw();
    assert_eq!(download.finish().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_idle_stream_lasts_for_hours_on_keepalives_alone() {
    let net = Simulation::lay_out(1, LAYOUT);
    net["authority"].set("PQProbeInterval", "1 hour");
    net.start_all().await;
    let mut idle = net["c0"].connect(SERVER, None).await.unwrap();
    sleep(minutes(5 * 60)).await;
    idle.ask(1000, Duration::ZERO).await.unwrap();
    assert_eq!(idle.finish().await, Ok(()));
    assert_eq!(net.machines().map(|it| refusals(it, "timeout")).sum::<u64>(), 0);
    let exit = net["e0"].node().env.counters;
    assert!(!exit.answers.lock().contains_key("fast"), "a neighbour probed with CREATE_FAST");
}

/// A network whose client has 8 MB for its queues, and an idle stream.
async fn with_little_memory() -> (Simulation, Download) {
    let net = Simulation::lay_out(1, LAYOUT);
    net["c0"].set("MaxMemInQueues", "8 MB");
    net.start_all().await;
    let idle = net["c0"].connect(SERVER, None).await.unwrap();
    (net, idle)
}

/// Starts downloads that nobody reads, one after another.
async fn paused(client: &Machine, count: usize, len: u64) -> Vec<Download> {
    let mut downloads = Vec::new();
    for _ in 0..count {
        downloads.push(download(client, len, Duration::ZERO).await);
        sleep(seconds(1)).await;
    }
    downloads
}

#[tokio::test(start_paused = true)]
async fn paused_readers_within_the_memory_limit_are_never_reset() {
    let (net, mut idle) = with_little_memory().await;
    // The first has all arrived, and waits only for its reader.
    let mut downloads = paused(&net["c0"], 1, 400_000).await;
    downloads.extend(paused(&net["c0"], 24, 1_500_000).await);
    sleep(minutes(30)).await;
    idle.ask(1000, Duration::ZERO).await.unwrap();
    for mut download in downloads.into_iter().chain([idle]) {
        assert_eq!(download.finish().await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_memory_limit_only_the_fullest_streams_are_reset() {
    let (net, mut idle) = with_little_memory().await;
    let _downloads = paused(&net["c0"], 60, 1_500_000).await;
    assert!((1..30).contains(&refusals(&net["c0"], "memory")));
    assert!(net["c0"].node().env.counters.queued_bytes.get() <= 8 << 20);
    idle.ask(1000, Duration::ZERO).await.unwrap();
    assert_eq!(idle.finish().await, Ok(()));
}
