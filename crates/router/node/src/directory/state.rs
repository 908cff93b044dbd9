//! What the tasks of the directory service share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use pqntor_directory::{Cache, NetDir, check_clock};
use pqntor_identity::RsaId;
use tokio::sync::{Notify, mpsc, watch};

use super::absences::Absences;
use super::authority::Upload;
use super::error::{Error, Problem};
use super::server::Capacity;
use crate::config::Config;
use crate::store::Store;

/// How often the wall clock is read: it can be set at any time, and no timer tells of that.
pub(super) const TICK: Duration = Duration::from_millis(500);

pub(super) type Clock = dyn Fn() -> Timestamp + Send + Sync;

pub(super) struct State {
    pub config: watch::Receiver<Arc<Config>>,
    pub store: Store,
    pub clock: Arc<Clock>,
    /// The last set of documents that was complete, for serving and saving.
    pub documents: watch::Sender<Option<Arc<Cache>>>,
    /// The network that they describe, whatever the clock says of it.
    held: Mutex<Option<Arc<NetDir>>>,
    /// The same, while it is valid.
    pub netdir: watch::Sender<Option<Arc<NetDir>>>,
    pub fetch_problem: Problem,
    pub listing_problem: Problem,
    pub refresh: Notify,
    pub guard: Mutex<Option<RsaId>>,
    /// Set at a relay.
    pub own_id: OnceLock<RsaId>,
    /// Set at the authority.
    pub uploads: OnceLock<mpsc::Sender<Upload>>,
    pub absences: Absences,
    pub capacity: Capacity,
}

impl State {
    pub fn new(config: watch::Receiver<Arc<Config>>, store: Store, clock: Arc<Clock>) -> Self {
        Self {
            config,
            store,
            clock,
            documents: watch::Sender::new(None),
            held: Mutex::default(),
            netdir: watch::Sender::new(None),
            fetch_problem: Problem::default(),
            listing_problem: Problem::default(),
            refresh: Notify::new(),
            guard: Mutex::default(),
            own_id: OnceLock::new(),
            uploads: OnceLock::new(),
            absences: Absences::default(),
            capacity: Capacity::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Puts these documents into use, unless too many are missing.
    pub fn install(&self, cache: &Cache) -> Result<(), pqntor_directory::Error> {
        let netdir = Arc::new(cache.netdir()?);
        let (relays, valid_after) = (netdir.relays().len(), netdir.lifetime().valid_after);
        let earlier = self.held.lock().replace(netdir);
        if earlier.is_none_or(|earlier| earlier.relays().len() != relays) {
            tracing::info!("Relays in the consensus of {valid_after:.0}: {relays}.");
        }
        self.documents.send_replace(Some(Arc::new(cache.clone())));
        self.announce();
        Ok(())
    }

    pub fn usable(&self) -> Result<Arc<NetDir>, Error> {
        let now = self.now();
        check_clock(now)?;
        let held = self.held.lock().clone();
        let netdir = held.ok_or_else(|| self.fetch_problem.get().unwrap_or(Error::Starting))?;
        netdir.lifetime().check(now)?;
        Ok(netdir)
    }

    /// Withdraws the consensus when it expires, and says when the clock is wrong or right again.
    pub async fn watch_the_clock(self: Arc<Self>) {
        let problem = Problem::default();
        loop {
            match self.usable() {
                Err(Error::Local(cause)) => problem.warn("No usable consensus", cause.into()),
                Ok(_) if problem.clear() => tracing::info!("The consensus is usable now."),
                _ => {}
            }
            self.announce();
            tokio::time::sleep(TICK).await;
        }
    }

    pub async fn until_the_clock_is_set(&self) {
        while check_clock(self.now()).is_err() {
            tokio::time::sleep(TICK).await;
        }
    }

    fn announce(&self) {
        self.netdir.send_if_modified(|announced| {
            let earlier = std::mem::replace(announced, self.usable().ok());
            earlier.as_ref().map(Arc::as_ptr) != announced.as_ref().map(Arc::as_ptr)
        });
    }
}

/// Runs signing, parsing or disk work where it holds up no cell.
pub(super) async fn off_thread<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
