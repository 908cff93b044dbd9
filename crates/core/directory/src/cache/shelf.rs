//! Keeps the documents that a consensus names, and a bounded number that earlier ones did.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use crate::consensus::DocumentDigest;

#[derive(Debug)]
pub(super) struct Shelf<T> {
    listed: HashSet<DocumentDigest>,
    /// Held but no longer listed, the longest-gone first.
    retired: VecDeque<DocumentDigest>,
    documents: HashMap<DocumentDigest, Arc<T>>,
}

impl<T> Shelf<T> {
    /// Moves on to a new consensus, keeping at most `spare` documents that it does not name.
    pub fn list(&mut self, listed: impl Iterator<Item = DocumentDigest>, spare: usize) {
        let earlier = std::mem::replace(&mut self.listed, listed.collect());
        self.retired.extend(earlier);
        self.retired.retain(|it| !self.listed.contains(it) && self.documents.contains_key(it));
        for digest in self.retired.drain(..self.retired.len().saturating_sub(spare)) {
            self.documents.remove(&digest);
        }
    }

    pub fn get(&self, digest: &DocumentDigest) -> Option<&Arc<T>> {
        self.documents.get(digest)
    }

    /// Whether it is listed and not held.
    pub fn lacks(&self, digest: &DocumentDigest) -> bool {
        self.listed.contains(digest) && !self.documents.contains_key(digest)
    }

    /// Keeps the document if it is listed.
    pub fn put(&mut self, digest: DocumentDigest, document: Arc<T>) {
        if self.lacks(&digest) {
            self.documents.insert(digest, document);
        }
    }
}

// Derived, these two would demand the same of `T`.

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { listed: HashSet::new(), retired: VecDeque::new(), documents: HashMap::new() }
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        let Self { listed, retired, documents } = self;
        Self { listed: listed.clone(), retired: retired.clone(), documents: documents.clone() }
    }
}
