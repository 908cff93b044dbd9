//! What the dashboard's tasks share, and the state that the page gets of it.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_handshake::Suite;
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::Subject;
use crate::circuits::Client;
use crate::history::History;
use crate::nodes::{Node, Watched};
use crate::stage::{Scenarios, Stage};
use crate::topology::Topology;
use crate::transfer::{Progress, Transfer};

/// Loss is worked out over this many ticks, as one holds too few packets.
pub const LOSS_SAMPLES: usize = 10;

/// Whoever holds two of these locks takes them in this order.
pub struct Live {
    pub subject: Subject,
    pub nodes: Mutex<Vec<Watched>>,
    pub stage: Option<Mutex<Stage>>,
    pub client: Mutex<Client>,
    pub transfer: Mutex<Option<Transfer>>,
    /// The task that builds circuits to time them, and the one that it built last.
    pub builder: Mutex<Option<JoinSet<()>>>,
    pub timed_circuit: Mutex<Option<u64>>,
    pub history: Mutex<History>,
}

#[derive(Serialize)]
pub struct State {
    title: String,
    nodes: Vec<Node>,
    topology: Topology,
    scenario: Option<Scenarios>,
    client: Client,
    controls: Option<Controls>,
    history: History,
}

#[derive(Serialize)]
struct Controls {
    suites: Vec<String>,
    transfer: Option<Progress>,
    building: bool,
}

pub fn ticks() -> Interval {
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

impl Live {
    pub fn new(mut subject: Subject) -> Self {
        Self {
            nodes: Mutex::new(subject.nodes.iter().map(|_| Watched::default()).collect()),
            stage: subject.emulation.take().map(Stage::new).map(Mutex::new),
            client: Mutex::default(),
            transfer: Mutex::default(),
            builder: Mutex::default(),
            timed_circuit: Mutex::default(),
            history: Mutex::new(History::new()),
            subject,
        }
    }

    pub fn state(&self) -> State {
        let (targets, nodes, now) = (&self.subject.nodes, self.nodes.lock(), Timestamp::now());
        let stage = self.stage.as_ref().map(Mutex::lock);
        State {
            title: self.subject.title.clone(),
            nodes: nodes.iter().zip(targets).map(|(node, target)| node.view(target, now)).collect(),
            topology: match &stage {
                Some(stage) => stage.topology(targets),
                None => Topology::measured(targets, &nodes),
            },
            scenario: stage.as_ref().map(|stage| stage.scenarios()),
            client: self.client.lock().clone(),
            controls: self.subject.traffic.as_ref().map(|_| Controls {
                suites: Suite::ALL.iter().map(Suite::to_string).collect(),
                transfer: self.transfer.lock().as_ref().map(Transfer::progress),
                building: self.builder.lock().is_some(),
            }),
            history: self.history.lock().clone(),
        }
    }
}
