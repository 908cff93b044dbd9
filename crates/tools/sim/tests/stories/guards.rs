//! Which relays a client lets see its address, while they and its own network come and go.

use pqntor_sim::{Layout, LinkState, Machine, Simulation, until};
use tokio::time::{Instant, sleep, timeout};

use crate::{minutes, seconds};

const THREE_GUARDS: Layout = Layout { guards: 3, exits: 2, clients: 1 };

/// More guards than a client samples, which the authority seldom probes.
async fn many_guards(seed: u64) -> Simulation {
    let net = Simulation::lay_out(seed, Layout { guards: 22, exits: 1, clients: 1 });
    net["authority"].set("PQProbeInterval", "1 hour");
    net.start_all().await;
    net
}

/// The relays that one of the client's files names.
pub fn stored<'a>(net: &'a Simulation, client: &Machine, file: &str) -> Vec<&'a str> {
    let text = client.disk.text(file);
    let place = |relay: &Machine| text.find(&relay.ids.unwrap().rsa.to_string());
    let mut named: Vec<_> = net.relays().filter_map(|it| Some((place(it)?, it.name()))).collect();
    named.sort();
    named.into_iter().map(|(_, name)| name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_frozen_guard_costs_seconds_and_is_used_again_once_it_thaws() {
    let net = Simulation::start(1, THREE_GUARDS).await;
    let (client, guard) = (&net["c0"], net.guard_of("c0"));
    guard.freeze();
    assert_eq!(timeout(seconds(6), client.get(1000)).await, Ok(Ok(())));
    assert_eq!(timeout(seconds(1), client.get_as(Some("next"), 1000)).await, Ok(Ok(())));

    sleep(minutes(5)).await;
    guard.thaw();
    sleep(minutes(30)).await;
    client.client().new_identity();
    for user in ["a", "b", "c"] {
        client.get_as(Some(user), 1).await.unwrap();
    }
    assert_eq!(net.guard_of("c0").name(), guard.name());
}

#[tokio::test(start_paused = true)]
async fn a_path_of_geostationary_links_builds_through_one_guard() {
    let net = Simulation::lay_out(1, THREE_GUARDS);
    net.machines().for_each(|machine| net.set_delay(machine.name(), seconds(1) * 3 / 10));
    net.start_all().await;
    for user in ["a", "b", "c", "d"] {
        assert_eq!(net["c0"].get_as(Some(user), 100_000).await, Ok(()));
    }
    assert_eq!(stored(&net, &net["c0"], "guards").len(), 1);
    assert!(!net["c0"].log().contains("WARN"), "{}", net["c0"].log());
}

#[tokio::test(start_paused = true)]
async fn a_spell_offline_confirms_no_guard_and_entry_nodes_work_afterwards() {
    let net = many_guards(1).await;
    let (client, guard) = (&net["c0"], net.guard_of("c0").name());
    for outage in [LinkState::Cut, LinkState::Silent] {
        net.set_uplink("c0", outage);
        client.restart().await;
        for _ in 0..3 {
            assert!(client.get(1).await.is_err());
            let reason = client.node().health().unwrap_err();
            assert!(reason.contains("network may be down"), "{reason}");
        }
        net.set_uplink("c0", LinkState::Up);
        until(seconds(30), || client.node().health().ok()).await;
        assert_eq!(client.get(1).await, Ok(()));
        assert!(stored(&net, client, "guards").len() <= 2, "only a primary guard may stand in");
        assert_eq!(stored(&net, client, "guards")[0], guard);
    }

    let (confirmed, sample) =
        (stored(&net, client, "guards"), stored(&net, client, "guard-sample"));
    let mut guards = net.relays().map(|relay| relay.name()).filter(|name| name.starts_with('g'));
    let outsider = guards.find(|name| !sample.contains(name)).unwrap();
    client.set("EntryNodes", outsider);
    assert_eq!((client.get(1).await, net.guard_of("c0").name()), (Ok(()), outsider));
    assert_eq!((stored(&net, client, "guards"), sample.len()), (confirmed, 20));
}

#[tokio::test(start_paused = true)]
async fn a_network_that_blocks_guards_learns_of_no_more_than_the_sample() {
    let net = many_guards(2).await;
    let (client, sample) = (&net["c0"], stored(&net, &net["c0"], "guard-sample"));
    sample.iter().for_each(|guard| net.set_link("c0", guard, LinkState::Cut));
    net.take_contacts("c0");
    for _ in 0..10 {
        assert!(client.get(1).await.is_err());
        sleep(minutes(1)).await;
    }
    let tried = net.take_contacts("c0");
    assert!(tried.iter().all(|relay| sample.contains(relay)), "{tried:?}");

    net.set_link("c0", sample[10], LinkState::Up);
    until(minutes(4), || client.node().health().ok()).await;
    assert_eq!((client.get(1).await, net.guard_of("c0").name()), (Ok(()), sample[10]));
}

#[tokio::test(start_paused = true)]
async fn no_failure_further_along_moves_a_client_off_its_guard() {
    let net = Simulation::start(3, Layout { guards: 5, exits: 2, clients: 1 }).await;
    let (client, guard) = (&net["c0"], net.guard_of("c0").name());
    net.take_contacts("c0");
    for state in [LinkState::Silent, LinkState::Cut] {
        let beyond =
            net.relays().filter(|relay| relay.name() != guard && relay.name() != "authority");
        beyond.for_each(|relay| net.set_link(guard, relay.name(), state));
        // The authority is a middle of last resort.
        ["e0", "e1"].into_iter().for_each(|exit| net.set_link("authority", exit, state));
        for _ in 0..2 {
            assert!(client.get(1).await.is_err());
        }
    }
    assert_eq!(stored(&net, client, "guards"), [guard]);
    let others: Vec<_> = net.take_contacts("c0").into_iter().filter(|it| *it != guard).collect();
    assert!(
        others.len() <= 2,
        "only the other primary guards are asked for the directory: {others:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_fails_most_circuits_draws_one_warning() {
    let net = Simulation::start(4, THREE_GUARDS).await;
    let (client, guard) = (&net["c0"], net.guard_of("c0").name());
    let beyond =
        net.relays().filter(|relay| relay.name().starts_with('g') && relay.name() != guard);
    beyond.for_each(|relay| net.set_link(guard, relay.name(), LinkState::Cut));
    for user in 0..60 {
        client.get_as(Some(&user.to_string()), 1).await.unwrap();
        sleep(seconds(31)).await;
    }
    let warning = format!("circuits through the guard {guard} have failed");
    assert_eq!(client.log().matches(&warning).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn with_a_directory_a_client_asks_only_its_guards_and_one_cannot_withhold_it() {
    let net = Simulation::start(5, THREE_GUARDS).await;
    let (client, guard) = (&net["c0"], net.guard_of("c0").name());
    client.crash().await;
    net.take_contacts("c0");
    client.start().unwrap();
    // The guard works, and the authority finds it reachable, but it has stopped fetching.
    net[guard].shift_clock(jiff::SignedDuration::from_hours(-2));
    let (began, published) = (
        Instant::now(),
        net["authority"].node().directory.usable().unwrap().lifetime().valid_after,
    );
    let is_newer =
        || client.node().directory.usable().ok().filter(|it| it.lifetime().valid_after > published);
    until(minutes(30), is_newer).await;
    assert!(began.elapsed() > minutes(10));
    let contacts = net.take_contacts("c0");
    assert!(contacts.len() > 1 && contacts.iter().all(|it| it.starts_with('g')), "{contacts:?}");
}
