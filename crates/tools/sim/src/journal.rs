//! What the nodes of one simulation have logged, in order and by virtual time.

use std::cell::RefCell;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

thread_local! {
    /// Whose task this thread is running.
    static AUTHOR: RefCell<Option<Author>> = const { RefCell::new(None) };
}

pub(crate) struct Journal {
    began: Instant,
    lines: Mutex<Vec<Line>>,
}

/// One machine's pen.
#[derive(Clone)]
pub(crate) struct Author {
    pub(crate) journal: Arc<Journal>,
    pub(crate) name: Arc<str>,
}

struct Line {
    author: Arc<str>,
    text: String,
    /// A node logs it only at `Log info`.
    is_detail: bool,
}

impl Journal {
    pub(crate) fn new(began: Instant) -> Arc<Self> {
        static LISTENING: Once = Once::new();
        LISTENING.call_once(|| {
            let subscriber = tracing_subscriber::registry().with(ToAuthor).with(LevelFilter::DEBUG);
            tracing::subscriber::set_global_default(subscriber).expect("no test sets another");
        });
        Arc::new(Self { began, lines: Mutex::default() })
    }

    pub(crate) fn note(&self, author: Arc<str>, message: &str) {
        let is_detail = message.starts_with("[DEBUG]");
        let text =
            format!("{:10.3} s  {author:<9} {message}\n", self.began.elapsed().as_secs_f64());
        self.lines.lock().push(Line { author, text, is_detail });
    }

    pub(crate) fn of(&self, author: &str, with_details: bool) -> String {
        let is_meant = |line: &&Line| *line.author == *author && (with_details || !line.is_detail);
        self.lines.lock().iter().filter(is_meant).map(|line| &*line.text).collect()
    }

    /// The last `count` lines, or with `PQNTOR_SIM_DETAILS` set, all of them with the details.
    pub(crate) fn tail(&self, count: usize) -> String {
        let (lines, shows_all) =
            (self.lines.lock(), std::env::var_os("PQNTOR_SIM_DETAILS").is_some());
        let shown: Vec<_> = lines
            .iter()
            .filter(|line| shows_all || !line.is_detail)
            .map(|line| &*line.text)
            .collect();
        shown[if shows_all { 0 } else { shown.len().saturating_sub(count) }..].concat()
    }
}

impl Author {
    /// Runs `work`, and takes what it logs for this author's.
    pub(crate) fn signing<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = AUTHOR.replace(Some(self.clone()));
        let result = work();
        AUTHOR.set(outer);
        result
    }

    pub(crate) fn note(&self, message: &str) {
        self.journal.note(self.name.clone(), message);
    }
}

struct ToAuthor;

impl<S: Subscriber> Layer<S> for ToAuthor {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = format!("[{}] ", event.metadata().level());
        let _ = DefaultFields::new().format_fields(Writer::new(&mut message), event);
        AUTHOR.with_borrow(|author| author.iter().for_each(|author| author.note(&message)));
    }
}
