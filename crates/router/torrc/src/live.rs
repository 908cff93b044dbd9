//! The options of a running node, which controllers and reloads change.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Config, Error};

/// The options in force.
pub struct LiveConfig {
    current: watch::Sender<Arc<Config>>,
    /// Its lock also makes changes take turns.
    hooks: Mutex<Hooks>,
}

struct Hooks {
    prepare: Vec<Prepare>,
    /// Hands new options to the roles.
    apply: Box<dyn Fn(&Config) + Send>,
}

type Prepare = Box<dyn Fn(&Config) -> io::Result<()> + Send>;

/// Why the options stay as they were.
#[derive(Debug, thiserror::Error)]
pub enum Unchanged {
    #[error("Unacceptable option value: {0}")]
    Invalid(#[from] Error),
    #[error("Transition not allowed: changing {} needs a restart", .0.join(", "))]
    NeedsRestart(Vec<&'static str>),
    #[error("Unable to set option: {0}")]
    Failed(#[from] io::Error),
}

impl LiveConfig {
    pub fn new(config: Config, apply: impl Fn(&Config) + Send + 'static) -> Self {
        let hooks = Hooks { prepare: Vec::new(), apply: Box::new(apply) };
        Self { current: watch::Sender::new(config.into()), hooks: Mutex::new(hooks) }
    }

    /// Adds a step of a change that can fail, such as opening a log. The steps run in turn when the
    /// new options have passed every check, and a failure calls the change off.
    pub fn prepare_changes_by(&self, prepare: impl Fn(&Config) -> io::Result<()> + Send + 'static) {
        self.hooks.lock().prepare.push(Box::new(prepare));
    }

    pub fn get(&self) -> Arc<Config> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.current.subscribe()
    }

    /// Makes all of the changes or none. The roles have them when this returns.
    pub fn change(&self, changes: &[(String, String)]) -> Result<(), Unchanged> {
        let (hooks, old) = (self.hooks.lock(), self.get());
        let new = self.adopt(&hooks, old.with(changes)?)?;
        let fresh = new.warnings.iter().filter(|warning| !old.warnings.contains(warning));
        fresh.for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    /// Reads the torrc again, which undoes what controllers have changed.
    pub fn reload(&self) -> Result<(), Unchanged> {
        let hooks = self.hooks.lock();
        let new = self.adopt(&hooks, self.get().reread()?)?;
        new.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }

    fn adopt(&self, hooks: &Hooks, new: Config) -> Result<Arc<Config>, Unchanged> {
        let mut fixed = self.get().differences(&new);
        fixed.retain(|name| !Config::can_change(name));
        if !fixed.is_empty() {
            return Err(Unchanged::NeedsRestart(fixed));
        }
        hooks.prepare.iter().try_for_each(|prepare| prepare(&new))?;
        (hooks.apply)(&new);
        let new = Arc::new(new);
        self.current.send_replace(new.clone());
        Ok(new)
    }
}
