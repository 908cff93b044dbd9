//! Runs a node's tasks, and ends them with it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::Pending;

/// Under a flood, the kernel then gives forwarding nine tenths of a core that both want.
const NICENESS: i32 = 10;

/// Starts tasks that end, at the latest, with their [`Scope`].
#[derive(Clone)]
pub struct Tasks {
    executor: Arc<dyn Executor>,
    /// Closed when the scope is dropped. Without one, tasks last as long as the runtime.
    alive: Option<watch::Receiver<()>>,
}

/// Ends some tasks when it is dropped.
#[must_use]
pub struct Scope {
    _alive: watch::Sender<()>,
}

/// Where tasks run.
pub trait Executor: Send + Sync {
    fn spawn(&self, task: Pending<'static, ()>);

    /// For work that blocks, or computes for a while.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// For a task that computes much, and must yield the CPU to all others.
    fn spawn_background(&self, name: &str, task: Pending<'static, ()>) -> io::Result<()>;
}

impl Tasks {
    pub fn new(executor: Arc<dyn Executor>) -> Self {
        Self { executor, alive: None }
    }

    pub fn system() -> Self {
        Self::new(Arc::new(System))
    }

    /// Tasks on the same executor that end with the new scope, and not with this one's.
    pub fn scoped(&self) -> (Self, Scope) {
        let (sender, alive) = watch::channel(());
        (Self { executor: self.executor.clone(), alive: Some(alive) }, Scope { _alive: sender })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor.spawn(self.bounded(task));
    }

    /// Starts a task that ends with the scope that is returned.
    pub fn spawn_owned(&self, task: impl Future<Output = ()> + Send + 'static) -> Scope {
        let (inner, scope) = self.scoped();
        self.spawn(inner.bounded(task));
        scope
    }

    /// Starts a task on a thread of its own, at low priority.
    pub fn spawn_background(
        &self,
        name: &str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<()> {
        self.executor.spawn_background(name, self.bounded(task))
    }

    /// Runs signing, parsing or disk work where it holds up no cell.
    pub async fn blocking<R: Send + 'static>(
        &self,
        work: impl FnOnce() -> R + Send + 'static,
    ) -> R {
        let (sender, outcome) = oneshot::channel();
        let work = move || drop(sender.send(panic::catch_unwind(AssertUnwindSafe(work))));
        self.executor.spawn_blocking(Box::new(work));
        match outcome.await {
            Ok(outcome) => outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)),
            // The runtime is shutting down, and is about to drop the caller.
            Err(_) => std::future::pending().await,
        }
    }

    fn bounded(&self, task: impl Future<Output = ()> + Send + 'static) -> Pending<'static, ()> {
        let Some(mut alive) = self.alive.clone() else { return Box::pin(task) };
        // Boxed first, or the outer future would have room for it twice.
        let task = Box::pin(task);
        Box::pin(async move {
            tokio::select! {
                biased;
                _ = alive.changed() => {}
                () = task => {}
            }
        })
    }
}

struct System;

#[allow(clippy::disallowed_methods, reason = "this is the seam")]
impl Executor for System {
    fn spawn(&self, task: Pending<'static, ()>) {
        tokio::spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }

    fn spawn_background(&self, name: &str, task: Pending<'static, ()>) -> io::Result<()> {
        let runtime = Handle::current();
        let run = move || {
            // On Linux this concerns the calling thread alone.
            let _ = rustix::process::nice(NICENESS);
            runtime.block_on(task);
        };
        thread::Builder::new().name(name.into()).spawn(run).map(drop)
    }
}
