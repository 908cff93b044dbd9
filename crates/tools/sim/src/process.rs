//! Runs one node's tasks on the story's own thread, and can stop them all as SIGSTOP would.

use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use pqntor_host::{Executor, Pending};

use crate::journal::Author;

#[derive(Clone)]
pub(crate) struct Process(Arc<Shared>);

struct Shared {
    author: Author,
    /// While it is frozen: the tasks that were woken meanwhile.
    frozen: Mutex<Option<Vec<Waker>>>,
    has_panicked: AtomicBool,
}

impl Process {
    pub(crate) fn new(author: Author) -> Self {
        Self(Arc::new(Shared { author, frozen: Mutex::default(), has_panicked: false.into() }))
    }

    pub(crate) fn freeze(&self) {
        self.0.frozen.lock().get_or_insert_default();
    }

    pub(crate) fn thaw(&self) {
        self.0.frozen.lock().take().into_iter().flatten().for_each(Waker::wake);
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.0.frozen.lock().is_some()
    }

    /// Tokio would only print a task's panic, and let the story pass.
    pub(crate) fn has_panicked(&self) -> bool {
        self.0.has_panicked.load(Relaxed)
    }
}

impl Executor for Process {
    fn spawn(&self, mut task: Pending<'static, ()>) {
        let process = self.0.clone();
        tokio::spawn(poll_fn(move |cx| {
            if let Some(waiting) = &mut *process.frozen.lock() {
                waiting.push(cx.waker().clone());
                return Poll::Pending;
            }
            let polled = process
                .author
                .signing(|| catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(cx))));
            polled.unwrap_or_else(|_| {
                process.has_panicked.store(true, Relaxed);
                Poll::Ready(())
            })
        }));
    }

    /// Work takes no virtual time.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn spawn_background(&self, _: &str, task: Pending<'static, ()>) -> io::Result<()> {
        self.spawn(task);
        Ok(())
    }
}
