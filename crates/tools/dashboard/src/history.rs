//! The last minutes of the client's throughput and build times, and what happened meanwhile.

use std::collections::VecDeque;
use std::time::Instant;

use serde::Serialize;

use crate::scrape::{Scrape, Span};

/// Of each kind. There is a sample every second, and the page shows fewer.
const MAX_POINTS: usize = 150;

/// Times are in seconds since the dashboard started.
#[derive(Clone, Serialize)]
pub struct History {
    #[serde(rename = "now", serialize_with = "elapsed")]
    started: Instant,
    throughput: VecDeque<Throughput>,
    builds: VecDeque<Builds>,
    marks: VecDeque<Mark>,
}

#[derive(Clone, Serialize)]
struct Throughput {
    at: f64,
    received_mbit: Option<f64>,
    sent_mbit: Option<f64>,
}

/// The circuits of one suite that were finished between two samples.
#[derive(Clone, Serialize)]
struct Builds {
    at: f64,
    suite: String,
    count: f64,
    mean_ms: f64,
}

#[derive(Clone, Serialize)]
struct Mark {
    at: f64,
    text: String,
}

impl History {
    pub fn new() -> Self {
        let (throughput, builds, marks) = Default::default();
        Self { started: Instant::now(), throughput, builds, marks }
    }

    /// Notes what the client did in the last second, or that this is not known.
    pub fn sample(&mut self, client: Option<(&Scrape, Span)>) {
        let at = self.started.elapsed().as_secs_f64();
        let mbit = |way| client.and_then(|(_, span)| span.link_mbit(way));
        push(
            &mut self.throughput,
            Throughput { at, received_mbit: mbit("received"), sent_mbit: mbit("sent") },
        );

        let Some((scrape, span)) = client else { return };
        let counts = "pqntor_circuit_build_duration_seconds_count";
        let builds = scrape.series(counts).filter_map(|(labels, _)| {
            let count = span.increase(counts, labels).filter(|&count| count > 0.0)?;
            let seconds = span.increase("pqntor_circuit_build_duration_seconds_sum", labels)?;
            Some(Builds {
                at,
                suite: labels.get("suite")?.into(),
                count,
                mean_ms: 1e3 * seconds / count,
            })
        });
        builds.for_each(|builds| push(&mut self.builds, builds));
    }

    pub fn mark(&mut self, text: String) {
        push(&mut self.marks, Mark { at: self.started.elapsed().as_secs_f64(), text });
    }
}

fn push<T>(points: &mut VecDeque<T>, point: T) {
    if points.len() == MAX_POINTS {
        points.pop_front();
    }
    points.push_back(point);
}

fn elapsed<S: serde::Serializer>(since: &Instant, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(since.elapsed().as_secs_f64())
}
