use pqntor_cell::create::DestroyReason;

use super::with_spares;
use crate::fixtures::{Fault, secs};

#[test]
fn a_request_takes_a_spare_which_is_then_replaced() {
    let mut network = with_spares("g m e");
    assert_eq!(network.built(), [1, 2]);
    let start = network.now;
    assert_eq!(network.fetch("a"), Ok(1));
    assert_eq!(network.now - start, network.round_trip);
    network.run_for(secs(1));
    assert_eq!((network.built(), network.fetch("a")), (vec![1, 2, 3], Ok(1)));

    network.decide(|pool| pool.new_identity());
    assert_eq!(network.fetch("a"), Ok(2));
}

#[test]
fn an_idle_client_renews_its_spares_each_half_hour_and_otherwise_sleeps() {
    let mut network = with_spares("g m e");
    network.run_for(secs(3700));
    assert_eq!(network.built(), [5, 6]);
    assert!(network.sweeps < 15 && network.probes.is_empty());
}

#[test]
fn spares_that_keep_failing_are_tried_slowly_and_return_with_the_relay() {
    let faults = [
        Fault::Down,
        Fault::Frozen,
        Fault::DestroysBuiltCircuits,
        Fault::RefusesCircuits(DestroyReason::REQUESTED),
    ];
    for fault in faults {
        let mut network = with_spares("g m e");
        network.fail("m", Fault::Down);
        network.run_for(secs(0));
        network.fail("m", fault);
        network.run_for(secs(600));
        assert!(
            (60..150).contains(&network.circuits.len()),
            "{fault:?} {}",
            network.circuits.len()
        );
        assert!(network.pool.circuits().count() < 20);

        network.mend("m");
        network.run_for(secs(11));
        assert_eq!(network.built().len(), 2, "{fault:?}");
    }
}

#[test]
fn spares_move_to_the_next_guard_with_the_request_that_finds_theirs_frozen() {
    let mut network = with_spares("g1 g2 m e");
    network.fail(&network.guards()[0], Fault::Frozen);
    network.fetch("a").unwrap();
    network.run_for(secs(1));
    let start = network.now;
    network.fetch("b").unwrap();
    assert_eq!(network.now - start, network.round_trip);
}
