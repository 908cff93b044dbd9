//! What the authority publishes for onion services, over hours and restarts.

use jiff::SignedDuration;
use pqntor_directory::{Lifetime, SharedRandom};
use pqntor_sim::{Machine, until};
use tokio::time::sleep;

use crate::directory::{lists, small_network};
use crate::{minutes, seconds};

fn lifetime(machine: &Machine) -> Lifetime {
    machine.node().directory.usable().unwrap().lifetime()
}

fn values(machine: &Machine) -> SharedRandom {
    machine.node().directory.usable().unwrap().shared_random()
}

#[tokio::test(start_paused = true)]
async fn shared_random_values_outlast_a_restart_and_change_with_the_run() {
    let net = small_network().await;
    let authority = &net["authority"];
    let (first, dated) = (values(authority), lifetime(authority).valid_after);
    assert!(first.previous.is_some() && first.current.is_some() && first.previous != first.current);

    sleep(minutes(5)).await;
    authority.restart().await;
    until(seconds(10), || authority.node().directory.usable().ok()).await;
    let late = lifetime(authority).valid_after.duration_since(dated).as_secs();
    assert!((1..5).contains(&late), "a stock service's revision counter would fall by {late} s");
    assert_eq!(values(authority), first);

    // A simulation begins with a run, which lasts four hours.
    net.shift_clocks(SignedDuration::from_mins(230));
    sleep(minutes(2)).await;
    assert_eq!(lifetime(authority).valid_after.as_second() % 14_400 / 60, 230);
    assert_eq!(values(&net["relay"]), first);

    authority.crash().await;
    sleep(minutes(10)).await;
    authority.start().unwrap();
    let second = until(minutes(1), || Some(values(&net["relay"])).filter(|it| *it != first)).await;
    assert_eq!(second.previous, first.current);
    assert!(second.current.is_some() && second.current != first.current);
}

#[tokio::test(start_paused = true)]
async fn our_nodes_outlast_an_expiry_that_is_meant_for_stock_clients() {
    let net = small_network().await;
    let relay = &net["relay"];
    net["authority"].set("V3AuthNIntervalsValid", "6");
    sleep(minutes(11)).await;
    let Lifetime { valid_after, valid_until, .. } = lifetime(relay);
    assert_eq!(valid_until.duration_since(valid_after), SignedDuration::from_hours(1));
    assert!(!net["authority"].log().contains("V3AuthNIntervalsValid"), "no old relay is listed");

    net["authority"].crash().await;
    relay.shift_clock(SignedDuration::from_hours(23));
    relay.restart().await;
    lists(relay, &["authority", "relay"]).await;
    relay.shift_clock(SignedDuration::from_hours(2));
    assert!(relay.node().directory.usable().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_client_that_fetches_early_renews_within_half_an_interval_and_still_from_its_guard() {
    let mut net = small_network().await;
    net.add_relay("exit", "ExitPolicy accept *:*").start().unwrap();
    lists(&net["relay"], &["authority", "exit", "relay"]).await;
    let client = net.add_client("early", "FetchDirInfoEarly 1");
    client.start().unwrap();
    until(minutes(1), || client.node().health().ok()).await;
    net.take_contacts("early");
    for _ in 0..60 {
        sleep(minutes(1)).await;
        let stale_for = client.now().duration_since(lifetime(&client).fresh_until);
        assert!(stale_for.as_secs() <= 305, "{stale_for:?}");
    }
    assert!(!net.take_contacts("early").contains(&"authority"));
}
