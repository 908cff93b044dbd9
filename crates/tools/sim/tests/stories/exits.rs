//! Exits that can't serve a stream, and relays that leave the consensus.

use pqntor_sim::{Failure, Layout, LinkState, SERVER, Simulation, until};
use tokio::time::timeout;

use crate::{minutes, seconds};

const TWO_EXITS: Layout = Layout { guards: 2, exits: 2, clients: 1 };

#[tokio::test(start_paused = true)]
async fn an_exit_that_cannot_resolve_a_name_is_left_for_one_that_can() {
    let net = Simulation::start(1, TWO_EXITS).await;
    net["e0"].break_resolver(true);
    for request in 0..40 {
        assert_eq!(net["c0"].get_as(Some(&(request % 8).to_string()), 1).await, Ok(()));
    }
    assert!(net["c0"].client().circuits().len() <= 2 * 8 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_no_exit_knows_burns_no_circuits() {
    let net = Simulation::start(2, TWO_EXITS).await;
    let client = &net["c0"];
    for _ in 0..100 {
        let refusal = client.connect("nowhere.test", None).await.err();
        assert_eq!(refusal, Some(Failure::Refused("Host unreachable".into())));
    }
    let newest = client.client().circuits().last().unwrap().id;
    assert!(newest <= 2 + 2, "two spares, and one circuit for each exit, but {newest} in all");
    assert_eq!(client.node().health(), Ok(()), "the fault is the name's");
}

#[tokio::test(start_paused = true)]
async fn a_frozen_exit_is_left_and_meanwhile_health_tells_of_it_only_if_there_is_no_other() {
    let net = Simulation::start(3, TWO_EXITS).await;
    let client = &net["c0"];
    let _held = client.connect(SERVER, None).await.unwrap();
    let exit = net.path_of("c0")[2];
    exit.freeze();
    assert_eq!(timeout(seconds(15), client.get(1)).await, Ok(Ok(())));
    assert_eq!(client.node().health(), Ok(()));

    net[if exit.name() == "e0" { "e1" } else { "e0" }].freeze();
    assert!(timeout(seconds(10), client.get(1)).await.is_err());
    assert!(client.node().health().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_relay_that_has_left_the_consensus_takes_no_new_stream_and_keeps_its_old_ones() {
    let net = Simulation::start(4, TWO_EXITS).await;
    let client = &net["c0"];
    let mut old = client.connect(SERVER, None).await.unwrap();
    let exit = net.path_of("c0")[2];
    client.set("MaxCircuitDirtiness", "1 day");
    net.set_link("authority", exit.name(), LinkState::Cut);
    until(minutes(25), || (!client.listed().contains(&exit.name().into())).then_some(())).await;

    let _new = client.connect(SERVER, None).await.unwrap();
    assert_eq!(exit.node().env.counters.streams.get(), 1);
    old.ask(1000, seconds(0)).await.unwrap();
    assert_eq!(old.finish().await, Ok(()));
}
