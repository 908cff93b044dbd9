//! Logging in tor's style: its `Log` lines, its severities, and its `[scrubbed]` addresses.

use std::fmt;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::config::Config;

/// Tor's names for the levels.
const SEVERITIES: [(&str, Level); 5] = [
    ("debug", Level::TRACE),
    ("info", Level::DEBUG),
    ("notice", Level::INFO),
    ("warn", Level::WARN),
    ("err", Level::ERROR),
];

static SCRUB: AtomicBool = AtomicBool::new(true);

/// A destination or a client's address, which shows only under `SafeLogging 0`.
pub struct Sensitive<T>(pub T);

/// One `Log` line: a range of severities, and where they go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sink {
    mildest: Level,
    gravest: Level,
    target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Stdout,
    Stderr,
    File(PathBuf),
}

/// Sends this process's `tracing` events to the configured logs, beginning with the warnings
/// about the torrc. Call it once.
pub fn init(config: &Config) -> io::Result<()> {
    SCRUB.store(config.safe_logging, Ordering::Relaxed);
    let open = |sink: &Sink| Ok((sink.clone(), Mutex::new(sink.target.open()?)));
    let logs = Logs(config.logs.iter().map(open).collect::<io::Result<_>>()?);
    let mildest = config.logs.iter().map(|sink| sink.mildest).max();
    let subscriber = tracing_subscriber::registry().with(logs).with(LevelFilter::from(mildest));
    tracing::subscriber::set_global_default(subscriber).map_err(io::Error::other)?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(())
}

impl<T: fmt::Display> fmt::Display for Sensitive<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if SCRUB.load(Ordering::Relaxed) { f.write_str("[scrubbed]") } else { self.0.fmt(f) }
    }
}

/// Reads `SEVERITY[-SEVERITY] [stdout|stderr|syslog|file PATH]`.
impl FromStr for Sink {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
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
            // A service manager passes standard error on to the system log.
            ("" | "stderr" | "syslog", "") => Target::Stderr,
            ("file", path) if !path.is_empty() => Target::File(path.into()),
            _ => return Err(format!("expected stdout, stderr or file PATH, not {target:?}")),
        };
        Ok(Self { mildest, gravest, target })
    }
}

impl Target {
    fn open(&self) -> io::Result<Output> {
        Ok(match self {
            Self::Stdout => Box::new(io::stdout()),
            Self::Stderr => Box::new(io::stderr()),
            Self::File(path) => {
                let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
                Box::new(file.map_err(|error| {
                    io::Error::other(format!("cannot open the log {}: {error}", path.display()))
                })?)
            }
        })
    }
}

type Output = Box<dyn Write + Send>;

struct Logs(Vec<(Sink, Mutex<Output>)>);

impl<S: Subscriber> Layer<S> for Logs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut message = String::new();
        let _ = DefaultFields::new().format_fields(Writer::new(&mut message), event);
        let line = format_line(jiff::Timestamp::now(), level, &message);
        for (sink, output) in &self.0 {
            if (sink.gravest..=sink.mildest).contains(&level) {
                // A full disk or a closed pipe must not stop the node.
                let _ = output.lock().write_all(line.as_bytes());
            }
        }
    }
}

/// One line, whatever a peer has put into the message.
fn format_line(time: jiff::Timestamp, level: Level, message: &str) -> String {
    let severity = SEVERITIES.iter().find(|entry| entry.1 == level).map_or("", |entry| entry.0);
    let message = message.replace(char::is_control, " ");
    format!("{} [{severity}] {message}\n", time.strftime("%b %d %H:%M:%S%.3f"))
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
        let sink: Sink = "Info-WARN file /var/log/my node.log".parse().unwrap();
        let target = Target::File("/var/log/my node.log".into());
        assert_eq!(sink, Sink { mildest: Level::DEBUG, gravest: Level::WARN, target });
        assert_eq!("notice".parse::<Sink>(), "notice-err stderr".parse());
        for wrong in ["loud", "err-debug", "notice file", "notice printer", "[circ]info stdout"] {
            assert!(wrong.parse::<Sink>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_message_cannot_forge_a_second_line() {
        let line = format_line(jiff::Timestamp::UNIX_EPOCH, Level::INFO, "a\n[warn] b");
        assert_eq!(line, "Jan 01 00:00:00.000 [notice] a [warn] b\n");
    }

    #[test]
    fn addresses_are_scrubbed_by_default() {
        assert_eq!(Sensitive("example.org").to_string(), "[scrubbed]");
    }
}
