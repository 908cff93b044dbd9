//! A loopback network whose client builds circuits to order, as two benchmarks need.

use anyhow::bail;
use pqntor_clients::Controller;
use pqntor_launch::{Plan, Role, Testbed};

/// The relays of every circuit, by the names that [`Plan::local`] gives them.
pub const PATH: [&str; 3] = ["guard", "middle", "exit"];
/// Circuits being built at once, where a rate is measured.
const CONCURRENCY: usize = 16;

/// What becomes of a circuit once it is built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Close,
    KeepOpen,
}

/// Starts a network whose client keeps no spare circuits, which would add to the figures.
pub async fn start(mut plan: Plan) -> anyhow::Result<Testbed> {
    for client in plan.with_role(Role::Client) {
        client.lines.push("__DisablePredictedCircuits 1".into());
    }
    Ok(Testbed::start(plan).await?)
}

/// Builds `count` circuits, several at a time.
pub async fn build_many(
    controller: &mut Controller,
    count: usize,
    afterwards: Afterwards,
) -> anyhow::Result<()> {
    let launch = format!("EXTENDCIRCUIT 0 {} purpose=controller", PATH.join(","));
    controller.subscribe(&["CIRC"]).await?;
    let (mut launched, mut built) = (0, 0);
    while built < count {
        if launched < count.min(built + CONCURRENCY) {
            controller.command(&launch).await?;
            launched += 1;
            continue;
        }
        let event = controller.event().await?;
        match event.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [_, _, "FAILED", ..] => bail!("a circuit failed: {event}"),
            [_, id, "BUILT", ..] => {
                built += 1;
                if afterwards == Afterwards::Close {
                    controller.close_circuit(id.parse()?).await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
