//! Fetches and reads one answer of a node's `MetricsPort`.
//!
//! The answer is in Prometheus's text format. A *metric* has one *series* for each set of labels, and
//! each line gives one series' value: `pqntor_bytes_total{direction="sent"} 512`.

use std::collections::HashMap;
use std::iter;
use std::time::Duration;

use pqntor_clients::{Error, http};
use prometheus_parse::{Sample, Value};

use crate::subject::Target;

/// A scrape takes two round trips, which through a geostationary satellite is 1.2 s.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 4 << 20;
/// More than a node's lines can fit into [`MAX_BYTES`]. Without this limit, a stranger's short
/// lines would take many times their size in memory.
const MAX_SERIES: usize = 50_000;

/// The value of every series, by its metric's name and then by its labels.
#[derive(Default)]
pub struct Scrape(HashMap<String, HashMap<Labels, f64>>);

/// What tells a series from the others of its metric. Their order on the line does not matter.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Labels(Vec<Label>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Label {
    name: String,
    value: String,
}

/// Two scrapes of one process.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    earlier: &'a Scrape,
    later: &'a Scrape,
    pub seconds: f64,
}

impl Labels {
    /// Those of a metric that has a single series.
    pub const NONE: &Self = &Self(Vec::new());

    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let label = |(name, value): (&str, &str)| Label { name: name.into(), value: value.into() };
        let mut labels: Vec<_> = pairs.into_iter().map(label).collect();
        labels.sort();
        Self(labels)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|label| label.name == name).map(|label| label.value.as_str())
    }
}

impl Scrape {
    pub(crate) async fn fetch(target: &Target) -> Result<Self, Error> {
        let fetch = async {
            let url = format!("http://{}/metrics", target.metrics).parse()?;
            let refused = |_| {
                let remedy = "does its MetricsPortPolicy accept this host?";
                Error::Peer(format!("{} hung up; {remedy}", target.metrics))
            };
            let stream = target.host.connect(target.metrics).await?;
            let mut response = http::get(stream, &url).await.map_err(refused)?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_BYTES) {
                body.extend_from_slice(&chunk);
            }
            if !response.status.is_success() || body.len() > MAX_BYTES {
                return Err(Error::Peer(format!("{} is not a MetricsPort", target.metrics)));
            }
            Ok(Self::parse(&String::from_utf8_lossy(&body)))
        };
        let silent = |_| Error::Peer(format!("{} does not answer", target.metrics));
        tokio::time::timeout(PATIENCE, fetch).await.map_err(silent)?
    }

    /// Skips whatever is not a sample with a finite value.
    pub fn parse(text: &str) -> Self {
        let mut scrape = Self::default();
        // One line at a time, so that the parser never holds more than one sample. Without the
        // `# TYPE` comments it also leaves a histogram's lines as the plain series that they are.
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let samples = lines.filter_map(|line| {
            prometheus_parse::Scrape::parse(iter::once(Ok(line.to_owned()))).ok()?.samples.pop()
        });
        for Sample { metric, labels, value, .. } in samples.take(MAX_SERIES) {
            if let Value::Untyped(value) = value
                && value.is_finite()
            {
                let labels = Labels::new(labels.iter().map(|(name, value)| (&**name, &**value)));
                scrape.0.entry(metric).or_default().insert(labels, value);
            }
        }
        scrape
    }

    pub fn series(&self, name: &str) -> impl Iterator<Item = (&Labels, f64)> {
        self.0.get(name).into_iter().flatten().map(|(labels, &value)| (labels, value))
    }

    pub fn get(&self, name: &str, labels: &Labels) -> Option<f64> {
        self.0.get(name)?.get(labels).copied()
    }

    /// The value of a metric that has no labels.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.get(name, Labels::NONE)
    }

    /// `None` if the node restarted in between.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> Option<Span<'a>> {
        let uptime = |scrape: &Self| scrape.value("pqntor_uptime_seconds");
        let seconds = uptime(self)? - uptime(earlier)?;
        (seconds > 0.0).then_some(Span { earlier, later: self, seconds })
    }
}

impl Span<'_> {
    /// A counter that is new, or has fallen, has started from zero.
    pub fn increase(&self, name: &str, labels: &Labels) -> Option<f64> {
        let now = self.later.get(name, labels)?;
        Some(now - self.earlier.get(name, labels).filter(|&then| then <= now).unwrap_or(0.0))
    }

    pub fn mbit(&self, name: &str, labels: &Labels) -> Option<f64> {
        Some(self.increase(name, labels)? * 8e-6 / self.seconds)
    }

    /// The rate of all that the node's links have `"received"` or `"sent"`.
    pub fn link_mbit(&self, direction: &str) -> Option<f64> {
        self.mbit("pqntor_bytes_total", &Labels::new([("direction", direction)]))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn rates_follow_the_nodes_own_clock() {
        let first = Scrape::parse("# HELP b 1\npqntor_uptime_seconds 1\nb{x=\"y\"} 500000\nc 9\n");
        let second = Scrape::parse("pqntor_uptime_seconds 3\r\nb{x=\"y\"} 1e6\nc 4\nd NaN\n");
        let span = second.since(&first).unwrap();
        assert_eq!(span.mbit("b", &Labels::new([("x", "y")])), Some(2.0));
        assert_eq!(
            (span.increase("c", Labels::NONE), span.increase("d", Labels::NONE)),
            (Some(4.0), None)
        );
        assert!(first.since(&second).is_none(), "a restart gives no rate");
    }

    #[test]
    fn a_histogram_is_read_as_its_series_in_any_order_of_labels() {
        let scrape = Scrape::parse(
            " # TYPE t histogram\nt_bucket{suite=\"a\",le=\"+Inf\"} 3\nt_sum{suite=\"a\"} 0.5 17\n",
        );
        assert_eq!(
            scrape.get("t_bucket", &Labels::new([("le", "+Inf"), ("suite", "a")])),
            Some(3.0)
        );
        let sums: Vec<_> =
            scrape.series("t_sum").map(|(labels, sum)| (labels.get("suite"), sum)).collect();
        assert_eq!(sums, [(Some("a"), 0.5)], "the timestamp is not the value");
    }

    #[test]
    fn series_past_the_limit_are_left_out() {
        let scrape = Scrape::parse(&format!("{}b 2\nc 3\n", "a 1\n".repeat(MAX_SERIES - 1)));
        assert_eq!((scrape.value("b"), scrape.value("c")), (Some(2.0), None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn noise_hides_no_sample(noise in "[a-y{}\" ,=#0-9é\n]{0,80}", value: u32) {
            let scrape = Scrape::parse(&format!("{noise}\nz{{k=\"v\"}} {value}\n{noise}"));
            prop_assert_eq!(scrape.get("z", &Labels::new([("k", "v")])), Some(value.into()));
        }
    }
}
