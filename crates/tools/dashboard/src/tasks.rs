//! The tasks that keep [`Live`] up to date. Each runs until the dashboard is dropped.

use std::sync::Arc;
use std::time::Duration;

use pqntor_clients::Error;
use tokio::time::timeout;

use crate::circuits::{self, Client};
use crate::live::Live;
use crate::scrape::Scrape;
use crate::tick::ticks;

/// How long the control port has for one round of questions.
const PATIENCE: Duration = Duration::from_secs(3);

/// Scrapes one node for ever. Each has its own task, so that a silent one delays no other.
pub async fn watch_node(live: Arc<Live>, index: usize) {
    let (target, mut ticks) = (&live.subject.nodes[index], ticks());
    loop {
        ticks.tick().await;
        let outcome = Scrape::fetch(target).await.map_err(|error| error.to_string());
        let mut nodes = live.nodes.lock();
        let (node, mut history) = (&mut nodes[index], live.history.lock());
        match (node.is_down(), &outcome) {
            (false, Err(_)) => history.mark(format!("{} down", target.name)),
            (true, Ok(_)) => history.mark(format!("{} back", target.name)),
            _ => {}
        }
        node.record(outcome);
        if live.subject.client() == Some(index) {
            history.sample(node.latest().zip(node.last_second()));
        }
    }
}

/// Samples the emulated links, if there are any.
pub async fn watch_links(live: Arc<Live>) {
    let Some(stage) = &live.stage else { return };
    let mut ticks = ticks();
    loop {
        ticks.tick().await;
        stage.lock().sample();
    }
}

/// Asks the client for its circuits, and connects again whenever it has to.
pub async fn watch_client(live: Arc<Live>) {
    let (mut controller, mut ticks) = (None, ticks());
    loop {
        ticks.tick().await;
        let ask = async {
            let mut open = match controller.take() {
                Some(open) => open,
                None => live.subject.controller().await?,
            };
            let client = circuits::read(&mut open).await?;
            controller = Some(open);
            Ok(client)
        };
        let silent = |_| Err(Error::Peer("the control port does not answer".into()));
        let client =
            timeout(PATIENCE, ask).await.unwrap_or_else(silent).unwrap_or_else(Client::unreachable);
        *live.client.lock() = client;
    }
}

/// Builds a circuit about once a second, each in place of the last, so that there are times to show.
pub async fn keep_building(live: Arc<Live>) {
    let mut ticks = ticks();
    let mut controller = None;
    loop {
        ticks.tick().await;
        let Some(open) = &mut controller else {
            controller = live.subject.controller().await.ok();
            continue;
        };
        // No stream is put on a controller's circuit, so closing it cuts none.
        match open.build_circuit(&["purpose=controller"]).await {
            Ok(id) => {
                let last = live.timed_circuit.lock().replace(id);
                if let Some(last) = last {
                    let _ = open.close_circuit(last).await;
                }
            }
            Err(Error::Circuit(_) | Error::Refused { .. }) => {}
            Err(_) => (controller, *live.timed_circuit.lock()) = (None, None),
        }
    }
}
