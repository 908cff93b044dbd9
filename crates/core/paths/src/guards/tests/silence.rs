use std::time::Duration;

use super::{confirmed, first_hops, settled_client};
use crate::fixtures::{Fault, Network, secs};

#[test]
fn a_frozen_guard_costs_seconds_whether_or_not_the_request_has_a_circuit() {
    for user in ["first", "another"] {
        let (mut network, [first, second, _]) = settled_client();
        network.fail(&first, Fault::Frozen);
        let start = network.now;
        assert_eq!(network.fetch_path(user)[0], second);
        assert!((secs(3)..secs(4)).contains(&(network.now - start)));
        assert_eq!(network.probes, [first]);
    }
}

#[test]
fn a_guard_that_is_frozen_from_the_start_is_left_before_its_build_is_late() {
    let mut network = Network::new("g1 g2 e");
    let (guards, start) = (network.guards(), network.now);
    network.fail(&guards[0], Fault::Frozen);
    network.publish(crate::fixtures::directory("g1 g2 m e"));
    assert_eq!(network.fetch_path("a"), [&guards[1], "m", "e"]);
    assert!(network.now - start < secs(7));
}

#[test]
fn a_frozen_guard_is_not_used_as_a_middle_either() {
    let mut network = Network::new("g1 g2 m e");
    network.fetch("first").unwrap();
    network.fail(&network.guards()[0], Fault::Frozen);
    network.fetch("first").unwrap();
    for user in 0..10 {
        network.fetch(&user.to_string()).unwrap();
    }
    assert_eq!(network.circuits.len(), 12);
}

#[test]
fn three_frozen_guards_are_left_within_a_minute() {
    let (mut network, primary) = settled_client();
    network.fail(&primary.join(" "), Fault::Frozen);
    let _ = network.fetch("first");
    let start = network.now;
    assert!(!primary.contains(&network.fetch_path("first")[0]));
    assert!(network.now - start < secs(20));
    // While the three get their second chance, no further guard learns of the client.
    assert_eq!(network.probes.iter().filter(|guard| !primary.contains(guard)).count(), 1);
}

#[test]
fn a_build_that_was_lost_in_a_freeze_is_not_held_against_the_guard_a_minute_later() {
    let (mut network, [first, ..]) = settled_client();
    network.fail(&first, Fault::Frozen);
    network.fetch("a").unwrap();
    network.mend(&first);
    network.run_for(secs(50));
    assert_eq!(network.fetch_path("b")[0], first);
    network.run_for(secs(10));
    assert!(network.pool.circuit(2).is_none());
    assert_eq!(network.fetch_path("c")[0], first);
}

#[test]
fn a_geostationary_client_builds_one_circuit_for_each_user_on_one_guard() {
    for millis in [600, 1200, 1500] {
        let mut network = Network::new("g1 g2 g3 m e");
        network.round_trip = Duration::from_millis(millis);
        for user in ["a", "b", "c"] {
            network.fetch(user).unwrap();
        }
        assert_eq!((network.circuits.len(), first_hops(&network).len()), (3, 1), "{millis} ms");
        assert!(network.probes.len() <= 1 && network.warnings.is_empty());
    }
}

#[test]
fn a_route_that_turns_slow_costs_no_request_and_no_guard() {
    let (mut network, [first, ..]) = settled_client();
    network.round_trip = Duration::from_millis(1500);
    for user in ["a", "b", "c"] {
        assert_eq!(network.fetch_path(user)[0], first);
    }
    assert!(network.circuits.len() <= 6, "{} circuits", network.circuits.len());
    assert_eq!(confirmed(&network), 1);
}

#[test]
fn a_guard_that_answers_probes_but_builds_nothing_is_passed_over() {
    let overloaded = pqntor_cell::create::DestroyReason::RESOURCELIMIT;
    for fault in [Fault::IgnoresCircuits, Fault::RefusesCircuits(overloaded)] {
        let (mut network, [first, second, _]) = settled_client();
        network.run_for(secs(1));
        network.fail(&first, fault);
        let start = network.now;
        assert_eq!(network.fetch_path("a")[0], second);
        assert!(network.now - start < secs(4));
    }
}

#[test]
fn a_slow_exit_draws_probes_at_doubling_intervals_and_an_idle_stream_none() {
    let mut network = Network::new("g m e");
    let idle = network.ask("a", crate::fixtures::WEB);
    network.wait_for(idle).unwrap();
    network.run_for(secs(60));
    assert!(network.probes.is_empty());

    network.fail("e", Fault::IgnoresStreams);
    network.ask("a", crate::fixtures::WEB);
    network.run_for(secs(5) - Duration::from_millis(1));
    assert_eq!(network.probes.len(), 3);
}
