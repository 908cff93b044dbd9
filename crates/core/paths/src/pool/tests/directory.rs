use pqntor_cell::stream::EndReason;
use pqntor_directory::Flags;

use super::with_spares;
use crate::fixtures::{Network, Outcome, WEB, directory, directory_with, secs, settings};
use crate::guards::Sample;
use crate::{Rules, Settings};

const RELAYS: &str = "g1 g2 m1 m2 e1 e2";

#[test]
fn a_delisted_relays_circuit_keeps_its_streams_and_takes_no_more() {
    for hop in 0..3 {
        let mut network = Network::new(RELAYS);
        let open = network.ask("a", WEB);
        network.wait_for(open).unwrap();
        network.publish(directory(RELAYS));
        let gone = network.fetch_path("a").remove(hop);
        assert_eq!(network.circuits.len(), 1);

        let rest: Vec<_> = RELAYS.split(' ').filter(|name| *name != gone).collect();
        network.publish(directory(&rest.join(" ")));
        assert!(!network.fetch_path("a").contains(&gone));
        network.run_for(secs(60));
        assert_eq!(network.built(), [1, 2]);
    }
}

#[test]
fn a_circuit_is_left_when_its_guard_or_its_exit_loses_that_standing() {
    for (hop, flags) in [(0, Flags::RUNNING), (2, Flags::BAD_EXIT)] {
        let mut network = Network::new(RELAYS);
        let demoted = network.fetch_path("a").remove(hop);
        network.publish(directory_with(RELAYS, |relay| {
            if relay.nickname == demoted {
                relay.flags = flags;
            }
        }));
        assert_ne!(network.fetch_path("a")[hop], demoted);
    }
}

#[test]
fn new_rules_replace_the_spares_and_a_new_timeout_does_not() {
    let mut network = with_spares(RELAYS);
    let patient = Settings { keep_spares: true, build_timeout: secs(90), ..settings() };
    network.decide(|pool| pool.set_settings(patient.clone()));
    network.run_for(secs(31));
    assert_eq!(network.built(), [1, 2]);

    let rules = Rules { exits: "e2".parse().ok(), ..Rules::default() };
    network.decide(|pool| pool.set_settings(Settings { rules, ..patient }));
    network.run_for(secs(1));
    assert_eq!(network.built(), [3, 4]);
}

#[test]
fn a_stream_waits_half_a_minute_for_a_first_directory() {
    let mut network = Network::without_directory(settings(), Sample::default(), 1);
    let early = network.ask("a", WEB);
    for reason in 0..29 {
        network.run_for(secs(1));
        network.decide(|pool| pool.set_directory(Err(reason.to_string())));
    }
    assert_eq!((network.streams[&early], network.refreshes), (Outcome::Waiting, 1));
    let late = network.ask("a", WEB);
    network.run_for(secs(1));
    assert_eq!(network.streams[&early], Outcome::Failed(EndReason::MISC));
    assert_eq!(network.pool.health(), Err("no usable directory: 28".into()));

    network.publish(directory(RELAYS));
    network.run_for(secs(1));
    assert_eq!(network.streams[&late], Outcome::Served(1));
}

#[test]
fn a_stream_with_no_path_fails_in_a_second_however_many_directories_come() {
    let mut network = Network::new("g e");
    let stream = network.ask("a", WEB);
    for _ in 0..4 {
        assert_eq!(network.streams[&stream], Outcome::Waiting);
        network.publish(directory("g e"));
        network.run_for(secs(1) / 4);
    }
    assert_eq!(network.streams[&stream], Outcome::Failed(EndReason::MISC));
}
