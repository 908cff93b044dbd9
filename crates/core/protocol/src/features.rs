//! The optional features that a client and one hop agree on during their handshake.
//!
//! The client's request carries a list of what it asks for (CM in the specification), and the
//! relay's reply a list of what it grants (SM). The handshake authenticates both.

use pqntor_cell::{Cipher, Extensions};
use pqntor_directory::Protocol;
use pqntor_handshake::Suite;

use crate::parameters::SENDME_INCREMENT;
use crate::{Carriage, Fault, Hop, Misbehaviour, Parameters};

#[derive(Clone, Copy, Debug)]
pub(crate) struct NegotiatedFeatures {
    pub(crate) cipher: Cipher,
    /// How many DATA cells each acknowledgement covers. `None` leaves Tor's older, fixed windows.
    pub(crate) sendme_increment: Option<u8>,
    /// Each direction of a stream can end by itself, as in TCP. Only our own nodes agree to it.
    pub(crate) half_close: bool,
    /// Stock tor is at the other end, or on the way there.
    pub(crate) crosses_stock: bool,
    pub(crate) key_source: KeySource,
}

/// How the two ends came by their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeySource {
    CreateFast,
    /// A handshake with the relay's onion keys.
    Handshake,
    /// Outside the circuit: the far end is a virtual hop.
    Elsewhere,
}

impl NegotiatedFeatures {
    /// Those of a handshake that has no extensions.
    pub(crate) const LEGACY: Self = Self {
        cipher: Cipher::Tor1,
        sendme_increment: None,
        half_close: false,
        crosses_stock: true,
        key_source: KeySource::Handshake,
    };
    pub(crate) const FAST: Self = Self { key_source: KeySource::CreateFast, ..Self::LEGACY };

    /// Those between an onion service and its visitor, of which at least one is stock tor or acts
    /// like it. Nothing is known of the relays on the other side of the rendezvous point.
    pub(crate) const fn of_rendezvous(sendme_increment: Option<u8>) -> Self {
        let (cipher, key_source) = (Cipher::Tor1Wide, KeySource::Elsewhere);
        Self { cipher, sendme_increment, key_source, ..Self::LEGACY }
    }

    /// Those that the two have where they upgrade.
    pub(crate) const UPGRADED_RENDEZVOUS: Self =
        Self { half_close: true, ..Self::of_rendezvous(Some(SENDME_INCREMENT)) };

    /// The client's CM: the most that the directory says the hop can do.
    pub(crate) fn ask(hop: &Hop, consensus: &Parameters) -> Extensions {
        let has = |protocol| hop.relay.protocols.supports(protocol);
        let upgrade = hop.carriage == Carriage::Upgrade;
        let is_ntor = upgrade || hop.suite == Suite::Ntor;
        // Post-quantum keys are for CGO, whose messages have no room for fixed windows.
        let is_wanted = consensus.congestion_control || upgrade;
        let congestion_control = !is_ntor || is_wanted && has(Protocol::CONGESTION_CONTROL);
        Extensions {
            congestion_control,
            cgo: is_ntor
                && congestion_control
                && has(Protocol::SUBPROTOCOL_REQUEST)
                && has(Protocol::CGO),
            half_close: hop.relay.is_pqntor(),
            follows_stock: hop.relay.is_pqntor() && hop.follows_stock,
            upgrade: upgrade.then(|| hop.suite.handshake_type()),
            ..Extensions::default()
        }
    }

    /// The relay's SM. A pqntor client gets all that it asked, whatever consensus either has.
    pub(crate) fn grant(asked: &Extensions, consensus: &Parameters) -> Extensions {
        let sendme_increment = match asked.half_close {
            true => Some(SENDME_INCREMENT),
            false => {
                (consensus.congestion_control || asked.cgo).then_some(consensus.sendme_increment)
            }
        };
        Extensions {
            sendme_increment: sendme_increment.filter(|_| asked.congestion_control),
            half_close: asked.half_close,
            upgrade: asked.upgrade,
            ..Extensions::default()
        }
    }

    /// What follows from CM and SM after a handshake of this suite.
    pub(crate) fn agree(
        suite: Suite,
        asked: &Extensions,
        granted: &Extensions,
    ) -> Result<Self, Fault> {
        let cipher = match (suite, asked.cgo) {
            (Suite::Ntor, false) => Cipher::Tor1,
            (Suite::Ntor, true) => Cipher::Cgo128,
            _ => Cipher::Cgo256,
        };
        if granted.upgrade != asked.upgrade {
            return Err(Misbehaviour::UpgradeNotAcknowledged.into());
        }
        let is_sound = match granted.sendme_increment {
            Some(increment) => increment > 0 && asked.congestion_control,
            None => cipher == Cipher::Tor1 && asked.upgrade.is_none(),
        };
        if !is_sound {
            return Err(Misbehaviour::UnsoundCongestionControl.into());
        }
        let half_close = asked.half_close && granted.half_close;
        let crosses_stock = asked.follows_stock || !half_close;
        let (sendme_increment, key_source) = (granted.sendme_increment, KeySource::Handshake);
        Ok(Self { cipher, sendme_increment, half_close, crosses_stock, key_source })
    }

    /// A client's check of the increment, by which a relay could otherwise mark its traffic. As in
    /// tor, the relay's consensus may differ from the client's by one.
    pub(crate) fn check_increment(&self, consensus: &Parameters) -> Result<(), Misbehaviour> {
        let is_usual = |increment: u8| match self.half_close {
            true => increment == SENDME_INCREMENT,
            false => increment.abs_diff(consensus.sendme_increment) <= 1,
        };
        let is_sound = self.sendme_increment.is_none_or(is_usual);
        is_sound.then_some(()).ok_or(Misbehaviour::UnsoundCongestionControl)
    }
}
