//! The news that a node's process has ended.

use std::fmt;
use std::process::ExitStatus;

/// A node has ended without being asked to.
#[derive(Clone, Debug)]
pub struct Death {
    pub name: String,
    pub status: ExitStatus,
    /// The last line of its log, if it exited by itself.
    pub last_words: Option<String>,
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the node {} has died ({})", self.name, self.status)?;
        self.last_words.iter().try_for_each(|words| write!(f, ": {words}"))
    }
}
