//! Catches the signals that tor does. Until then, each of them would end the process.

use std::io;

use pqntor_control::Signal;
use rustix::process;
use tokio::signal::unix::{self, SignalKind, signal};

/// The signals that a node survives. One that comes while it is starting waits for it.
pub struct Signals {
    hangups: unix::Signal,
    state_requests: unix::Signal,
    debug_requests: unix::Signal,
}

impl Signals {
    /// Catches them from now on. It needs no runtime, so it can come before the torrc is read.
    pub fn catch() -> io::Result<Self> {
        // Tokio's handlers belong to the process, and any later runtime delivers what they caught.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _entered = runtime.enter();
        // A write past the limit on a file's size then fails, as one to a full disk does.
        drop(signal(SignalKind::from_raw(process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            hangups: signal(SignalKind::hangup())?,
            state_requests: signal(SignalKind::user_defined1())?,
            debug_requests: signal(SignalKind::user_defined2())?,
        })
    }

    /// Cancelling loses none.
    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.hangups.recv() => Signal::Reload,
            _ = self.state_requests.recv() => Signal::Dump,
            _ = self.debug_requests.recv() => Signal::Debug,
        }
    }
}
