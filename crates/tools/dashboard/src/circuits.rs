//! The client's circuits and settings, from its control port.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use pqntor_launch::{CircuitReport, Controller, Error};
use serde::Serialize;
use tokio::time::timeout;

use crate::live::{Live, ticks};

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_SHOWN: usize = 40;

#[derive(Clone, Default, Serialize)]
pub struct Client {
    suite: Option<String>,
    build: Option<String>,
    /// Those with streams first, and then the newest.
    circuits: Vec<CircuitReport>,
    count: Option<usize>,
    problem: Option<String>,
}

/// Asks for ever, and connects again whenever it has to.
pub async fn watch(live: Arc<Live>) {
    let (mut controller, mut ticks) = (None, ticks());
    loop {
        ticks.tick().await;
        let ask = async {
            let mut open = match controller.take() {
                Some(open) => open,
                None => live.subject.controller().await?,
            };
            let client = read(&mut open).await?;
            controller = Some(open);
            Ok(client)
        };
        let silent = |_| Err(Error::Peer("the control port does not answer".into()));
        let failed =
            |error: Error| Client { problem: Some(error.to_string()), ..Client::default() };
        let client = timeout(PATIENCE, ask).await.unwrap_or_else(silent).unwrap_or_else(failed);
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

pub async fn read(controller: &mut Controller) -> Result<Client, Error> {
    let mut circuits = controller.circuits().await?;
    let count = Some(circuits.len());
    circuits.sort_by_key(|circuit| Reverse((circuit.streams > 0, circuit.id)));
    circuits.truncate(MAX_SHOWN);
    let options = controller.command("GETCONF PQSuite PQBuild").await?;
    let option =
        |name| options.iter().find_map(|line| line.strip_prefix(name)).map(str::to_lowercase);
    let (progress, summary) = controller.bootstrap().await?;
    let problem = (progress < 100).then_some(summary);
    Ok(Client { suite: option("PQSuite="), build: option("PQBuild="), circuits, count, problem })
}
