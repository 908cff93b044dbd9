//! Clocks that are wrong for a while, and the authority's signing key as the months pass.

use jiff::SignedDuration;
use pqntor_dirsync::Error;
use pqntor_sim::{Layout, LinkState, Machine, Simulation, until};
use tokio::time::{Instant, sleep, timeout};

use crate::directory_server::get;
use crate::{minutes, seconds};

/// From just over what nodes tolerate, to beyond the life of every key.
const ERRORS: [SignedDuration; 5] =
    [SignedDuration::from_secs(3610), hours(1), hours(5), hours(30), hours(24 * 100)];

const fn hours(count: i64) -> SignedDuration {
    SignedDuration::from_hours(count)
}

/// `c0` builds its circuits hop by hop, and `c1` in one pass.
async fn network() -> Simulation {
    let net = Simulation::lay_out(1, Layout { guards: 2, exits: 1, clients: 2 });
    net["c1"].set("PQBuild", "one-pass");
    net.start_all().await;
    net
}

/// Within a minute, each client gets an answer on a circuit that is built from now on.
async fn works(net: &Simulation) {
    let deadline = Instant::now() + minutes(1);
    for client in net.clients() {
        let earlier = client.client().circuits().iter().map(|circuit| circuit.id).max();
        for attempt in 0.. {
            let user = format!("{deadline:?} {attempt}");
            let stream =
                timeout(seconds(15), client.connect(pqntor_sim::SERVER, Some(&user))).await;
            let circuits = client.client().circuits();
            let is_new = circuits.iter().any(|it| it.streams > 0 && Some(it.id) > earlier);
            if matches!(stream, Ok(Ok(_))) && is_new {
                break;
            }
            assert!(Instant::now() < deadline, "{} has not recovered", client.name());
            sleep(seconds(1)).await;
        }
    }
}

/// A change at the authority reaches every relay, so none is stuck with a consensus that it holds.
async fn follows_the_authority(net: &Simulation) {
    let lists_all = |relay: &Machine| relay.listed().len() == net.relays().count();
    until(minutes(1), || net.relays().all(|relay| lists_all(relay)).then_some(())).await;
    net["e0"].crash().await;
    until(minutes(2), || (!lists_all(&net["g0"]) && !lists_all(&net["g1"])).then_some(())).await;
    net["e0"].start().unwrap();
    until(minutes(1), || net.relays().all(|relay| lists_all(relay)).then_some(())).await;
}

async fn signing_key(net: &Simulation) -> String {
    let consensus = get(net, "status-vote/current/consensus").await;
    consensus.lines().find(|line| line.starts_with("directory-signature")).unwrap().into()
}

async fn pass_days(net: &Simulation, days: i64) {
    net.shift_clocks(hours(24 * days));
    sleep(seconds(30)).await;
    works(net).await;
}

async fn one_clock_is_wrong_for_a_while(name: &str) {
    for (error, restarts) in ERRORS.into_iter().zip([false, true].into_iter().cycle()) {
        for (error, restarts) in [(error, restarts), (-error, !restarts)] {
            let net = network().await;
            net.note(&format!("{name} is wrong by {error:#}, and restarts: {restarts}"));
            net[name].shift_clock(error);
            sleep(seconds(40)).await;
            if restarts {
                net[name].restart().await;
            }
            sleep(seconds(40)).await;
            net[name].shift_clock(-error);
            works(&net).await;
            follows_the_authority(&net).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_network_recovers_once_the_authoritys_clock_is_right_again() {
    one_clock_is_wrong_for_a_while("authority").await;
}

#[tokio::test(start_paused = true)]
async fn the_network_recovers_once_the_only_exits_clock_is_right_again() {
    one_clock_is_wrong_for_a_while("e0").await;
}

#[tokio::test(start_paused = true)]
async fn a_client_recovers_once_its_clock_is_right_again() {
    one_clock_is_wrong_for_a_while("c1").await;
}

#[tokio::test(start_paused = true)]
async fn a_whole_network_that_was_ahead_recovers_with_no_file_deleted() {
    for (error, restarts) in [(5, true), (30, false), (24 * 100, false), (24 * 100, true)] {
        let net = network().await;
        net.note(&format!("ahead by {error} hours, and restarts: {restarts}"));
        net.shift_clocks(hours(error));
        sleep(seconds(30)).await;
        works(&net).await;
        net.shift_clocks(hours(-error));
        for machine in net.machines().filter(|_| restarts) {
            machine.restart().await;
        }
        works(&net).await;
        follows_the_authority(&net).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_authority_whose_clock_is_behind_says_so_and_keeps_serving_its_last_consensus() {
    let net = network().await;
    let (authority, path) = (&net["authority"], "status-vote/current/consensus");
    let last = get(&net, path).await;
    authority.shift_clock(hours(-24 * 30));
    sleep(minutes(15)).await;
    assert_eq!(get(&net, path).await, last);

    authority.restart().await;
    let problem = until(minutes(1), || authority.node().directory.fetch_problem().get()).await;
    assert!(matches!(problem, Error::AuthorityIsBehind { .. }), "{problem}");
    assert_eq!(get(&net, path).await, last);
}

#[tokio::test(start_paused = true)]
async fn only_the_authority_itself_can_take_a_client_back_to_an_earlier_consensus() {
    let net = network().await;
    let client = &net["c0"];
    net.shift_clocks(hours(30));
    sleep(minutes(1)).await;
    net.set_link("c0", "authority", LinkState::Cut);
    net.shift_clocks(hours(-30));
    sleep(minutes(5)).await;
    assert_eq!(net["g0"].listed().len(), 4);
    assert!(matches!(client.node().directory.usable(), Err(Error::HeldIsAhead { .. })));

    net.set_link("c0", "authority", LinkState::Up);
    works(&net).await;
}

#[tokio::test(start_paused = true)]
async fn no_consensus_lacks_a_relay_after_every_clock_has_jumped() {
    let net = network().await;
    let mut consensuses = net["authority"].node().directory.netdir();
    net["authority"].shift_clock(hours(24 * 20));
    sleep(seconds(2)).await;
    net.machines().skip(1).for_each(|machine| machine.shift_clock(hours(24 * 20)));
    let first = consensuses.wait_for(Option::is_some).await.unwrap().clone().unwrap();
    assert_eq!(first.relays().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_signing_key_changes_with_an_overlap_but_not_while_the_disk_is_full() {
    let net = network().await;
    let (authority, first) = (&net["authority"], signing_key(&net).await);
    pass_days(&net, 61).await;
    let second = signing_key(&net).await;
    assert_ne!(second, first);
    assert_eq!(get(&net, "keys/all").await.matches("dir-key-certification").count(), 2);

    authority.disk.set_full(true);
    net.shift_clocks(hours(24 * 100));
    sleep(minutes(1)).await;
    assert_eq!(net["c0"].get(1).await, Ok(()));
    assert_eq!(signing_key(&net).await, second);

    authority.disk.set_full(false);
    pass_days(&net, 1).await;
    let third = signing_key(&net).await;
    authority.restart().await;
    pass_days(&net, 1).await;
    assert!(third != second && signing_key(&net).await == third);
}

#[tokio::test(start_paused = true)]
async fn an_authority_that_has_lost_its_keys_does_not_start_with_new_ones() {
    let net = Simulation::new(1);
    let authority = &net["authority"];
    authority.disk.remove("keys/authority");
    authority.disk.remove("keys/authority-signing");
    let refusal = authority.start().unwrap_err().to_string();
    assert!(refusal.contains("keys/authority is missing"), "{refusal}");
}
