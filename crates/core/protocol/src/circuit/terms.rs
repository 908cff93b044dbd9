//! What a client and one hop agree in CM and SM.

use pqntor_cell::{Cipher, Extensions};
use pqntor_directory::Protocol;
use pqntor_handshake::Suite;

use super::Fault;
use crate::path::{Carriage, Hop};

/// The value that stock clients expect, unless their consensus says otherwise.
const SENDME_INCREMENT: u8 = 31;

#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub(super) cipher: Cipher,
    /// `None` leaves the windows fixed.
    pub(super) sendme_increment: Option<u8>,
    /// The other end is one of ours.
    pub(super) half_close: bool,
    /// Stock tor is at the other end, or on the way there.
    pub(super) crosses_stock: bool,
}

impl Terms {
    /// Those of a handshake that has no extensions.
    pub(super) const LEGACY: Self = Self {
        cipher: Cipher::Tor1,
        sendme_increment: None,
        half_close: false,
        crosses_stock: true,
    };

    /// The client's CM: the most that the directory says the hop can do.
    pub(super) fn ask(hop: &Hop) -> Extensions {
        let has = |protocol| hop.relay.protocols.supports(protocol);
        let upgrade = hop.carriage == Carriage::Upgrade;
        let is_ntor = upgrade || hop.suite == Suite::Ntor;
        let congestion_control = !is_ntor || has(Protocol::CONGESTION_CONTROL);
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

    /// The relay's SM: all that was asked.
    pub(super) fn grant(asked: &Extensions) -> Extensions {
        Extensions {
            sendme_increment: asked.congestion_control.then_some(SENDME_INCREMENT),
            half_close: asked.half_close,
            upgrade: asked.upgrade,
            ..Extensions::default()
        }
    }

    /// What follows from CM and SM after a handshake of this suite.
    pub(super) fn agree(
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
            return Err(Fault::Violation("the relay did not acknowledge the upgrade"));
        }
        let is_sound = match granted.sendme_increment {
            Some(increment) => increment > 0 && asked.congestion_control,
            None => cipher == Cipher::Tor1 && asked.upgrade.is_none(),
        };
        if !is_sound {
            return Err(Fault::Violation("congestion control was not agreed as it must be"));
        }
        let half_close = asked.half_close && granted.half_close;
        let crosses_stock = asked.follows_stock || !half_close;
        Ok(Self { cipher, sendme_increment: granted.sendme_increment, half_close, crosses_stock })
    }
}
