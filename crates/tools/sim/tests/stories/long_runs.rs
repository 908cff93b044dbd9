//! Hours and months in the life of a network.

use jiff::SignedDuration;
use pqntor_sim::{Episode, Fault, Layout, LinkState, Schedule, Simulation, until};
use tokio::time::sleep;

use crate::{minutes, seconds};

#[tokio::test(start_paused = true)]
async fn ten_relays_and_three_clients_live_through_six_hours() {
    let net = Simulation::lay_out(1, Layout { guards: 7, exits: 3, clients: 3 });
    // At the usual rate, the handshakes of 8,000 probes would be most of the work.
    net["authority"].set("PQProbeInterval", "10 minutes");
    net.start_all().await;
    let guards = ["c0", "c1", "c2"].map(|client| net.guard_of(client).name().to_owned());
    let episode = |hour: u64, fault| Episode {
        fault,
        begins: minutes(60 * hour + 1),
        ends: minutes(60 * hour + 31),
    };
    let schedule = Schedule(vec![
        episode(1, Fault::Crash(guards[0].clone())),
        episode(2, Fault::Link("c1".into(), guards[1].clone(), LinkState::Cut)),
        episode(3, Fault::WrongClock("e0".into(), SignedDuration::from_hours(30))),
    ]);
    let browsing = async {
        for _ in 0..6 * 12 {
            sleep(minutes(5)).await;
            for client in net.clients() {
                assert_eq!(client.get(20_000).await, Ok(()), "{}", client.name());
            }
        }
    };
    tokio::join!(schedule.play(&net), browsing);

    for machine in net.machines() {
        assert_eq!(
            (machine.node().health(), machine.listed().len()),
            (Ok(()), 11),
            "{}",
            machine.name()
        );
    }
    assert_eq!(["c0", "c1", "c2"].map(|client| net.guard_of(client).name()), guards);
    for client in net.clients() {
        assert!(client.client().circuits().len() <= 5, "spent circuits are closed");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_stream_outlives_every_key_that_its_circuit_was_built_with() {
    let net = Simulation::start(2, Layout { guards: 2, exits: 1, clients: 1 }).await;
    let client = &net["c0"];
    let mut early = client.connect(pqntor_sim::SERVER, Some("early")).await.unwrap();
    let onion_key =
        || Some(client.node().directory.usable().ok()?.by_name("e0")?.onion_keys.clone());
    for _ in 0..3 {
        let old = onion_key();
        net.shift_clocks(SignedDuration::from_hours(24 * 15));
        until(minutes(30), || onion_key().filter(|new| Some(new) != old.as_ref())).await;
    }
    early.ask(1000, seconds(0)).await.unwrap();
    assert_eq!((early.finish().await, client.get(1000).await), (Ok(()), Ok(())));
}
