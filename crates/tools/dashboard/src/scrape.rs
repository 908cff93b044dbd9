//! Fetches and reads one answer of a node's `MetricsPort`.

use std::collections::HashMap;
use std::time::Duration;

use pqntor_launch::{Error, http};

use crate::subject::Target;

/// A scrape takes two round trips, which through a geostationary satellite is 1.2 s.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_BYTES: usize = 4 << 20;

/// Each metric's series, by the text between their braces.
#[derive(Default)]
pub struct Scrape(HashMap<String, HashMap<String, f64>>);

/// Two scrapes of one process.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    earlier: &'a Scrape,
    later: &'a Scrape,
    pub seconds: f64,
}

/// The value of a label. Those of our nodes hold no comma or quote.
pub fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    labels
        .split(',')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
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
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let Some((series, value)) = line.rsplit_once(' ') else { continue };
            let Some(value) = value.parse().ok().filter(|v: &f64| v.is_finite()) else { continue };
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            let labels = labels.trim_end_matches('}').into();
            scrape.0.entry(name.into()).or_default().insert(labels, value);
        }
        scrape
    }

    pub fn series(&self, name: &str) -> impl Iterator<Item = (&str, f64)> {
        self.0.get(name).into_iter().flatten().map(|(labels, &value)| (labels.as_str(), value))
    }

    pub fn get(&self, name: &str, labels: &str) -> Option<f64> {
        self.0.get(name)?.get(labels).copied()
    }

    /// `None` if the node restarted in between.
    pub fn since<'a>(&'a self, earlier: &'a Self) -> Option<Span<'a>> {
        let uptime = |scrape: &Self| scrape.get("pqntor_uptime_seconds", "");
        let seconds = uptime(self)? - uptime(earlier)?;
        (seconds > 0.0).then_some(Span { earlier, later: self, seconds })
    }
}

impl Span<'_> {
    /// A counter that is new, or has fallen, has started from zero.
    pub fn increase(&self, name: &str, labels: &str) -> Option<f64> {
        let now = self.later.get(name, labels)?;
        Some(now - self.earlier.get(name, labels).filter(|&then| then <= now).unwrap_or(0.0))
    }

    pub fn mbit(&self, name: &str, labels: &str) -> Option<f64> {
        Some(self.increase(name, labels)? * 8e-6 / self.seconds)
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
        assert_eq!(span.mbit("b", "x=\"y\""), Some(2.0));
        assert_eq!((span.increase("c", ""), span.increase("d", "")), (Some(4.0), None));
        assert!(first.since(&second).is_none(), "a restart gives no rate");
    }

    #[test]
    fn a_label_is_found_by_its_whole_name() {
        assert_eq!(label(r#"nickname="a",nick="b""#, "nick"), Some("b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn noise_hides_no_sample(noise in "[a-y{}\" ,=#0-9é\n]{0,80}", value: u32) {
            let scrape = Scrape::parse(&format!("{noise}\nz{{k=\"v\"}} {value}\n{noise}"));
            prop_assert_eq!(scrape.get("z", "k=\"v\""), Some(value.into()));
        }
    }
}
