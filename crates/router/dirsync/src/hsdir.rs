//! The HSDir: a relay's part in storing the descriptors of onion services.

use parking_lot::Mutex;
use pqntor_host::Environment;
use pqntor_onion::SealedDescriptor;
use pqntor_onion::relay::{DescriptorStore, UploadError};

/// The descriptors that services have uploaded here. They are kept in memory only.
pub struct HsDir {
    env: Environment,
    store: Mutex<DescriptorStore>,
}

impl HsDir {
    pub fn new(env: Environment, max_bytes: u64) -> Self {
        let store = DescriptorStore::new(max_bytes.try_into().unwrap_or(usize::MAX));
        Self { env, store: store.into() }
    }

    pub(crate) fn publish(&self, text: &[u8]) -> Result<(), UploadError> {
        let Environment { clock, counters, .. } = &self.env;
        // The signatures are checked outside the lock.
        let checked = SealedDescriptor::parse(text, clock.now()).map_err(UploadError::from);
        let stored = checked.and_then(|it| self.store.lock().insert(&it, text, clock.instant()));
        let displaced = stored.inspect_err(|error| counters.refuse(error.name()))?;
        (0..displaced).for_each(|_| counters.refuse("hsdir_full"));
        counters.grant_onion_request("upload");
        Ok(())
    }

    /// The descriptor under this blinded key, which is in base64.
    pub(crate) fn fetch(&self, key: &str) -> Option<Vec<u8>> {
        let text = self.store.lock().fetch(&key.parse().ok()?, self.env.clock.instant())?.to_vec();
        self.env.counters.grant_onion_request("fetch");
        Some(text)
    }
}
