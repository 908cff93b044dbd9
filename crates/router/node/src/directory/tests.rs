//! Whole directory networks on loopback, with streams in memory in the place of circuits.

mod network;
mod serving;

use std::fs;

use jiff::SignedDuration;
use pqntor_directory::{Error as Fault, Flags, Position, Query};

use self::network::{Network, until};
use super::*;

fn names(directory: &Directory) -> Vec<String> {
    let relays = directory.usable().map(|netdir| netdir.relays().to_vec()).unwrap_or_default();
    let mut names: Vec<_> = relays.iter().map(|relay| relay.nickname.clone()).collect();
    names.sort();
    names
}

/// Waits as a client does that cannot build a path.
async fn lists(directory: &Directory, expected: &[&str]) {
    until(|| {
        let is_listed = names(directory) == expected;
        if !is_listed {
            directory.refresh();
        }
        is_listed.then_some(())
    })
    .await;
}

fn to_1970() -> SignedDuration {
    Timestamp::UNIX_EPOCH.duration_since(Timestamp::now()) + SignedDuration::from_secs(9)
}

async fn refusal(directory: &Directory) -> Fault {
    until(|| match directory.fetch_problem() {
        Some(Error::Refused { cause, .. }) => Some(cause),
        _ => None,
    })
    .await
}

#[tokio::test]
async fn relays_that_start_before_their_authority_reach_a_client_with_their_roles() {
    let mut net = Network::new().await;
    net.stop_authority().await;
    let guard = net.relay("guard", "").await;
    let _exit = net.relay("exit", "ExitPolicy accept *:80, reject *:*").await;
    let client = net.client("");
    net.start_authority().await;
    lists(&client.directory, &["authority", "exit", "guard"]).await;

    let netdir = client.directory.usable().unwrap();
    let relay = |name| netdir.by_name(name).unwrap();
    assert_eq!(&relay("guard").onion_keys, guard.keys().onion.secret.public());
    assert_eq!(relay("guard").pq_id, Some(guard.keys().ids().pq));
    assert!(relay("guard").flags.contains(Flags::GUARD | Flags::STABLE | Flags::V2DIR));
    assert!(
        relay("exit").flags.contains(Flags::EXIT) && !relay("exit").flags.contains(Flags::GUARD)
    );
    assert!(relay("exit").ports_v4.allows(80) && !relay("exit").ports_v4.allows(81));
    assert_eq!(netdir.weight(relay("authority"), Position::Middle), 0);

    // A relay needs no prompting.
    until(|| (names(&guard.directory).len() == 3).then_some(())).await;
    assert_eq!(fetch_once(&client.config()).await.unwrap().relays().len(), 3);
}

#[tokio::test]
async fn a_stranger_is_told_the_line_that_admits_it_and_is_dropped_when_the_line_goes() {
    let mut net = Network::new().await;
    net.authority().set("PQAllowAnyRelay", "0");
    let relay = net.relay("stranger", "").await;
    let problem = until(|| relay.directory.listing_problem()).await.to_string();
    let id = relay.keys().ids().pq.to_string();
    assert!(problem.contains(&format!("PQAllowRelay {id}")), "{problem}");
    lists(&net.authority().directory, &["authority"]).await;

    net.authority().set("PQAllowRelay", &id);
    lists(&relay.directory, &["authority", "stranger"]).await;
    net.authority().set("PQAllowRelay", "");
    lists(&relay.directory, &["authority"]).await;
}

#[tokio::test]
async fn a_relay_that_cannot_be_reached_leaves_the_consensus_and_returns_by_itself() {
    let mut net = Network::new().await;
    let relay = net.relay("relay", "").await;
    lists(&relay.directory, &["authority", "relay"]).await;

    net.set_reachable(&relay, false);
    // An upload is followed by a probe, which spares the test the wait for the routine one.
    relay.set("ContactInfo", "moved");
    lists(&relay.directory, &["authority"]).await;
    net.set_reachable(&relay, true);
    lists(&relay.directory, &["authority", "relay"]).await;
}

#[tokio::test]
async fn rotated_onion_keys_are_published() {
    let mut net = Network::new().await;
    let mut relay = net.relay("relay", "").await;
    let client = net.client("");
    lists(&client.directory, &["authority", "relay"]).await;
    let old = relay.keys().onion.secret.public().clone();

    relay.rotate_onion_keys();
    let new = relay.keys().onion.secret.public().clone();
    assert_ne!(old, new);
    until(|| {
        client.directory.refresh();
        (client.directory.usable().ok()?.by_name("relay")?.onion_keys == new).then_some(())
    })
    .await;
}

#[tokio::test]
async fn the_stored_consensus_serves_while_the_authority_is_down_until_it_expires() {
    let mut net = Network::new().await;
    let mut client = net.client("");
    lists(&client.directory, &["authority"]).await;
    client.until_stored().await;
    net.stop_authority().await;

    client.restart().await;
    until(|| client.directory.fetch_problem()).await;
    assert_eq!(names(&client.directory), ["authority"]);

    client.clock.shift(SignedDuration::from_hours(25));
    assert!(matches!(client.directory.usable(), Err(Error::Local(Fault::Expired { .. }))));
    client.directory.netdir().wait_for(Option::is_none).await.unwrap();
}

#[tokio::test]
async fn a_client_can_renew_its_consensus_through_its_guard_alone() {
    let mut net = Network::new().await;
    let guard = net.relay("guard", "").await;
    let client = net.client("");
    lists(&client.directory, &["authority", "guard"]).await;
    client.directory.prefer(guard.keys().ids().rsa);
    client.set("DirAuthority", &net.authority_line(1));
    net.set_reachable(net.authority(), false);

    let _late = net.relay("late", "").await;
    lists(&client.directory, &["authority", "guard", "late"]).await;
}

#[tokio::test]
async fn an_authority_that_reboots_in_1970_relists_its_relays_in_a_later_consensus() {
    let mut net = Network::new().await;
    let mut relay = net.relay("relay", "").await;
    lists(&relay.directory, &["authority", "relay"]).await;
    let before = net.authority().directory.usable().unwrap().lifetime().valid_after;
    // It still answers probes, but uploads nothing more.
    relay.stop().await;

    net.stop_authority().await;
    net.authority().clock.shift(to_1970());
    net.start_authority().await;
    tokio::time::sleep(state::TICK).await;
    net.authority().clock.shift(SignedDuration::ZERO);
    let first = until(|| net.authority().directory.usable().ok()).await;
    assert!(first.by_name("relay").is_some());
    assert!(first.lifetime().valid_after > before);
}

#[tokio::test]
async fn a_relay_rejoins_an_authority_that_has_forgotten_it() {
    let mut net = Network::new().await;
    let relay = net.relay("relay", "").await;
    lists(&relay.directory, &["authority", "relay"]).await;
    net.stop_authority().await;
    fs::remove_file(net.authority().store.path().join(disk::FILE)).unwrap();
    net.authority().clock.shift(SignedDuration::from_mins(1));
    net.start_authority().await;
    lists(&net.authority().directory, &["authority", "relay"]).await;
}

#[tokio::test]
async fn a_relay_that_boots_in_1970_says_so_and_joins_once_its_clock_is_set() {
    let mut net = Network::new().await;
    let mut relay = net.stopped_relay("board", "");
    relay.clock.shift(to_1970());
    relay.start().await;
    let reason = relay.directory.usable().unwrap_err().to_string();
    assert!(reason.starts_with("the clock is wrong: it says 1970-01-01"), "{reason}");
    lists(&net.authority().directory, &["authority"]).await;

    relay.clock.shift(SignedDuration::ZERO);
    lists(&relay.directory, &["authority", "board"]).await;
}

#[tokio::test]
async fn a_consensus_from_the_future_or_the_past_is_refused_with_the_reason() {
    let mut net = Network::new().await;
    let mut client = net.stopped_client("");
    client.clock.shift(SignedDuration::from_hours(-2));
    client.start().await;
    assert!(matches!(refusal(&client.directory).await, Fault::NotYetValid { .. }));

    client.clock.shift(SignedDuration::from_hours(25));
    client.restart().await;
    assert!(matches!(refusal(&client.directory).await, Fault::Expired { .. }));
    assert!(client.directory.usable().unwrap_err().to_string().contains("expired"));
}

#[tokio::test]
async fn a_consensus_without_the_pinned_signature_needs_classical_trust() {
    let mut net = Network::new().await;
    let mut client = net.stopped_client("");
    client.set("PQAuthority", &format!("authority {}", pqntor_identity::PqId([7; 32])));
    client.start().await;
    assert!(matches!(
        refusal(&client.directory).await,
        Fault::Untrusted { option: "PQAuthority", .. }
    ));

    client.set("PQTrust", "classical");
    client.restart().await;
    lists(&client.directory, &["authority"]).await;
}

#[tokio::test]
async fn a_forged_or_rolled_back_consensus_is_refused_and_the_held_one_stays() {
    let mut net = Network::new().await;
    let consensus = |net: &Network| {
        let cache = net.authority().directory.0.documents.borrow().clone()?;
        Some(cache.answer(&Query::Consensus(Flavor::Microdesc)).concat())
    };
    let old = until(|| consensus(&net)).await;
    let _relay = net.relay("relay", "").await;
    let mut client = net.client("");
    lists(&client.directory, &["authority", "relay"]).await;
    client.until_stored().await;
    let forged = consensus(&net).unwrap().replace("r relay", "r evil");
    net.stop_authority().await;

    for (text, reason) in [(old, "rolled back"), (forged, "forged")] {
        client.set("DirAuthority", &net.authority_line(network::server_of(text).await));
        client.restart().await;
        assert!(refusal(&client.directory).await.to_string().contains(reason));
        assert_eq!(names(&client.directory), ["authority", "relay"]);
    }
}

#[tokio::test]
async fn an_altered_cache_file_is_not_believed_and_is_replaced() {
    let mut net = Network::new().await;
    let mut client = net.client("");
    lists(&client.directory, &["authority"]).await;
    client.until_stored().await;
    client.stop().await;
    net.stop_authority().await;
    let path = client.store.path().join(disk::FILE);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("r authority", "r evil")).unwrap();

    client.start().await;
    until(|| client.directory.fetch_problem()).await;
    assert!(matches!(client.directory.usable(), Err(Error::Unreachable { .. })));
    net.start_authority().await;
    lists(&client.directory, &["authority"]).await;
    until(|| (!fs::read_to_string(&path).unwrap().contains("r evil")).then_some(())).await;
}
