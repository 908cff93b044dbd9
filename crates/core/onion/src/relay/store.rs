//! The descriptors that an HSDir holds: the newest under each blinded key, for a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::blinding::BlindedKey;
use crate::descriptor::{DescriptorError, SealedDescriptor};

/// Anyone can make up keys and upload under them. So when the store is full, the descriptors that
/// have been fetched least make room, and of those the oldest.
pub struct DescriptorStore {
    entries: BTreeMap<BlindedKey, Entry>,
    by_expiry: BTreeSet<(Instant, BlindedKey)>,
    by_worth: BTreeSet<(Worth, BlindedKey)>,
    bytes: usize,
    max_bytes: usize,
}

/// Why an upload is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UploadError {
    #[error(transparent)]
    Invalid(#[from] DescriptorError),
    #[error("this relay holds a descriptor whose revision counter is no lower")]
    NotNewer,
}

struct Entry {
    text: Box<[u8]>,
    revision: u64,
    expires: Instant,
    worth: Worth,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    /// Those of earlier revisions count too.
    fetches: u64,
    uploaded: Instant,
}

/// About what an entry takes in the three tables.
const OVERHEAD: usize = 400;

impl DescriptorStore {
    /// However low the limit, it holds the latest upload.
    pub fn new(max_bytes: usize) -> Self {
        let (entries, by_expiry, by_worth) = Default::default();
        Self { entries, by_expiry, by_worth, bytes: 0, max_bytes }
    }

    /// Stores `text`, from which `descriptor` was read. Gives how many others had to make room.
    pub fn insert(
        &mut self,
        descriptor: &SealedDescriptor,
        text: &[u8],
        now: Instant,
    ) -> Result<usize, UploadError> {
        self.expire(now);
        let (key, revision) = (descriptor.blinded_key(), descriptor.revision());
        if self.entries.get(&key).is_some_and(|held| held.revision >= revision) {
            return Err(UploadError::NotNewer);
        }
        let fetches = self.remove(&key).map_or(0, |old| old.worth.fetches);
        let mut displaced = 0;
        while self.bytes + text.len() + OVERHEAD > self.max_bytes
            && let Some(&(_, least)) = self.by_worth.first()
        {
            self.remove(&least);
            displaced += 1;
        }
        let (expires, worth) = (now + descriptor.lifetime(), Worth { fetches, uploaded: now });
        self.bytes += text.len() + OVERHEAD;
        self.by_expiry.insert((expires, key));
        self.by_worth.insert((worth, key));
        self.entries.insert(key, Entry { text: text.into(), revision, expires, worth });
        Ok(displaced)
    }

    pub fn fetch(&mut self, key: &BlindedKey, now: Instant) -> Option<&[u8]> {
        self.expire(now);
        let entry = self.entries.get_mut(key)?;
        self.by_worth.remove(&(entry.worth, *key));
        entry.worth.fetches += 1;
        self.by_worth.insert((entry.worth, *key));
        Some(&entry.text)
    }

    fn expire(&mut self, now: Instant) {
        while let Some(&(_, key)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now) {
            self.remove(&key);
        }
    }

    fn remove(&mut self, key: &BlindedKey) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        self.by_expiry.remove(&(entry.expires, *key));
        self.by_worth.remove(&(entry.worth, *key));
        self.bytes -= entry.text.len() + OVERHEAD;
        Some(entry)
    }
}

impl UploadError {
    /// The name under which it is counted.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "hsdir_invalid",
            Self::NotNewer => "hsdir_revision",
        }
    }
}
