//! Why a document or a policy is refused.

use jiff::Timestamp;

/// A refusal, worded for the log and the control port.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The operator's input: an exit policy rule.
    #[error("bad exit policy rule {rule:?}: {problem}")]
    Policy { rule: String, problem: &'static str },
    /// The operator's input: settings that no descriptor can express.
    #[error("cannot publish a descriptor: {0}")]
    Unpublishable(&'static str),
    /// The sender's fault: not a document of that kind.
    #[error("malformed document: {0}")]
    Malformed(String),
    /// The sender's fault: a signature is wrong.
    #[error("the {document} is forged or damaged: its {signature} does not verify")]
    Forged { document: &'static str, signature: &'static str },
    /// The consensus is another network's, or its signatures were removed.
    #[error(
        "the consensus is forged or another network's: it has {found} of the {needed} \
         {signature}s needed; check the {option} lines"
    )]
    Untrusted { found: usize, needed: usize, signature: &'static str, option: &'static str },
    /// An old document, or our clock is ahead.
    #[error(
        "the {document} expired at {until:.0} and the clock here says {now:.0}: \
         its source is out of date, or a clock is wrong"
    )]
    Expired { document: &'static str, until: Timestamp, now: Timestamp },
    /// Our clock is behind, or the signer's is ahead.
    #[error(
        "the {document} is not valid before {from:.0} and the clock here says {now:.0}: \
         this clock is wrong, or its signer's; set it"
    )]
    NotYetValid { document: &'static str, from: Timestamp, now: Timestamp },
    /// Our clock has not been set.
    #[error("the clock is wrong: it says {now:.0}; set it, and this node goes on by itself")]
    ClockUnset { now: Timestamp },
    /// A genuine document that is older than the one held.
    #[error(
        "the {document} is rolled back: it dates from {offered:.0}, the one held from {held:.0}"
    )]
    RolledBack { document: &'static str, offered: Timestamp, held: Timestamp },
    /// The source withheld documents, or no longer has them.
    #[error("the directory is incomplete: {0}")]
    Incomplete(String),
    /// The authority does not list this relay.
    #[error("relay not admitted: {0}")]
    NotAdmitted(String),
}
