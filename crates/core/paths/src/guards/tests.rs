//! The guards' tests: the sample by itself, and then whole clients whose guards fail.

mod outages;
mod sample;
mod silence;
mod steering;

use std::collections::BTreeSet;

use crate::fixtures::{Network, guards};

/// A client among 30 guards that has used its first, and its three primary guards.
fn settled_client() -> (Network, [String; 3]) {
    let mut network = Network::new(&(guards(30) + " m1 m2 e1 e2"));
    network.fetch("first").unwrap();
    let primary = network.guards().try_into().unwrap();
    (network, primary)
}

fn first_hops(network: &Network) -> BTreeSet<String> {
    network.circuits.keys().map(|circuit| network.path(*circuit).remove(0)).collect()
}

fn confirmed(network: &Network) -> usize {
    network.saved.last().unwrap().1.confirmed.len()
}
