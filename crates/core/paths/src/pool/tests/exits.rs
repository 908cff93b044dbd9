use pqntor_cell::stream::EndReason;

use crate::Answer;
use crate::fixtures::{Fault, Network, WEB, secs};

/// A client with a circuit that has served it, and that circuit's path.
fn client(names: &str) -> (Network, Vec<String>) {
    let mut network = Network::new(names);
    let path = network.fetch_path("a");
    (network, path)
}

#[test]
fn an_exit_that_cannot_serve_is_left_for_one_that_can() {
    use EndReason as Why;
    for reason in [Why::RESOLVEFAILED, Why::EXITPOLICY, Why::RESOURCELIMIT, Why::NOROUTE, Why::MISC]
    {
        let (mut network, path) = client("g m e1 e2");
        network.fail(&path[2], Fault::RefusesStreams(reason));
        for _ in 0..5 {
            assert_ne!(network.fetch_path("a")[2], path[2]);
        }
        assert_eq!(network.attachments, [1, 1, 2, 2, 2, 2, 2], "{reason}");
    }
}

#[test]
fn a_servers_own_refusal_is_final() {
    let (mut network, _) = client("g m e1 e2");
    network.fail("e1 e2", Fault::RefusesStreams(EndReason::CONNECTREFUSED));
    assert_eq!(network.fetch("a"), Err(EndReason::CONNECTREFUSED));
    assert_eq!((&network.attachments[..], network.pool.health()), (&[1, 1][..], Ok(())));
}

#[test]
fn hopeless_requests_share_a_few_circuits() {
    for (exits, circuits) in [("e1", 1), ("e1 e2", 2), ("e1 e2 e3 e4 e5", 3)] {
        let mut network = Network::new(&format!("g m {exits}"));
        network.fail(exits, Fault::RefusesStreams(EndReason::RESOURCELIMIT));
        for _ in 0..100 {
            assert_eq!(network.fetch("a"), Err(EndReason::RESOURCELIMIT));
        }
        assert_eq!((network.circuits.len(), network.attachments.len()), (circuits, 100 * circuits));
    }
}

#[test]
fn circuits_that_have_served_nobody_make_way_for_other_exits_in_time() {
    let (mut network, _) = client("g m e1 e2 e3 e4");
    network.fail("e1 e2 e3 e4", Fault::RefusesStreams(EndReason::RESOLVEFAILED));
    for _ in 0..2 {
        assert!(network.fetch("a").is_err());
        network.run_for(secs(31));
    }
    assert_eq!((network.circuits.len(), network.built()), (3, vec![1]));
}

#[test]
fn a_silent_middle_or_exit_is_left_after_twelve_seconds() {
    for (hop, fault) in [(1, Fault::Frozen), (2, Fault::Frozen), (2, Fault::IgnoresStreams)] {
        let (mut network, path) = client("g e1 e2 e3 e4");
        network.fail(&path[hop], fault);
        let start = network.now;
        assert!(!network.fetch_path("a").contains(&path[hop]));
        assert!((secs(12)..secs(13)).contains(&(network.now - start)));
        assert_eq!(network.circuits.len(), 2);
    }
}

#[test]
fn a_request_that_no_exit_answers_times_out_on_its_third_circuit() {
    let (mut network, _) = client("g m e");
    network.fail("e", Fault::IgnoresStreams);
    let start = network.now;
    assert_eq!(network.fetch("a"), Err(EndReason::TIMEOUT));
    assert_eq!((network.now - start).as_secs(), 12 + 12 + 25);
    assert_eq!(network.attachments, [1, 1, 2, 3]);
}

#[test]
fn one_slow_server_does_not_cost_a_circuit_that_serves_others() {
    let (mut network, _) = client("g m e");
    network.fail("e", Fault::IgnoresStreams);
    network.ask("a", WEB);
    network.run_for(secs(1));
    network.mend("e");
    network.fetch("a").unwrap();
    network.run_for(secs(20));
    assert_eq!((network.fetch("a"), network.circuits.len()), (Ok(1), 1));
}

#[test]
fn a_cut_stream_tries_six_circuits_unless_it_has_sent_data() {
    let (mut network, _) = client("g m e");
    let stream = network.ask("a", WEB);
    let answer = network.pool.answered(stream, Answer::Cut { has_sent_data: true });
    assert_eq!(answer, Err(EndReason::DESTROY));
    network.end(stream);

    network.fail("e", Fault::DestroysUsedCircuits);
    assert_eq!(network.fetch("a"), Err(EndReason::DESTROY));
    assert_eq!(network.attachments[2..], [2, 3, 4, 5, 6, 7]);
    assert!(network.pool.health().is_err());
}

#[test]
fn a_dead_relay_is_avoided_for_half_a_minute() {
    for fault in [Fault::Down, Fault::Frozen] {
        let (mut network, path) = client("g m e1 e2");
        network.fail(&path[2], fault);
        for round in 1..=2 {
            for user in 0..20 {
                network.fetch(&format!("{round} {user}")).unwrap();
            }
            assert_eq!(network.circuits.len(), 1 + 21 * round);
            network.run_for(secs(30));
        }
    }
}

#[test]
fn streams_share_each_trial_of_the_only_middle() {
    for (fault, seconds) in [(Fault::Down, 5), (Fault::Frozen, 115)] {
        let mut network = Network::with(
            crate::Settings {
                rules: crate::Rules { middles: "m".parse().ok(), ..Default::default() },
                ..crate::fixtures::settings()
            },
            "g m e",
        );
        network.fail("m", fault);
        let (start, streams) = (network.now, [(); 20].map(|()| network.ask("a", WEB)));
        assert!(streams.iter().all(|stream| network.wait_for(*stream) == Err(EndReason::MISC)));
        assert_eq!((network.circuits.len(), (network.now - start).as_secs()), (11, seconds));
    }
}
