//! An exit serves only circuits that reach it from a listed relay.

use std::time::{Duration, Instant};

use pqntor_clients::{Controller, Host, socks};
use pqntor_launch::{Plan, Testbed};

async fn controller(testbed: &Testbed, name: &str) -> Controller {
    testbed.network.node(name).unwrap().controller().await.unwrap()
}

async fn until(mut is_ready: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !is_ready().await {
        assert!(began.elapsed() < Duration::from_secs(60));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Takes a circuit on to the exit and opens a stream on it, doing `meanwhile` once that is sent.
/// Gives the reason if the exit refuses it, after which the client must look for another circuit.
async fn stream_on(testbed: &Testbed, circuit: u64, meanwhile: impl Future) -> Result<(), String> {
    let mut client = controller(testbed, "client").await;
    client.subscribe(&["CIRC"]).await.unwrap();
    client.command(&format!("EXTENDCIRCUIT {circuit} exit")).await.unwrap();
    let built = format!("CIRC {circuit} BUILT");
    until(async || client.event().await.unwrap().starts_with(&built)).await;

    client.subscribe(&["STREAM"]).await.unwrap();
    let (proxy, port) = (testbed.socks, testbed.origin.address().port());
    tokio::spawn(async move {
        socks::connect(&Host::loopback(), proxy, "127.0.0.1", port, None).await.ok();
    });
    let (mut meanwhile, circuit) = (Some(meanwhile), circuit.to_string());
    loop {
        match client.event().await.unwrap().split(' ').collect::<Vec<_>>()[..] {
            ["STREAM", id, "NEW", ..] => {
                client.command(&format!("ATTACHSTREAM {id} {circuit}")).await.unwrap();
            }
            ["STREAM", _, _, on, ..] if on != circuit => {}
            ["STREAM", _, "SENTCONNECT", ..] => drop(meanwhile.take().unwrap().await),
            ["STREAM", _, "SUCCEEDED", ..] => return Ok(()),
            ["STREAM", _, "DETACHED", .., reason] => return Err(reason.into()),
            ["STREAM", _, "FAILED", .., reason] => panic!("the client gave up: {reason}"),
            _ => {}
        }
    }
}

async fn until_the_exit_lacks_the_middle(testbed: &Testbed) {
    let mut exit = controller(testbed, "exit").await;
    until(async || exit.get_info("ns/name/guard").await.is_ok()).await;
    until(async || exit.get_info("ns/name/middle").await.is_err()).await;
}

#[tokio::test]
async fn an_exit_serves_only_a_relay_that_is_listed_or_was_while_its_link_was_open() {
    let plan = Plan::local(env!("CARGO_BIN_EXE_pqntor").into(), 3);
    let mut testbed = Testbed::start(plan).await.unwrap();
    let mut client = controller(&testbed, "client").await;
    client.set_conf(&[("__LeaveStreamsUnattached", "1")]).await.unwrap();
    let mut circuits = [0; 4];
    for circuit in &mut circuits {
        *circuit = client.build_circuit(&["guard", "middle"]).await.unwrap();
    }
    assert_eq!(stream_on(&testbed, circuits[0], async {}).await, Ok(()));

    let mut authority = controller(&testbed, "authority").await;
    let allowed = authority.command("GETCONF PQAllowRelay").await.unwrap();
    let allowed: Vec<_> = allowed.iter().map(|line| line.split_once('=').unwrap()).collect();
    let [.., guard, _middle, exit] = allowed[..] else { panic!("{allowed:?}") };
    authority.set_conf(&[guard, exit]).await.unwrap();
    until_the_exit_lacks_the_middle(&testbed).await;
    assert_eq!(stream_on(&testbed, circuits[1], async {}).await, Ok(()));

    // To the restarted exit, the middle is a stranger with relay keys.
    testbed.network.stop("exit").await.unwrap();
    testbed.network.spawn("exit").unwrap();
    until(async || testbed.network.node("exit").unwrap().controller().await.is_ok()).await;
    until_the_exit_lacks_the_middle(&testbed).await;
    assert_eq!(stream_on(&testbed, circuits[2], async {}).await, Err("REASON=MISC".into()));

    let admit = async { authority.set_conf(&allowed).await.unwrap() };
    assert_eq!(stream_on(&testbed, circuits[3], admit).await, Ok(()));
}
