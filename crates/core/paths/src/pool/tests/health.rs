use pqntor_cell::stream::EndReason;
use pqntor_handshake::Suite;

use super::with_spares;
use crate::fixtures::{Fault, Network, WEB, secs, settings};
use crate::{Requirement, Rules, Settings};

#[track_caller]
fn assert_unhealthy(network: &Network, words: &str) {
    let health = network.pool.health();
    assert!(health.as_ref().is_err_and(|why| why.contains(words)), "{health:?}");
}

#[test]
fn a_client_is_healthy_from_its_first_spare_or_at_once_if_it_builds_none() {
    let mut network = Network::with(Settings { keep_spares: true, ..settings() }, "g m e");
    assert_unhealthy(&network, "no circuit has been built yet");
    assert!(!network.pool.has_built());
    network.run_for(secs(1));
    assert_eq!((network.pool.health(), network.pool.has_built()), (Ok(()), true));
    assert_eq!(Network::new("g m e").pool.health(), Ok(()));
}

#[test]
fn a_directory_with_no_path_is_named_and_logged_once() {
    let mut network = with_spares("g1 g2 m");
    network.run_for(secs(60));
    assert_unhealthy(&network, "no exit relay");
    assert_eq!(network.warnings.len(), 1);
    assert!((10..20).contains(&network.refreshes));
}

#[test]
fn a_client_that_is_only_for_onion_services_needs_no_exit_but_a_path() {
    let onions = || Settings { keep_spares: true, is_for_onions_only: true, ..settings() };
    let mut network = Network::with(onions(), "g m1 m2");
    network.run_for(secs(2 * 3600));
    assert_eq!((network.pool.health(), &network.warnings[..]), (Ok(()), &[][..]));

    let mut network = Network::with(onions(), "g m1 m2");
    network.fail("m1", Fault::Down);
    network.run_for(secs(10));
    assert_unhealthy(&network, "(m1): destroyed");

    let mut network = Network::with(onions(), "g m");
    network.run_for(secs(10));
    assert_unhealthy(&network, "no middle or rendezvous relay");
}

#[test]
fn each_fault_shows_within_ten_seconds_of_a_request_and_goes_with_its_cause() {
    let faults = [
        ("g", Fault::Down, "no guard answers"),
        ("g", Fault::Frozen, "no guard answers"),
        ("m", Fault::Down, "at hop 2 (m): destroyed"),
        ("m", Fault::Frozen, "at hop 2 (m): no answer yet"),
        ("e", Fault::Frozen, "at hop 3 (e): no answer yet"),
        ("e", Fault::RefusesStreams(EndReason::RESOURCELIMIT), "the exits refuse streams"),
    ];
    for (relay, fault, words) in faults {
        let mut network = with_spares("g m e");
        network.fail(relay, fault);
        let stream = network.ask("a", WEB);
        network.run_for(secs(10));
        assert_unhealthy(&network, words);

        network.end(stream);
        network.mend(relay);
        network.run_for(secs(21));
        assert_eq!(network.pool.health(), Ok(()), "{relay} {fault:?}");
    }
}

#[test]
fn one_served_stream_clears_the_exits() {
    let mut network = Network::new("g m e");
    network.fail("e", Fault::RefusesStreams(EndReason::HIBERNATING));
    assert!(network.fetch("a").is_err());
    assert_unhealthy(&network, "the exits refuse streams");
    network.mend("e");
    network.fetch("a").unwrap();
    assert_eq!(network.pool.health(), Ok(()));
}

#[test]
fn a_failed_build_does_not_count_while_another_circuit_works() {
    let mut network = Network::new("g m e");
    network.fetch("a").unwrap();
    let stream = network.ask("b", WEB);
    network.end(stream);
    let closure = pqntor_protocol::circuit::Closure::local(
        pqntor_cell::create::DestroyReason::TORPROTOCOL,
        "odd",
    );
    network.decide(|pool| pool.close(2, closure)).unwrap();
    assert_eq!(network.pool.problem(), Some("at hop 1 (g): odd"));
    network.run_for(secs(2));
    assert_eq!(network.pool.health(), Ok(()));
    network.decide(|pool| pool.new_identity());
    assert_unhealthy(&network, "no circuit works: at hop 1 (g): odd");
}

#[test]
fn an_outage_is_logged_once_for_each_guard_and_the_next_one_again() {
    let mut network = with_spares("g1 g2 g3 m e");
    for outages in 1..=2 {
        network.set_offline(true);
        network.run_for(secs(120));
        assert_eq!(network.warnings.len(), 3 * outages);
        network.set_offline(false);
        network.run_for(secs(20));
        assert_eq!(network.pool.problem(), None);
    }
}

#[test]
fn a_circuit_with_no_post_quantum_hop_draws_one_warning_unless_that_was_asked_for() {
    let usual = Suite::default();
    for (names, suite, got, warnings) in [
        ("gs ms es", usual, Suite::Ntor, 1),
        ("gs m es", usual, usual, 0),
        ("g m e", Suite::Ntor, Suite::Ntor, 0),
    ] {
        let rules = Rules { suite, require: Requirement::None, ..Rules::default() };
        let mut network = Network::with(Settings { rules, ..settings() }, names);
        for user in ["a", "b"] {
            let circuit = network.fetch(user).unwrap();
            assert_eq!(
                (network.circuits[&circuit].suite(), network.warnings.len()),
                (got, warnings)
            );
        }
    }
}
