//! What all of a node's controllers share.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Instant;

use strum::{EnumString, IntoStaticStr, VariantNames};
use tokio::sync::{Notify, broadcast};

use crate::cookie::Cookie;
use crate::handles::Handles;
use crate::wire::{Answer, Reply};

pub(crate) struct Control {
    pub(crate) node: Handles,
    pub(crate) cookie: Option<(Cookie, PathBuf)>,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) started: Instant,
    /// The events that don't come from the client.
    pub(crate) notices: broadcast::Sender<(Kind, Reply)>,
    pub(crate) halt: Notify,
    /// What else a reload does, whether or not the torrc is sound.
    pub(crate) on_reload: Box<dyn Fn() + Send + Sync>,
}

/// The kinds of event that a controller can ask for.
#[derive(Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub(crate) enum Kind {
    #[strum(serialize = "CIRC")]
    Circuit,
    Stream,
    #[strum(serialize = "BW")]
    Bandwidth,
    ConfChanged,
    Signal,
    StatusClient,
    /// Stem asks for it on every connection. We have nothing to report under it.
    StatusServer,
}

impl Kind {
    pub(crate) fn event(self, details: impl Display) -> Reply {
        Reply::event(format_args!("{} {details}", <&str>::from(self)))
    }
}

impl Control {
    pub(crate) fn listeners(&self) -> [(&'static str, &[SocketAddr]); 5] {
        let bound = &self.node.listeners;
        [
            ("OR", &bound.or),
            ("Dir", &bound.dir),
            ("Socks", &bound.socks),
            ("Metrics", &bound.metrics),
            ("Control", &self.addresses),
        ]
    }

    pub(crate) fn notify(&self, kind: Kind, details: impl Display) {
        let _ = self.notices.send((kind, kind.event(details)));
    }

    /// Reads the torrc again. If it is faulty, or changes what needs a restart, no option changes.
    pub(crate) fn reload(&self) -> Answer {
        (self.on_reload)();
        if let Err(refusal) = self.node.config.reload() {
            tracing::warn!("Keeping the old configuration: {refusal}");
            return Err(crate::conf::refusal(refusal));
        }
        tracing::info!("Read the torrc again");
        self.notify(Kind::Signal, "RELOAD");
        Ok(Reply::ok())
    }
}
