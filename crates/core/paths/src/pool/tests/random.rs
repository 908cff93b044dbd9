//! Random faults and requests. The network itself fails a test whose pool makes no progress.

use std::collections::HashMap;
use std::time::Duration;

use pqntor_cell::create::DestroyReason;
use pqntor_cell::stream::EndReason;
use pqntor_protocol::circuit::Closure;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{Fault, Network, Outcome, WEB, directory, secs, settings};
use crate::guards::Sample;
use crate::{Build, CircuitPurpose, CircuitState, Rules, Settings};

const SEEDS: u64 = 10;
const RELAYS: [&str; 8] = ["g1", "g2", "g3", "g4", "ge", "m", "e1", "e2"];
const FAULTS: [Fault; 9] = [
    Fault::Down,
    Fault::Frozen,
    Fault::RefusesCircuits(DestroyReason::RESOURCELIMIT),
    Fault::IgnoresCircuits,
    Fault::DestroysBuiltCircuits,
    Fault::RefusesStreams(EndReason::MISC),
    Fault::RefusesStreams(EndReason::RESOURCELIMIT),
    Fault::IgnoresStreams,
    Fault::DestroysUsedCircuits,
];

#[test]
fn whatever_happens_each_stream_is_settled_and_the_client_recovers() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut network = Network::without_directory(any_settings(rng), Sample::default(), seed);
        let mut users = Vec::new();
        for _ in 0..150 {
            disturb(&mut network, &mut users, rng);
            network.run_for(Duration::from_millis(*[0, 5, 50, 700, 6000].choose(rng).unwrap()));
            check_streams(&network, &users);
        }
        for (stream, outcome) in network.streams.clone() {
            if outcome != Outcome::Ended {
                let _ = network.wait_for(stream);
                network.end(stream);
            }
        }
        assert!(network.pool.circuits().all(|circuit| circuit.streams == 0));
        assert!(network.circuits.len() < 1000 && network.probes.len() < 1000);

        network.set_offline(false);
        network.mend(&RELAYS.join(" "));
        network.publish(directory(&RELAYS.join(" ")));
        network.run_for(secs(30));
        network.fetch("last").unwrap();
        assert_eq!(network.pool.health(), Ok(()));
    }
}

fn any_settings(rng: &mut StdRng) -> Settings {
    let build = *[Build::Telescoping, Build::OnePass].choose(rng).unwrap();
    let entries = rng.random_bool(0.2).then(|| "g1,m".parse().unwrap());
    Settings {
        rules: Rules { build, entries, ..Rules::default() },
        use_guards: rng.random_bool(0.9),
        keep_spares: rng.random(),
        max_dirtiness: secs(*[1, 600].choose(rng).unwrap()),
        ..settings()
    }
}

fn disturb(network: &mut Network, users: &mut Vec<u8>, rng: &mut StdRng) {
    let relay = *RELAYS.choose(rng).unwrap();
    let circuit = (network.circuits.len() as u64).saturating_sub(rng.random_range(0..3));
    match rng.random_range(0..24) {
        0..8 => {
            users.push(rng.random_range(0..4));
            network.ask(&users[users.len() - 1].to_string(), WEB);
        }
        8..10 if !users.is_empty() => network.end(rng.random_range(0..users.len() as u64)),
        10..13 => network.fail(relay, *FAULTS.choose(rng).unwrap()),
        13..15 => network.mend(relay),
        15 => network.set_offline(rng.random_bool(0.3)),
        16 => network.round_trip = Duration::from_millis(*[1, 20, 700].choose(rng).unwrap()),
        17 => network.decide(|pool| pool.set_settings(any_settings(rng))),
        18 => network.decide(|pool| pool.new_identity()),
        19 => _ = network.decide(|pool| pool.launch(None, CircuitPurpose::General)),
        20 => {
            let closure = Closure::local(DestroyReason::REQUESTED, "a controller closed it");
            let _ = network.decide(|pool| pool.close(circuit, closure));
        }
        21 if rng.random_bool(0.3) => network.decide(|pool| pool.set_directory(Err("old".into()))),
        _ => {
            let rest: Vec<_> = RELAYS.into_iter().filter(|name| *name != relay).collect();
            network.publish(directory(&rest.join(" ")));
        }
    }
}

/// Each circuit's count of streams is right, and no circuit has two users.
fn check_streams(network: &Network, users: &[u8]) {
    let (mut on_circuit, mut waiting) = (HashMap::<_, Vec<u8>>::new(), 0);
    for (outcome, user) in network.streams.values().zip(users) {
        match outcome {
            Outcome::Sent(id) | Outcome::Served(id) => {
                on_circuit.entry(*id).or_default().push(*user)
            }
            Outcome::Waiting => waiting += 1,
            Outcome::Failed(_) | Outcome::Ended => {}
        }
    }
    assert!(on_circuit.values().all(|users| users.iter().all(|user| *user == users[0])));
    let (built, building): (Vec<_>, Vec<_>) =
        network.pool.circuits().partition(|circuit| circuit.state == CircuitState::Built);
    for circuit in built {
        assert_eq!(circuit.streams, on_circuit.get(&circuit.id).map_or(0, Vec::len));
    }
    assert!(building.iter().map(|circuit| circuit.streams).sum::<usize>() <= waiting);
}
