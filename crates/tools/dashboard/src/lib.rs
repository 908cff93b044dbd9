//! A web page over a network's live telemetry and its saved runs.
//!
//! A [`Subject`] says what to watch. A [`Dashboard`] samples it every second, and serves the page
//! in `web/`, which asks for the latest state as JSON. `web/types.d.ts` describes that JSON.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod actions;
mod circuits;
mod gate;
mod history;
mod live;
mod nodes;
mod runs;
mod scrape;
mod server;
mod sky;
mod stage;
mod subject;
mod tasks;
mod tick;
mod topology;
mod transfer;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::gate::Gate;
use crate::live::Live;
pub use crate::scrape::Scrape;
pub use crate::subject::Subject;

/// Watches and serves until it is dropped.
pub struct Dashboard {
    url: String,
    _tasks: JoinSet<()>,
}

impl Dashboard {
    pub fn start(listener: TcpListener, subject: Subject) -> std::io::Result<Self> {
        let gate = Gate::new();
        let mut url = format!("http://{}/", reachable(listener.local_addr()?));
        if subject.traffic.is_some() {
            // A browser sends a fragment to nobody.
            url += &format!("#token={}", gate.token());
        }
        let (live, mut tasks) = (Arc::new(Live::new(subject)), JoinSet::new());
        for index in 0..live.subject.nodes.len() {
            tasks.spawn(tasks::watch_node(live.clone(), index));
        }
        tasks.spawn(tasks::watch_client(live.clone()));
        tasks.spawn(tasks::watch_links(live.clone()));
        tasks.spawn(server::listen(live, gate, listener));
        Ok(Self { url, _tasks: tasks })
    }

    /// Where to open it. If there are actions, this holds their token.
    pub fn url(&self) -> &str {
        &self.url
    }
}

fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        SocketAddr::V4(any) if any.ip().is_unspecified() => ([127, 0, 0, 1], any.port()).into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => {
            (1_u128.to_be_bytes(), any.port()).into()
        }
        _ => bound,
    }
}
