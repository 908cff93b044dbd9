//! Collects metrics in the form that Prometheus's encoder takes.

use std::collections::BTreeMap;

use pqntor_host::counters::Histogram;
use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub(super) struct Page(Vec<MetricFamily>);

/// The samples that share a name.
pub(super) struct Family<'a>(&'a mut MetricFamily);

impl Page {
    pub fn gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(name, MetricType::GAUGE, help)
    }

    pub fn counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(name, MetricType::COUNTER, help)
    }

    pub fn by_suite(&mut self, name: &str, help: &str, all: &BTreeMap<String, Histogram>) {
        let Family(family) = self.family(name, MetricType::HISTOGRAM, help);
        for (suite, times) in all {
            let bucket = |(bound, count)| {
                let mut bucket = proto::Bucket::default();
                bucket.set_upper_bound(bound);
                bucket.set_cumulative_count(count);
                bucket
            };
            let (mut metric, mut histogram) =
                (labelled(&[("suite", suite)]), proto::Histogram::default());
            histogram
                .set_bucket(Histogram::BOUNDS.into_iter().zip(times.at_most).map(bucket).collect());
            histogram.set_sample_count(times.count);
            histogram.set_sample_sum(times.seconds);
            metric.set_histogram(histogram);
            family.mut_metric().push(metric);
        }
    }

    /// The text format. The encoder refuses a family without samples, but readers may look for its
    /// name before anything has been counted.
    pub fn encode(self) -> prometheus::Result<String> {
        let (empty, filled): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|family| family.get_metric().is_empty());
        let heads = empty.iter().map(|family| {
            let (name, kind) = (family.name(), format!("{:?}", family.get_field_type()));
            format!("# HELP {name} {}\n# TYPE {name} {}\n", family.help(), kind.to_lowercase())
        });
        Ok(TextEncoder::new().encode_to_string(&filled)? + &heads.collect::<String>())
    }

    fn family(&mut self, name: &str, kind: MetricType, help: &str) -> Family<'_> {
        let mut family = MetricFamily::default();
        family.set_name(name.into());
        family.set_field_type(kind);
        family.set_help(help.into());
        self.0.push(family);
        Family(self.0.last_mut().expect("it has just been added"))
    }
}

impl Family<'_> {
    pub fn value(&mut self, value: f64) {
        self.sample(&[], value);
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: f64) -> &mut Self {
        let mut metric = labelled(labels);
        if self.0.get_field_type() == MetricType::COUNTER {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        self.0.mut_metric().push(metric);
        self
    }
}

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pair = |&(name, value): &(&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    Metric::from_label(labels.iter().map(pair).collect())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_label_stays_inside_its_quotes() {
        let mut page = Page::default();
        page.gauge("a", "Help.").sample(&[("b", "\"\\\n"), ("c", "d")], 1.0).value(2.5);
        let samples = concat!(r#"a{b="\"\\\n",c="d"} 1"#, "\na 2.5\n");
        assert_eq!(page.encode().unwrap(), format!("# HELP a Help.\n# TYPE a gauge\n{samples}"));
    }

    #[test]
    fn a_family_without_samples_is_still_named() {
        let mut page = Page::default();
        page.by_suite("t", "Help.", &BTreeMap::new());
        assert_eq!(page.encode().unwrap(), "# HELP t Help.\n# TYPE t histogram\n");
    }

    #[test]
    fn buckets_are_cumulative_and_the_last_takes_all() {
        let (mut page, mut histogram) = (Page::default(), Histogram::default());
        [250, 500, 60_000].into_iter().for_each(|ms| histogram.record(Duration::from_millis(ms)));
        page.by_suite("t", "Help.", &[("ntor".to_owned(), histogram)].into());
        let text = page.encode().unwrap();
        for (bound, count) in [("0.1", 0), ("0.25", 1), ("10", 2), ("+Inf", 3)] {
            let line = format!("t_bucket{{suite=\"ntor\",le=\"{bound}\"}} {count}\n");
            assert!(text.contains(&line), "{line}");
        }
        assert!(text.ends_with("t_sum{suite=\"ntor\"} 60.75\nt_count{suite=\"ntor\"} 3\n"));
    }
}
