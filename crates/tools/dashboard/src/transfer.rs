//! A timed download from the test server, through the client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pqntor_clients::{Error, http, socks};
use serde::Serialize;
use tokio::task::JoinSet;

use crate::subject::Traffic;

/// More than any link carries in the time.
const BYTES: u64 = 1 << 50;

/// Dropping it ends the download.
pub struct Transfer {
    started: Instant,
    progress: Arc<Mutex<Progress>>,
    task: JoinSet<()>,
}

#[derive(Clone, Default, Serialize)]
pub struct Progress {
    pub running: bool,
    bytes: u64,
    /// From the request on.
    seconds: f64,
    error: Option<String>,
}

impl Transfer {
    pub fn start(traffic: Traffic, length: Duration) -> Self {
        let progress = Arc::new(Mutex::new(Progress { running: true, ..Progress::default() }));
        let (started, shared, mut task) = (Instant::now(), progress.clone(), JoinSet::new());
        task.spawn(async move {
            let outcome = tokio::time::timeout(length, download(&traffic, &shared)).await;
            shared.lock().end(started, outcome.ok().and_then(Result::err));
        });
        Self { started, progress, task }
    }

    pub fn stop(&mut self) {
        self.task.abort_all();
        self.progress.lock().end(self.started, None);
    }

    pub fn progress(&self) -> Progress {
        let mut progress = self.progress.lock().clone();
        if progress.running {
            progress.seconds = self.started.elapsed().as_secs_f64();
        }
        progress
    }
}

impl Progress {
    fn end(&mut self, started: Instant, error: Option<Error>) {
        if std::mem::take(&mut self.running) {
            self.seconds = started.elapsed().as_secs_f64();
            self.error = error.map(|error| error.to_string());
        }
    }
}

async fn download(traffic: &Traffic, progress: &Mutex<Progress>) -> Result<(), Error> {
    let url: http::Url = format!("http://{}/bytes/{BYTES}", traffic.origin).parse()?;
    let stream = socks::connect(&traffic.host, traffic.socks, url.host(), url.port(), None).await?;
    let mut response = http::get(stream, &url).await?;
    while let Some(chunk) = response.chunk().await? {
        progress.lock().bytes += chunk.len() as u64;
    }
    Ok(())
}
