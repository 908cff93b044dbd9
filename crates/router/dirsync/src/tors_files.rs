//! Copies of the directory under tor's file names, for programs that read tor's data directory.
//!
//! A node never reads them back: its own copy is [one file](crate::disk).

use std::sync::Arc;

use pqntor_directory::{Cache, Flavor, Query};
use pqntor_host::{Store, Tasks, store};
use tokio::sync::watch;

/// A consensus comes after its documents, so that whoever sees it finds those too.
const FILES: [(&str, Query); 5] = [
    ("cached-certs", Query::AllCertificates),
    ("cached-microdescs", Query::AllMicrodescriptors),
    ("cached-microdesc-consensus", Query::Consensus(Flavor::Microdesc)),
    ("cached-descriptors", Query::AllDescriptors),
    ("cached-consensus", Query::Consensus(Flavor::Ns)),
];

pub(crate) async fn keep_written(
    tasks: Tasks,
    store: Store,
    mut documents: watch::Receiver<Option<Arc<Cache>>>,
) {
    let mut is_failing = false;
    while documents.changed().await.is_ok() {
        let Some(cache) = documents.borrow_and_update().clone() else { continue };
        let store = store.clone();
        let outcome = tasks.blocking(move || write(&store, &cache)).await;
        if let (Err(cause), false) = (&outcome, is_failing) {
            tracing::warn!("Tor's files of the directory are out of date: {cause}");
        }
        is_failing = outcome.is_err();
    }
}

fn write(store: &Store, cache: &Cache) -> Result<(), store::Error> {
    for (name, query) in &FILES {
        let text = cache.answer(query).concat();
        if !text.is_empty() {
            store.write_foreign(name, text.as_bytes())?;
        }
    }
    Ok(())
}
