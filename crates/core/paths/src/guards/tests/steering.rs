//! Attempts to move a client on to guards of somebody else's choice.

use std::collections::BTreeSet;

use pqntor_cell::create::DestroyReason;
use pqntor_cell::stream::EndReason;

use super::{first_hops, settled_client};
use crate::fixtures::{Fault, Network, guards, secs, settings};
use crate::guards::SAMPLE_SIZE;
use crate::guards::guard::Guard;
use crate::{Build, Rules, Settings};

#[test]
fn no_failure_further_along_moves_a_client_off_its_guard() {
    let faults = [
        Fault::Down,
        Fault::Frozen,
        Fault::RefusesCircuits(DestroyReason::CHANNEL_CLOSED),
        Fault::IgnoresCircuits,
        Fault::DestroysBuiltCircuits,
        Fault::RefusesStreams(EndReason::MISC),
        Fault::IgnoresStreams,
    ];
    for (fault, build) in
        faults.iter().flat_map(|it| [(it, Build::Telescoping), (it, Build::OnePass)])
    {
        let rules = Rules { build, ..Rules::default() };
        let settings = Settings { rules, keep_spares: true, ..settings() };
        let mut network = Network::with(settings, "g1 g2 g3 g4 m e1 e2");
        network.fail("e1 e2", *fault);
        assert!(network.fetch("a").is_err());
        network.run_for(secs(100));
        assert_eq!(first_hops(&network).len(), 1, "{fault:?} {build}");
    }
}

#[test]
fn a_network_that_blocks_each_guard_in_turn_gets_no_further_than_the_sample() {
    let (mut network, _) = settled_client();
    for user in 0..30 {
        if let Ok(circuit) = network.fetch(&user.to_string()) {
            network.fail(&network.path(circuit)[0], Fault::Down);
        }
        network.run_for(secs(20));
    }
    let contacted: BTreeSet<_> = first_hops(&network).into_iter().chain(network.probes).collect();
    assert_eq!(contacted.len(), SAMPLE_SIZE);
}

#[test]
fn a_guard_that_is_the_only_exit_gives_way_to_the_next() {
    let mut network = Network::new("g1 g2 g3 m");
    let guards = network.guards();
    network.publish(crate::fixtures::directory_with("g1 g2 g3 m", |relay| {
        if relay.nickname == guards[0] {
            relay.ports_v4 = pqntor_directory::PortSummary::all();
        }
    }));
    assert_eq!(network.fetch_path("a")[0], guards[1]);
}

#[test]
fn the_user_is_warned_once_of_a_guard_past_which_most_circuits_fail() {
    for build in [Build::Telescoping, Build::OnePass] {
        let settings = Settings { rules: Rules { build, ..Rules::default() }, ..settings() };
        let mut network = Network::with(settings, &(guards(3) + " m e"));
        network.fetch("first").unwrap();
        network.fail("e", Fault::Down);
        for _ in 0..6 {
            assert!(network.fetch("a").is_err());
        }
        let warnings: Vec<_> =
            network.warnings.iter().filter(|it| it.contains("steering")).collect();
        let start = format!("29 of 30 circuits through the guard {} ", network.guards()[0]);
        assert!(matches!(warnings[..], [only] if only.starts_with(&start)), "{warnings:?}");
    }
}

#[test]
fn half_is_not_unusual_and_a_long_good_record_hides_nothing_for_long() {
    let mut even = Guard::default();
    assert!((0..200).all(|n| even.count_build(n % 2 == 1).is_none()));

    let mut turned = Guard::default();
    (0..3000).for_each(|n| _ = turned.count_build(n % 10 == 0));
    let report = (0..300).find_map(|_| turned.count_build(true));
    assert_eq!(report, Some((136, 271)));
}
