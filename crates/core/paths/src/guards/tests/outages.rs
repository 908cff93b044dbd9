use std::collections::BTreeSet;

use super::{confirmed, first_hops, settled_client};
use crate::Settings;
use crate::fixtures::{Fault, Network, guards, secs, settings};
use crate::guards::SAMPLE_SIZE;

#[test]
fn a_client_that_was_offline_returns_to_its_primary_guards() {
    // Whichever guard is being probed when the network returns.
    for outage in (0..14).map(|n| secs(3 * n) / 2) {
        let (mut network, primary) = settled_client();
        network.set_offline(true);
        assert!(network.fetch("offline").is_err());
        network.run_for(outage);
        network.set_offline(false);
        network.run_for(secs(6));

        assert_eq!(network.fetch_path("online")[0], primary[0]);
        assert_eq!(first_hops(&network), primary.into());
        assert_eq!(confirmed(&network), 1);
    }
}

#[test]
fn an_hour_offline_costs_few_probes_and_none_outside_the_sample() {
    let (mut network, primary) = settled_client();
    network.set_offline(true);
    assert!(network.fetch("offline").is_err());
    network.run_for(secs(3600));
    assert_eq!(network.probes.iter().collect::<BTreeSet<_>>().len(), SAMPLE_SIZE);
    let of_others = network.probes.iter().filter(|guard| !primary.contains(guard)).count();
    assert!((350..400).contains(&of_others), "{of_others}");
    assert!((2000..2200).contains(&(network.probes.len() - of_others)));
}

#[test]
fn the_second_guard_stands_in_until_the_first_is_back() {
    let (mut network, [first, second, third]) = settled_client();
    network.fail(&first, Fault::Down);
    let start = network.now;
    assert_eq!(network.fetch_path("a")[0], second);
    assert!(network.now - start < secs(1));
    assert_eq!(network.guards(), [second, third, first.clone()]);

    network.run_for(secs(1));
    network.mend(&first);
    network.run_for(secs(31));
    assert_eq!(network.fetch_path("b")[0], first);
}

#[test]
fn a_guard_that_stays_down_is_tried_ever_less_often() {
    let (mut network, [first, ..]) = settled_client();
    network.fail(&first, Fault::Down);
    network.fetch("a").unwrap();
    let probes = [6, 90, 72, 90].map(|hours| {
        network.probes.clear();
        network.run_for(secs(hours * 3600));
        assert!(network.probes.iter().all(|guard| *guard == first));
        network.probes.len()
    });
    assert_eq!(probes, [40, 60, 18, 10]);
}

#[test]
fn a_fourth_guard_serves_only_while_all_three_are_down() {
    let (mut network, primary) = settled_client();
    network.fail(&primary.join(" "), Fault::Down);
    let fourth = network.fetch_path("a").remove(0);
    assert!(!primary.contains(&fourth));
    assert!(network.probes.iter().all(|guard| *guard == fourth || primary.contains(guard)));

    network.mend(&primary[0]);
    network.run_for(secs(31));
    assert_eq!(network.fetch_path("b")[0], primary[0]);
}

#[test]
fn without_guards_each_circuit_draws_its_first_hop_and_avoids_dead_ones() {
    let mut network =
        Network::with(Settings { use_guards: false, ..settings() }, &(guards(9) + " e"));
    network.fail("g1", Fault::Down);
    for user in 0..40 {
        network.fetch(&user.to_string()).unwrap();
    }
    assert!(first_hops(&network).len() > 6);
    assert_eq!(network.circuits.len(), 41);
    assert!(network.guards().is_empty() && network.probes.is_empty() && network.saved.is_empty());
}

#[test]
fn turning_guards_off_ends_the_probes_and_turning_them_on_leaves_the_other_circuits() {
    let (mut network, _) = settled_client();
    network.set_offline(true);
    assert!(network.fetch("a").is_err());
    network.decide(|pool| pool.set_settings(Settings { use_guards: false, ..settings() }));
    network.probes.clear();
    network.run_for(secs(60));
    assert!(network.probes.is_empty());

    network.set_offline(false);
    let unguarded = network.fetch("a").unwrap();
    network.decide(|pool| pool.set_settings(settings()));
    assert_ne!(network.fetch("a").unwrap(), unguarded);
}
