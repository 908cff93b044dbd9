//! What services and visitors may ask of the relay at the end of a circuit, and why it may refuse.

use pqntor_cell::RelayCommand;
use pqntor_identity::Ed25519Id;

use crate::messages::{Cookie, EstablishIntro, Introduce, IntroduceAck, Rendezvous1};

/// A well-formed request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    /// From a service that has proved its key.
    EstablishIntro(EstablishIntro),
    /// From a visitor, for the service that waits under this key.
    Introduce(Ed25519Id),
    EstablishRendezvous(Cookie),
    Rendezvous(Rendezvous1<'a>),
}

/// Why a request is not granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("a malformed or forged request for onion services")]
    Invalid,
    #[error("a malformed introduction")]
    InvalidIntroduction,
    #[error("an introduction from a client that connected directly")]
    OneHopIntroduction,
    #[error("an introduction for a service that is not here")]
    UnknownService,
    #[error("an introduction over the service's rate limit")]
    OverRate,
    #[error("an introduction for a service that is behind with its earlier ones")]
    Backlog,
    #[error("a rendezvous for a client that connected directly")]
    OneHopRendezvous,
    #[error("a rendezvous cookie that is in use")]
    CookieInUse,
    /// No fault of the service's: its visitor may have given up.
    #[error("a rendezvous for which no visitor waits")]
    UnknownCookie,
}

impl<'a> Request<'a> {
    /// Reads a message that came on a circuit with this binding. It may check a signature.
    pub fn parse(
        command: RelayCommand,
        body: &'a [u8],
        binding: &[u8; 20],
    ) -> Result<Self, Refusal> {
        let request = match command {
            RelayCommand::ESTABLISH_INTRO => {
                EstablishIntro::verify(body, binding).ok().map(Self::EstablishIntro)
            }
            RelayCommand::INTRODUCE1 => {
                let message = Introduce::parse(body).or(Err(Refusal::InvalidIntroduction))?;
                Some(Self::Introduce(message.auth_key))
            }
            RelayCommand::ESTABLISH_RENDEZVOUS => {
                Cookie::parse(body).ok().map(Self::EstablishRendezvous)
            }
            RelayCommand::RENDEZVOUS1 => Rendezvous1::parse(body).ok().map(Self::Rendezvous),
            _ => None,
        };
        request.ok_or(Refusal::Invalid)
    }
}

impl Refusal {
    /// The name under which it is counted.
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid | Self::InvalidIntroduction | Self::CookieInUse => "onion_request",
            Self::OneHopIntroduction | Self::OneHopRendezvous => "one_hop",
            Self::UnknownService => "intro_unknown",
            Self::OverRate => "intro_rate",
            Self::Backlog => "intro_backlog",
            Self::UnknownCookie => "rendezvous_unknown",
        }
    }

    /// The answer, if the visitor gets one. It does not show whether a flood is having an effect.
    pub fn acknowledgement(self) -> Option<IntroduceAck> {
        match self {
            Self::InvalidIntroduction => Some(IntroduceAck::BAD_FORMAT),
            Self::UnknownService | Self::OverRate | Self::Backlog => Some(IntroduceAck::UNKNOWN_ID),
            _ => None,
        }
    }
}
