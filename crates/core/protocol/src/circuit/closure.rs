//! Why a circuit closed, and how much of that each neighbour is told.

use std::fmt::Display;

use pqntor_cell::create::DestroyReason;

use super::Side;
use crate::Fault;

/// Why a circuit closed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closure {
    pub reason: DestroyReason,
    /// Another node gave the reason, in a DESTROY.
    pub is_remote: bool,
    /// In words, for the user.
    pub cause: String,
}

impl Closure {
    /// A closure that this node decided on.
    pub fn local(reason: DestroyReason, cause: impl Display) -> Self {
        Self { reason, is_remote: false, cause: cause.to_string() }
    }

    /// The reason to put in the DESTROY for this neighbour.
    ///
    /// A reason is a byte of its sender's choice, so two relays could use it to learn that they are
    /// on one circuit. Therefore none goes outwards, and none is passed on.
    pub fn reason_for(&self, neighbour: Side) -> DestroyReason {
        match neighbour {
            Side::Outward => DestroyReason::NONE,
            Side::Inward if self.is_remote => DestroyReason::DESTROYED,
            Side::Inward => self.reason,
        }
    }
}

impl From<Fault> for Closure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Destroyed(reason) => Self { reason, is_remote: true, cause: fault.to_string() },
            Fault::Overdue(_) => Self::local(DestroyReason::TIMEOUT, fault),
            _ => Self::local(DestroyReason::TORPROTOCOL, fault),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_travels_one_hop_inwards_and_no_further() {
        let own = Closure::local(DestroyReason::RESOURCELIMIT, "");
        let heard = Closure::from(Fault::Destroyed(DestroyReason::RESOURCELIMIT));
        assert_eq!(own.reason_for(Side::Inward), DestroyReason::RESOURCELIMIT);
        assert_eq!(heard.reason_for(Side::Inward), DestroyReason::DESTROYED);
        assert_eq!(own.reason_for(Side::Outward), DestroyReason::NONE);
        assert_eq!(heard.reason_for(Side::Outward), DestroyReason::NONE);
    }
}
