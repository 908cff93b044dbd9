use pqntor_cell::Cipher;
use pqntor_cell::create::DestroyReason;
use pqntor_protocol::Carriage;
use pqntor_protocol::circuit::Closure;

use super::with_spares;
use crate::CircuitPurpose::{self, Controller, General};
use crate::fixtures::{Fault, Network, WEB, secs, settings};
use crate::{Build, CircuitId, CircuitState, Error, Rules, Settings};

fn launch(network: &mut Network, names: &str, purpose: CircuitPurpose) -> CircuitId {
    let path = network.relays(names);
    let circuit = network.decide(|pool| pool.launch(Some(&path), purpose)).unwrap();
    network.run_for(secs(1));
    circuit
}

#[test]
fn the_client_uses_a_controllers_circuit_only_if_it_is_general_and_long_enough() {
    for (names, purpose, used) in
        [("m g e", General, 1), ("g m e", Controller, 2), ("g e", General, 2)]
    {
        let mut network = Network::new("g m e");
        launch(&mut network, names, purpose);
        assert_eq!(network.fetch("a"), Ok(used), "{names}");
    }
}

#[test]
fn a_controller_extends_a_circuit_and_puts_two_users_on_it() {
    let rules = Rules { build: Build::OnePass, ..Rules::default() };
    let mut network = Network::with(Settings { rules, ..settings() }, "g m e");
    let circuit = launch(&mut network, "g", General);
    let (a, b, rest) =
        (network.add_stream("a", WEB), network.add_stream("b", WEB), network.relays("m e"));
    assert_eq!(network.pool.attach(a, Some(circuit)), Err(Error::CircuitUnfit));
    network.decide(|pool| pool.extend(circuit, &rest)).unwrap();
    assert_eq!(network.pool.attach(a, Some(circuit)), Err(Error::CircuitUnfit));
    assert_eq!(network.pool.extend(circuit, &rest), Err(Error::CircuitUnfit));
    network.run_for(secs(1));

    for stream in [a, b] {
        network.decide(|pool| pool.attach(stream, Some(circuit))).unwrap();
        assert_eq!(network.wait_for(stream), Ok(circuit));
    }
    assert_eq!(network.path(circuit), ["g", "m", "e"]);
    assert_eq!(network.circuits[&circuit].path[2].carriage, Carriage::Telescoping);
    assert_eq!(network.pool.attach(a, None), Err(Error::StreamUnfit));
    assert_eq!(network.pool.extend(circuit, &rest), Err(Error::CircuitUnfit));
    assert_ne!(network.fetch("a").unwrap(), circuit);
}

#[test]
fn a_stream_stays_where_its_controller_put_it_until_it_times_out() {
    let mut network = with_spares("g m e1 e2");
    let circuit = launch(&mut network, "g e1", Controller);
    network.fail("e1", Fault::IgnoresStreams);
    let stream = network.add_stream("a", WEB);
    network.decide(|pool| pool.attach(stream, Some(circuit))).unwrap();
    network.run_for(secs(24));
    assert_eq!(network.attachments, [circuit]);
    network.run_for(secs(2));
    assert!(network.attachments.len() > 1);
}

#[test]
fn a_controllers_path_that_hangs_holds_up_no_stream_and_spoils_no_health() {
    let mut network = Network::new("g m e");
    network.fail("m", Fault::Frozen);
    let circuit = launch(&mut network, "g m e", General);
    network.mend("m");
    assert_eq!(network.fetch("a"), Ok(2));
    network.decide(|pool| pool.new_identity());
    network.run_for(secs(60));

    let CircuitState::Failed(closure) = &network.circuits[&circuit].state else { panic!() };
    assert_eq!(closure.cause, "at hop 2 (m): no answer in time");
    assert_eq!((network.pool.health(), network.warnings.len()), (Ok(()), 1));
}

#[test]
fn a_circuit_to_no_exit_proves_nothing() {
    let mut network = with_spares("g m1 m2 e");
    network.fail("e", Fault::Down);
    network.run_for(secs(30));
    launch(&mut network, "g m1 m2", General);
    assert_eq!(network.built().len(), 1);
    assert!(network.pool.health().is_err());
}

#[test]
fn closing_a_build_blames_nobody_and_its_stream_gets_another() {
    let mut network = Network::new("g m e");
    let (stream, closure) = (network.ask("a", WEB), Closure::local(DestroyReason::REQUESTED, ""));
    network.decide(|pool| pool.close(1, closure.clone())).unwrap();
    assert_eq!(network.wait_for(stream), Ok(2));
    assert!(network.warnings.is_empty() && network.probes.is_empty());
    assert_eq!(network.pool.close(1, closure), Err(Error::UnknownCircuit));
}

#[test]
fn a_controllers_circuit_is_kept_for_half_an_hour_after_its_last_stream() {
    let mut network = Network::new("g m e");
    let (circuit, stream) =
        (launch(&mut network, "g m e", Controller), network.add_stream("a", WEB));
    network.decide(|pool| pool.attach(stream, Some(circuit))).unwrap();
    network.end(stream);
    network.run_for(secs(1799));
    assert_eq!(network.built(), [circuit]);
    network.run_for(secs(1));
    assert!(network.built().is_empty());
}

#[test]
fn a_hop_too_many_changes_nothing() {
    let mut network = with_spares("g m e");
    network.decide(|pool| pool.hop_added(1, Cipher::Tor1));
    assert_eq!(network.built(), [1, 2]);
}

#[test]
fn there_is_a_limit_to_circuits() {
    let mut network = Network::new("g m e");
    let path = network.relays("g");
    let launched = (0..20_000).map_while(|_| network.pool.launch(Some(&path), Controller).ok());
    assert_eq!(launched.count(), 16_384);
    assert_eq!(network.pool.launch(None, General), Err(Error::TooManyCircuits));
}
