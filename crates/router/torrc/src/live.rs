//! The options of a running node, which controllers and reloads change.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Config, Error};

/// The options in force.
pub struct LiveConfig {
    current: watch::Sender<Arc<Config>>,
    /// Hands new options to the roles. Its lock also makes changes take turns.
    apply: Mutex<Apply>,
}

type Apply = Box<dyn Fn(&Config) + Send>;

/// Why the options stay as they were.
#[derive(Debug, thiserror::Error)]
pub enum Unchanged {
    #[error("Unacceptable option value: {0}")]
    Invalid(#[from] Error),
    #[error("Transition not allowed: changing {0} needs a restart")]
    NeedsRestart(&'static str),
}

impl LiveConfig {
    pub fn new(config: Config, apply: impl Fn(&Config) + Send + 'static) -> Self {
        Self { current: watch::Sender::new(config.into()), apply: Mutex::new(Box::new(apply)) }
    }

    pub fn get(&self) -> Arc<Config> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.current.subscribe()
    }

    /// Makes all of the changes or none. The roles have them when this returns.
    pub fn change(&self, changes: &[(String, String)]) -> Result<(), Unchanged> {
        self.replace(|old| old.with(changes))
    }

    /// Reads the torrc again, which undoes what controllers have changed.
    pub fn reload(&self) -> Result<(), Unchanged> {
        self.replace(Config::reread)
    }

    fn replace(
        &self,
        make: impl FnOnce(&Config) -> Result<Config, Error>,
    ) -> Result<(), Unchanged> {
        let (apply, old) = (self.apply.lock(), self.get());
        let new = make(&old)?;
        if let Some(name) = old.differences(&new).into_iter().find(|name| !Config::can_change(name))
        {
            return Err(Unchanged::NeedsRestart(name));
        }
        apply(&new);
        self.current.send_replace(new.into());
        Ok(())
    }
}
