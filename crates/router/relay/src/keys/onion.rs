//! The onion keys, which outlive a restart because clients have them cached.

use std::sync::Arc;

use jiff::Timestamp;
use pqntor_handshake::OnionSecretKeys;
use pqntor_host::Random;
use pqntor_host::store::{Error, Store};
use serde::{Deserialize, Serialize};

use super::lifetimes::{Lifetimes, is_due};
use super::secret::Secret;

/// One X25519 key and an ML-KEM key of each size, all from one seed.
pub struct OnionKeys {
    pub secret: OnionSecretKeys,
    pub created: Timestamp,
    /// Whether this process made them, and so has seen every request that was ever sent to them.
    pub fresh: bool,
}

/// The onion keys in use. A value exists only once it is on disk, so no published key gets lost.
pub(super) struct Generations {
    pub(super) current: Arc<OnionKeys>,
    pub(super) previous: Option<Arc<OnionKeys>>,
}

#[derive(Serialize, Deserialize)]
struct File {
    current: Entry,
    previous: Option<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    created: Timestamp,
    seed: Secret,
}

const NAME: &str = "keys/onion";
const VERSION: u32 = 1;

impl Generations {
    pub(super) fn load_or_create(
        store: &Store,
        random: &Random,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let Some(File { current, previous }) = store.load(NAME, VERSION)? else {
            return Self { current: generate(random, now), previous: None }.save(store);
        };
        let decode = |Entry { created, seed }| {
            let seed = seed.as_seed().map_err(|cause| store.damaged(NAME, cause))?;
            let secret = OnionSecretKeys::from_seed(seed);
            Ok(Arc::new(OnionKeys { secret, created, fresh: false }))
        };
        Ok(Self { current: decode(current)?, previous: previous.map(decode).transpose()? })
    }

    /// The keys to use from `now` on, if they differ from these.
    pub(super) fn advance(
        &self,
        store: &Store,
        random: &Random,
        lifetimes: &Lifetimes,
        now: Timestamp,
    ) -> Result<Option<Self>, Error> {
        let current = self.current.clone();
        let next = if is_due(current.created, lifetimes.onion, now) {
            Self { current: generate(random, now), previous: Some(current) }
        } else if self.previous.is_some() && is_due(current.created, lifetimes.overlap, now) {
            Self { current, previous: None }
        } else {
            return Ok(None);
        };
        next.save(store).map(Some)
    }

    fn save(self, store: &Store) -> Result<Self, Error> {
        let encode = |keys: &Arc<OnionKeys>| Entry {
            created: keys.created,
            seed: Secret::new(keys.secret.seed()),
        };
        let previous = self.previous.as_ref().map(encode);
        store.save_and_erase(NAME, VERSION, &File { current: encode(&self.current), previous })?;
        Ok(self)
    }
}

fn generate(random: &Random, created: Timestamp) -> Arc<OnionKeys> {
    let secret = OnionSecretKeys::generate(&mut random.for_keys());
    Arc::new(OnionKeys { secret, created, fresh: true })
}
