//! Writes Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::counters::Histogram;

/// Each `sample` belongs to the family that was opened last.
#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    family: &'static str,
}

impl Page {
    pub fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.open(name, "gauge", help)
    }

    pub fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.open(name, "counter", help)
    }

    pub fn value(&mut self, value: impl Display) {
        self.sample(&[], value);
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        self.line("", labels, value);
        self
    }

    pub fn by_suite(&mut self, name: &'static str, help: &str, all: &BTreeMap<String, Histogram>) {
        self.open(name, "histogram", help);
        for (suite, histogram) in all {
            let suite = ("suite", suite.as_str());
            for (bound, count) in Histogram::BOUNDS.iter().zip(histogram.at_most) {
                self.line("_bucket", &[suite, ("le", &bound.to_string())], count);
            }
            self.line("_bucket", &[suite, ("le", "+Inf")], histogram.count);
            self.line("_sum", &[suite], histogram.seconds);
            self.line("_count", &[suite], histogram.count);
        }
    }

    fn open(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, text): &(&str, &str)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{name}=\"{text}\"")
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.family);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_label_stays_inside_its_quotes() {
        let mut page = Page::default();
        page.gauge("a", "Help.").sample(&[("b", "\"\\\n"), ("c", "d")], 1).value(2.5);
        let samples = concat!(r#"a{b="\"\\\n",c="d"} 1"#, "\na 2.5\n");
        assert_eq!(page.text, format!("# HELP a Help.\n# TYPE a gauge\n{samples}"));
    }

    #[test]
    fn buckets_are_cumulative_and_the_last_takes_all() {
        let (mut page, mut histogram) = (Page::default(), Histogram::default());
        [250, 500, 60_000].into_iter().for_each(|ms| histogram.record(Duration::from_millis(ms)));
        page.by_suite("t", "Help.", &[("ntor".to_owned(), histogram)].into());
        for (bound, count) in [("0.1", 0), ("0.25", 1), ("10", 2), ("+Inf", 3)] {
            let line = format!("t_bucket{{suite=\"ntor\",le=\"{bound}\"}} {count}\n");
            assert!(page.text.contains(&line), "{line}");
        }
        assert!(page.text.ends_with("t_sum{suite=\"ntor\"} 60.75\nt_count{suite=\"ntor\"} 3\n"));
    }
}
