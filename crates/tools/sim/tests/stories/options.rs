//! Options that show only in what a node does on the network.

use pqntor_sim::{Layout, SERVER, Simulation};
use pqntor_transport::Usage;
use tokio::time::timeout;

use crate::minutes;

#[tokio::test(start_paused = true)]
async fn a_client_dials_ipv6_only_while_it_may() {
    let mut net = Simulation::new(1);
    let client = net.add_client("c0", "ClientUseIPv6 0");
    // The authority is down, and its second address leads to a port that we watch.
    let line = client.config().get("DirAuthority").unwrap().1[0].to_owned();
    client.set("DirAuthority", &line.replace("orport=", "ipv6=[::1]:6 orport="));
    let mut port = client.network().listen("[::1]:6".parse().unwrap(), Usage::Other).unwrap();
    client.start().unwrap();
    assert!(timeout(minutes(10), port.accept()).await.is_err());

    client.set("ClientUseIPv6", "1");
    assert!(timeout(minutes(10), port.accept()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_new_socks_policy_holds_for_the_next_connection() {
    let net = Simulation::start(2, Layout { guards: 2, exits: 1, clients: 1 }).await;
    net["c0"].set("SocksPolicy", "reject 127.0.0.0/255.0.0.0");
    assert!(net["c0"].connect(SERVER, None).await.is_err());
    net["c0"].set("SocksPolicy", "");
    assert_eq!(net["c0"].get(1).await, Ok(()));
}
