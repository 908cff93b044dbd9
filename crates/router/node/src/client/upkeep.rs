//! Keeps spare circuits ready, and closes those that have had their use.

use std::time::{Duration, Instant};

use pqntor_cell::create::DestroyReason;
use pqntor_protocol::path::Need;
use tokio::time::{sleep, timeout};

use super::{CircuitPurpose, Client, Closure, Error};

const SPARES: usize = 2;
const PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) async fn run(client: Client) {
    let context = &client.0.context;
    let (mut netdir, mut config) = (context.directory.netdir(), context.config.clone());
    let (mut pause, mut swept) = (SHORTEST_PAUSE, Instant::now());
    loop {
        if swept.elapsed() >= PERIOD {
            swept = Instant::now();
            close_spent(&client);
        }
        match top_up(&client) {
            Ok(()) | Err(Error::NoDirectory(_)) => {}
            Err(error) => {
                client.report_problem(error.to_string());
                context.directory.refresh();
            }
        }
        let wanted = async {
            let _ = timeout(PERIOD, client.0.wants_upkeep.notified()).await;
            // While builds fail, each round waits longer.
            pause = client.problem().map_or(SHORTEST_PAUSE, |_| (2 * pause).min(LONGEST_PAUSE));
            sleep(pause).await;
        };
        tokio::select! {
            () = wanted => {}
            Ok(()) = netdir.changed() => {}
            Ok(()) = config.changed() => {}
        }
    }
}

fn close_spent(client: &Client) {
    let spent = client.0.circuits.lock().spent(&client.0.context.config());
    for id in spent {
        client.end_circuit(id, Closure::local(DestroyReason::FINISHED, "it has had its use"));
    }
}

fn top_up(client: &Client) -> Result<(), Error> {
    let (context, paths) = (&client.0.context, &client.0.paths);
    let config = context.config();
    if config.disable_predicted_circuits {
        return Ok(());
    }
    let spares = client.0.circuits.lock().spares(&config);
    for _ in spares..SPARES {
        let for_the_web = paths.choose(context, Need::Name { port: 443 }, &[]);
        let plan = for_the_web.or_else(|_| paths.choose(context, Need::AnyExit, &[]))?;
        client.launch_in(&mut client.0.circuits.lock(), plan, CircuitPurpose::General)?;
    }
    Ok(())
}
