//! Port summaries: the short form of an exit policy that clients choose exits by.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Error;

/// The ports on which an exit probably connects. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortSummary {
    /// Sorted, with gaps between them.
    open: Vec<RangeInclusive<u16>>,
}

impl PortSummary {
    /// Every port.
    pub fn all() -> Self {
        Self { open: vec![ALL_PORTS] }
    }

    /// Whether this port is open.
    pub fn allows(&self, port: u16) -> bool {
        self.open.iter().any(|range| range.contains(&port))
    }

    /// Whether no port is open.
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The ports for which `is_open` holds, given that its answer changes only at these edges.
    pub(crate) fn of<'a>(
        edges: impl Iterator<Item = &'a RangeInclusive<u16>>,
        is_open: impl Fn(u16) -> bool,
    ) -> Self {
        let starts = edges.flat_map(|range| [*range.start(), range.end().saturating_add(1)]);
        let starts: BTreeSet<u16> = starts.chain([1]).collect();
        let ends = starts.iter().skip(1).map(|next| next - 1).chain([u16::MAX]);
        let spans = starts.iter().zip(ends).filter(|(start, _)| is_open(**start));
        Self::merged(spans.map(|(start, end)| *start..=end).collect())
    }

    fn merged(mut ranges: Vec<RangeInclusive<u16>>) -> Self {
        ranges.sort_by_key(|range| *range.start());
        let mut open: Vec<RangeInclusive<u16>> = Vec::new();
        for range in ranges {
            match open.last_mut() {
                Some(last) if range.start() - 1 <= *last.end() => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => open.push(range),
            }
        }
        Self { open }
    }

    fn inverse(&self) -> Self {
        let starts = self.open.iter().map(|range| range.end().checked_add(1));
        let ends = self.open.iter().map(|range| range.start() - 1).chain([u16::MAX]);
        let gaps = [Some(1)].into_iter().chain(starts).zip(ends);
        let gaps = gaps.filter_map(|(start, end)| Some(start?..=end));
        Self { open: gaps.filter(|gap| !gap.is_empty()).collect() }
    }

    fn list(&self) -> String {
        self.open.iter().map(ports_text).collect::<Vec<_>>().join(",")
    }
}

impl FromStr for PortSummary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let problem = "write `accept` or `reject`, then ports and ranges with commas between";
        let invalid = || Error::Policy { rule: text.into(), problem };
        let (action, list) = text.split_once(' ').ok_or_else(invalid)?;
        let ranges = list.split(',').map(parse_ports).collect::<Option<_>>().ok_or_else(invalid)?;
        match action {
            "accept" => Ok(Self::merged(ranges)),
            "reject" => Ok(Self::merged(ranges).inverse()),
            _ => Err(invalid()),
        }
    }
}

impl fmt::Display for PortSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, closed) = (self.list(), self.inverse().list());
        let closed_is_shorter = (1..open.len().min(MAX_LIST_LEN)).contains(&closed.len());
        if open.is_empty() || closed_is_shorter {
            return write!(f, "reject {closed}");
        }
        // Tor takes no longer summary; leaving open ports out errs on the safe side.
        let end = open.get(..=MAX_LIST_LEN).and_then(|head| head.rfind(',')).unwrap_or(open.len());
        write!(f, "accept {}", &open[..end])
    }
}

pub(crate) const ALL_PORTS: RangeInclusive<u16> = 1..=u16::MAX;

const MAX_LIST_LEN: usize = 993;

/// Reads `80` or `80-90`. As in tor, a range may start at 0, which is no port.
pub(crate) fn parse_ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let range = low.parse::<u16>().ok()?.max(1)..=high.parse().ok()?;
    (!range.is_empty()).then_some(range)
}

pub(crate) fn ports_text(ports: &RangeInclusive<u16>) -> String {
    match (ports.start(), ports.end()) {
        (start, end) if start == end => start.to_string(),
        (start, end) => format!("{start}-{end}"),
    }
}
