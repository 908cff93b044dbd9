//! The `Log` option.

use std::path::PathBuf;

use tracing::Level;

use crate::values::{self, Parsed};

/// Tor's names for the levels.
pub const SEVERITIES: [(&str, Level); 5] = [
    ("debug", Level::TRACE),
    ("info", Level::DEBUG),
    ("notice", Level::INFO),
    ("warn", Level::WARN),
    ("err", Level::ERROR),
];

/// One `Log` line: a range of severities, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sink {
    pub mildest: Level,
    pub gravest: Level,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Stdout,
    Stderr,
    File(PathBuf),
}

/// Reads `SEVERITY[-SEVERITY] [stdout|stderr|syslog|file PATH]`.
pub(crate) fn sink(text: &str, remarks: &mut Vec<String>) -> Parsed<Sink> {
    let (range, target) = first_word(text);
    if range.starts_with('[') {
        return Err("log domains are not supported; give just a severity".into());
    }
    let (mildest, gravest) = match range.split_once('-') {
        Some((mildest, gravest)) if !gravest.is_empty() => (mildest, gravest),
        _ => (range.trim_end_matches('-'), "err"),
    };
    let (mildest, gravest) = (level(mildest)?, level(gravest)?);
    if mildest < gravest {
        return Err(format!("{range:?} is empty; put the milder severity first"));
    }
    let (kind, path) = first_word(target);
    let target = match (&*kind.to_ascii_lowercase(), path) {
        ("stdout", "") => Target::Stdout,
        ("" | "stderr", "") => Target::Stderr,
        ("syslog", "") => {
            remarks.push("pqntor has no syslog; these messages go to standard error".into());
            Target::Stderr
        }
        ("file", path) if !path.is_empty() => Target::File(values::path(path)?),
        _ => return Err(format!("expected stdout, stderr or file PATH, not {target:?}")),
    };
    Ok(Sink { mildest, gravest, target })
}

fn level(name: &str) -> Result<Level, String> {
    let known = SEVERITIES.iter().find(|entry| entry.0.eq_ignore_ascii_case(name));
    let complaint = || format!("expected debug, info, notice, warn or err, not {name:?}");
    known.map(|entry| entry.1).ok_or_else(complaint)
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_tors_log_lines() {
        let read = |text| sink(text, &mut Vec::new());
        let sink = read("Info-WARN file /var/log/my node.log").unwrap();
        let target = Target::File("/var/log/my node.log".into());
        assert_eq!(sink, Sink { mildest: Level::DEBUG, gravest: Level::WARN, target });
        assert_eq!(read("notice"), read("notice-err stderr"));
        for wrong in ["loud", "err-debug", "notice file", "notice printer", "[circ]info stdout"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
