//! The results of a diagnosis, as `pqntor doctor` prints them. Their JSON is a stable format.

use std::fmt;

use serde::Serialize;

/// Every check, and the verdict on the whole.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether none has failed.
    pub ok: bool,
    pub checks: Vec<Check>,
}

/// One thing that was tried.
#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// Set for a part of the network that is not sound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What was found and, unless all is well, the remedy.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// A node runs, but something is slower or not on offer.
    Warn,
    /// A node would not work.
    Fail,
}

/// What an operator should look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It does not run, or the way to it is shut.
    Unreachable,
    /// It answers, but with other keys than those by which it is known.
    WrongKey,
    /// Two clocks are so far apart that signed documents look expired, or not yet valid.
    Clock,
    /// Some node's settings rule it out.
    Policy,
}

impl Report {
    pub fn new(checks: Vec<Check>) -> Self {
        Self { ok: checks.iter().all(|check| check.status != Status::Fail), checks }
    }

    /// The failure to mend first, as the later ones may follow from it.
    pub fn first_failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| check.status == Status::Fail)
    }
}

impl Check {
    pub(crate) fn new(name: &str, status: Status, detail: impl ToString) -> Self {
        Self { name: name.to_owned(), status, cause: None, detail: detail.to_string() }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warn => "warn",
            Status::Fail => "FAIL",
        };
        write!(f, "{status:<5} {:<12} {}", self.name, self.detail)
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
