//! The onion keys, which outlive a restart because clients have them cached.

use std::sync::Arc;

use jiff::Timestamp;
use pqntor_handshake::OnionSecretKeys;
use pqntor_host::Random;
use pqntor_host::store::{Error, Store};
use pqntor_identity::{RsaKeyPair, RsaSize};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::lifetimes::{Lifetimes, is_due, is_from_the_future};
use super::secret::Secret;

/// One X25519 key and an ML-KEM key of each size, all from one seed.
#[derive(Clone)]
pub struct OnionKeys {
    pub secret: OnionSecretKeys,
    /// The key of Tor's first handshake, which never decrypts anything here. It is the only onion
    /// key that stock authorities compare: they drop a descriptor that changes just the others.
    /// A relay's first onion keys have none, and use the one beside its identity.
    pub tap: Option<Arc<RsaKeyPair>>,
    pub created: Timestamp,
    /// Whether this process made them, and so has seen every request that was ever sent to them.
    pub fresh: bool,
    retired_early: watch::Sender<bool>,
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
    /// Shows up a damaged seed, which is still a key. Earlier releases wrote neither of these two.
    name: Option<String>,
    tap: Option<Secret>,
}

const NAME: &str = "keys/onion";
const VERSION: u32 = 1;

impl OnionKeys {
    /// What files call these keys: the public X25519 key, in hex.
    pub fn name(&self) -> String {
        hex::encode(self.secret.public().ntor())
    }

    /// Asks the key ring for successors now, whatever the age of these.
    pub(crate) fn retire_early(&self) {
        self.retired_early.send_if_modified(|asked| !std::mem::replace(asked, true));
    }

    /// Changes when [`Self::retire_early`] is first called.
    pub(super) fn early_retirement(&self) -> watch::Receiver<bool> {
        self.retired_early.subscribe()
    }

    fn generate(random: &Random, tap: Option<Arc<RsaKeyPair>>, created: Timestamp) -> Arc<Self> {
        let secret = OnionSecretKeys::generate(&mut random.for_keys());
        Arc::new(Self { secret, tap, created, fresh: true, retired_early: Default::default() })
    }

    fn decode(entry: Entry, store: &Store) -> Result<Arc<Self>, Error> {
        let damaged = |cause| store.damaged(NAME, cause);
        let tap = entry.tap.map(|tap| RsaKeyPair::from_der(&tap.0).map(Arc::new));
        let keys = Self {
            secret: OnionSecretKeys::from_seed(entry.seed.as_seed().map_err(damaged)?),
            tap: tap.transpose().map_err(damaged)?,
            created: entry.created,
            fresh: false,
            retired_early: Default::default(),
        };
        if entry.name.is_some_and(|name| name != keys.name()) {
            return Err(store.damaged(NAME, "a key does not match its name"));
        }
        Ok(Arc::new(keys))
    }

    fn encode(&self) -> Entry {
        Entry {
            created: self.created,
            seed: Secret::new(self.secret.seed()),
            name: Some(self.name()),
            tap: self.tap.as_ref().map(|tap| Secret(tap.to_der())),
        }
    }
}

impl Generations {
    pub(super) fn load_or_create(
        store: &Store,
        random: &Random,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let Some(File { current, previous }) = store.load(NAME, VERSION)? else {
            let current = OnionKeys::generate(random, None, now);
            return Self { current, previous: None }.save(store);
        };
        let decode = |entry| OnionKeys::decode(entry, store);
        Ok(Self { current: decode(current)?, previous: previous.map(decode).transpose()? })
    }

    /// The keys to use from `now` on, if they differ from these. A TAP key is slow to make, so
    /// one that could not be stored waits in `unstored_tap` for the next attempt.
    pub(super) fn advance(
        &self,
        store: &Store,
        random: &Random,
        lifetimes: &Lifetimes,
        unstored_tap: &mut Option<Arc<RsaKeyPair>>,
        now: Timestamp,
    ) -> Result<Option<Self>, Error> {
        let current = self.current.clone();
        let next = if is_from_the_future(current.created, now) {
            // While the clock was ahead no authority took these keys, so clients may know only
            // the previous ones. Another rotation would drop those.
            let current = Arc::new(OnionKeys { created: now, ..OnionKeys::clone(&current) });
            Self { current, previous: self.previous.clone() }
        } else if is_due(current.created, lifetimes.onion, now) || *current.retired_early.borrow() {
            let generate = || RsaKeyPair::generate(RsaSize::Bits1024, &mut random.for_keys());
            let tap = unstored_tap.get_or_insert_with(|| generate().into()).clone();
            Self { current: OnionKeys::generate(random, Some(tap), now), previous: Some(current) }
        } else if self.previous.is_some() && is_due(current.created, lifetimes.overlap, now) {
            Self { current, previous: None }
        } else {
            return Ok(None);
        };
        let saved = next.save(store)?;
        *unstored_tap = None;
        Ok(Some(saved))
    }

    fn save(self, store: &Store) -> Result<Self, Error> {
        let previous = self.previous.as_deref().map(OnionKeys::encode);
        store.save_and_erase(NAME, VERSION, &File { current: self.current.encode(), previous })?;
        Ok(self)
    }
}
