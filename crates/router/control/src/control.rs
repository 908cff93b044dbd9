//! What all of a node's controllers share.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Instant;

use parking_lot::Mutex;
use pqntor_service::Added;
use strum::{EnumString, IntoStaticStr, VariantNames};
use tokio::sync::{Notify, broadcast};

use crate::cookie::Cookie;
use crate::handles::Handles;
use crate::wire::Reply;

pub(crate) struct Control {
    pub(crate) node: Handles,
    pub(crate) cookie: Option<(Cookie, PathBuf)>,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) started: Instant,
    /// The events that don't come from the client.
    pub(crate) notices: broadcast::Sender<(Kind, Reply)>,
    /// The onion services that outlast the connection which added them.
    pub(crate) detached: Mutex<Vec<Added>>,
    pub(crate) halt: Notify,
    pub(crate) logs: Box<dyn LogControl>,
}

/// What signals do to the logs, which belong to the process and not to a role.
pub trait LogControl: Send + Sync {
    /// Opens each file anew, since it may have been rotated, and undoes `show_everything`.
    fn reopen(&self);

    fn show_everything(&self);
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
    HsDesc,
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
}
