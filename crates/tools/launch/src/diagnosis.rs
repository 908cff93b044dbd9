//! Finds out, from a node's torrc, which part of its network fails and why.
//!
//! It works beside the node, whether that runs or not, and writes nothing into its folder.

mod authority;
mod client;
mod link;
mod relay;
mod scout;

use std::fmt;

use jiff::Timestamp;
use pqntor_directory::check_clock;
use pqntor_node::config::Config;
use pqntor_node::tls;
use serde::Serialize;

use crate::Error;
use crate::http::Url;

/// The verdict on one part: the clock, an authority, a relay, the choice of a path.
#[derive(Clone, Debug)]
pub struct Finding {
    pub subject: String,
    pub verdict: Verdict,
    /// What was seen and, unless all is well, the remedy.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Sound,
    /// It does not keep this node from working.
    Doubtful(Cause),
    Faulty(Cause),
}

/// What an operator should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Unreachable,
    WrongKey,
    Clock,
    Policy,
}

/// Goes from this host outwards, so the first fault is the one to mend first.
///
/// A client also tries a stream to the `destination`.
pub async fn diagnose(config: &Config, destination: Option<&Url>) -> Result<Vec<Finding>, Error> {
    if let Err(error) = check_clock(Timestamp::now()) {
        return Ok(vec![Finding::faulty("clock", Cause::Clock, error)]);
    }
    let (mut findings, view) = authority::examine(config).await;
    if config.is_relay() {
        findings.extend(relay::examine(config, view.as_ref()).await?);
    }
    if let Some(view) = view.filter(|_| config.is_client()) {
        findings.extend(client::examine(config, &view, destination).await?);
    }
    Ok(findings)
}

impl Finding {
    pub fn is_fault(&self) -> bool {
        matches!(self.verdict, Verdict::Faulty(_))
    }

    fn sound(subject: &str, detail: impl ToString) -> Self {
        Self::new(subject, Verdict::Sound, detail)
    }

    fn faulty(subject: &str, cause: Cause, detail: impl ToString) -> Self {
        Self::new(subject, Verdict::Faulty(cause), detail)
    }

    /// A peer may have chosen some of the words, which must not steer a terminal.
    fn new(subject: &str, verdict: Verdict, detail: impl ToString) -> Self {
        let plain = |text: &str| text.replace(char::is_control, " ");
        Self { subject: plain(subject), verdict, detail: plain(&detail.to_string()) }
    }

    /// The same, as no more than a doubt.
    fn softened(mut self) -> Self {
        if let Verdict::Faulty(cause) = self.verdict {
            self.verdict = Verdict::Doubtful(cause);
        }
        self
    }
}

impl Cause {
    /// What to do about a relay that fails a link handshake for this cause.
    fn remedy(self) -> &'static str {
        match self {
            Self::Unreachable => "start it, or open the way to that port",
            Self::WrongKey => "restore its keys, or name the new ones",
            Self::Clock => "set the clock that is wrong",
            Self::Policy => "change the torrc",
        }
    }
}

impl From<tls::Cause> for Cause {
    fn from(cause: tls::Cause) -> Self {
        match cause {
            // If another program has the port, the relay is just as far out of reach.
            tls::Cause::Unreachable | tls::Cause::Protocol => Self::Unreachable,
            tls::Cause::WrongKey => Self::WrongKey,
            tls::Cause::Clock => Self::Clock,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unreachable => "unreachable",
            Self::WrongKey => "wrong key",
            Self::Clock => "clock",
            Self::Policy => "policy",
        })
    }
}
