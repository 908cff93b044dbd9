//! Why a visit failed, and how a program is told.

use std::time::Duration;

use pqntor_cell::stream::EndReason;
use pqntor_protocol::socks::Status;

use super::policy::{PqRefusal, TooManyPrecedents};
use crate::address::AddressError;
use crate::descriptor::DescriptorError;

/// A failure, worded for the user. It may name relays, but never the service.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VisitError {
    #[error(transparent)]
    Address(#[from] AddressError),
    #[error("no usable directory: {0}")]
    NoDirectory(String),
    #[error("no relay in this network stores onion services' descriptors; upgrade its relays")]
    NoHsDirs,
    #[error(
        "the onion service has published no descriptor: it is not running, or has only just started"
    )]
    NotPublished,
    #[error("no directory could be asked for the onion service's descriptor: {0}")]
    HsDirsUnreachable(String),
    #[error(transparent)]
    Descriptor(#[from] DescriptorError),
    #[error(transparent)]
    NotPq(#[from] PqRefusal),
    #[error("the onion service is at none of its introduction points, and may have stopped: {0}")]
    Introduction(String),
    #[error("the onion service could not be met at a rendezvous point: {0}")]
    Rendezvous(String),
    #[error(
        "the onion service was reached, but refused the stream ({0}): it does not offer that port, \
         or nothing listens behind it"
    )]
    Port(EndReason),
    #[error("the onion service was not reached in time; the last step was the {0}")]
    TimedOut(Stage),
    #[error("too many onion services are being visited at once; try again later")]
    Busy,
    #[error(transparent)]
    TooManyPrecedents(#[from] TooManyPrecedents),
}

/// The stages of a visit, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Address,
    #[default]
    Descriptor,
    Introduction,
    Rendezvous,
    /// The service connects the stream to its own server.
    Port,
}

impl VisitError {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Address(_) => Stage::Address,
            Self::Introduction(_) => Stage::Introduction,
            Self::Rendezvous(_) => Stage::Rendezvous,
            Self::Port(_) => Stage::Port,
            Self::TimedOut(stage) => *stage,
            _ => Stage::Descriptor,
        }
    }

    /// How long to wait before a whole second visit, if one may fare better. A service whose
    /// introduction points have just failed has new ones within seconds.
    pub fn second_chance(&self) -> Option<Duration> {
        matches!(self, Self::Introduction(_)).then_some(Duration::from_secs(8))
    }

    /// What controllers are told.
    pub fn reason(&self) -> EndReason {
        match self {
            Self::Port(reason) => *reason,
            Self::NotPq(_) => EndReason::EXITPOLICY,
            Self::TimedOut(_) => EndReason::TIMEOUT,
            Self::Introduction(_) | Self::Rendezvous(_) => EndReason::NOROUTE,
            Self::Busy | Self::TooManyPrecedents(_) => EndReason::RESOURCELIMIT,
            _ => EndReason::RESOLVEFAILED,
        }
    }

    /// The SOCKS reply. Tor's own codes are only for a program that has said that it knows them.
    pub fn status(&self, knows_tors_codes: bool) -> Status {
        let usual = match self {
            // That is how a service turns down a port, so as not to show which ones it has.
            Self::Port(EndReason::DONE) => Status::Refused,
            other => other.reason().into(),
        };
        self.tors_status().filter(|_| knows_tors_codes).unwrap_or(usual)
    }

    fn tors_status(&self) -> Option<Status> {
        Some(match self {
            Self::Address(_) => Status::OnionAddressInvalid,
            Self::Descriptor(DescriptorError::KeyMissing) => Status::OnionKeyMissing,
            Self::Descriptor(DescriptorError::KeyWrong) => Status::OnionKeyWrong,
            Self::Descriptor(_) => Status::OnionDescriptorInvalid,
            Self::NoHsDirs | Self::NotPublished | Self::HsDirsUnreachable(_) => {
                Status::OnionDescriptorMissing
            }
            Self::Introduction(_) => Status::OnionIntroductionFailed,
            Self::TimedOut(Stage::Introduction) => Status::OnionIntroductionTimedOut,
            Self::Rendezvous(_) | Self::TimedOut(Stage::Rendezvous) => {
                Status::OnionRendezvousFailed
            }
            _ => return None,
        })
    }
}
