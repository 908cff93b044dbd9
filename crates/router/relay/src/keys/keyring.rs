//! Replaces a relay's keys as they come of age, and tells everyone who uses them.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pqntor_host::store::{Error, Store};
use pqntor_host::{Environment, JumpDetector, Random};
use pqntor_identity::{RsaKeyPair, SigningKey};
use pqntor_protocol::link::Credentials;
use pqntor_transport::tls::LinkKeys;
use tokio::sync::watch;

use super::RelayKeys;
use super::identity::Identity;
use super::lifetimes::{Lifetimes, is_due, later};
use super::onion::Generations;

/// The owner of a relay's keys. An old key is wiped once the last [`RelayKeys`] that has it is
/// dropped, so borrow them for one job at a time.
pub struct Keyring {
    store: Store,
    random: Random,
    lifetimes: Lifetimes,
    signing_since: Timestamp,
    link_since: Timestamp,
    unstored_tap: Option<Arc<RsaKeyPair>>,
    keys: watch::Sender<Arc<RelayKeys>>,
}

/// The longest that keys go unchecked. None lasts so short a time outside a test.
const CLOCK_CHECK: Duration = Duration::from_mins(10);
/// The pause after onion keys could not be stored.
const RETRY: Duration = Duration::from_secs(20);

impl Keyring {
    /// Loads or makes the stored keys, and makes the others. Stored keys that are overdue serve
    /// until the first [`Self::rotate`], so a full disk does not keep a relay from starting.
    pub fn open(
        store: Store,
        random: Random,
        lifetimes: Lifetimes,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let identity = Arc::new(Identity::load_or_create(&store, &random)?);
        let Generations { current, previous } = Generations::load_or_create(&store, &random, now)?;
        let signing = signing_key(&random, &identity, &lifetimes, now);
        let link = link_keys(&random, &identity, &signing, &lifetimes, now);
        let keys = RelayKeys { identity, signing, onion: current, previous_onion: previous, link };
        let keys = watch::Sender::new(Arc::new(keys));
        Ok(Self {
            store,
            random,
            lifetimes,
            signing_since: now,
            link_since: now,
            unstored_tap: None,
            keys,
        })
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<RelayKeys>> {
        self.keys.subscribe()
    }

    /// Rotates the keys by the wall clock, until dropped.
    pub async fn run(mut self, env: Environment) {
        let (mut failing, pause) = (false, CLOCK_CHECK.min(self.lifetimes.link / 4));
        let mut jumps = JumpDetector::new(env.clock.clone());
        loop {
            let now = env.clock.now();
            let result;
            (result, self) = env.tasks.blocking(move || (self.rotate(now), self)).await;
            match (mem::replace(&mut failing, result.is_err()), result) {
                (false, Err(error)) => tracing::warn!("The onion keys stay as they are: {error}"),
                (true, Ok(())) => tracing::info!("The onion keys can be stored again."),
                _ => {}
            }
            let mut retired = self.keys.borrow().onion.early_retirement();
            // No wait would hear of a jump that the clock has made meanwhile.
            if !jumps.has_jumped() {
                tokio::select! {
                    () = env.clock.wait(if failing { RETRY.min(pause) } else { pause }) => {}
                    _ = retired.wait_for(|is_asked| *is_asked), if !failing => {}
                }
            }
        }
    }

    /// Replaces the keys that are due at `now`. If new onion keys cannot be stored the old ones
    /// stay, while the keys that live only in memory rotate all the same.
    pub fn rotate(&mut self, now: Timestamp) -> Result<(), Error> {
        let Self { store, random, lifetimes, .. } = self;
        let mut keys = RelayKeys::clone(&self.keys.borrow());

        let new_signing = is_due(self.signing_since, lifetimes.signing, now);
        if new_signing {
            keys.signing = signing_key(random, &keys.identity, lifetimes, now);
            self.signing_since = now;
        }
        let new_link = new_signing || is_due(self.link_since, lifetimes.link, now);
        if new_link {
            keys.link = link_keys(random, &keys.identity, &keys.signing, lifetimes, now);
            self.link_since = now;
        }
        let onion =
            Generations { current: keys.onion.clone(), previous: keys.previous_onion.clone() };
        let onion = onion.advance(store, random, lifetimes, &mut self.unstored_tap, now);
        let new_onion = matches!(onion, Ok(Some(_)));
        if let Ok(Some(Generations { current, previous })) = &onion {
            (keys.onion, keys.previous_onion) = (current.clone(), previous.clone());
        }

        if new_link || new_onion {
            tracing::debug!(new_signing, new_link, new_onion, "Rotated keys.");
            self.keys.send_replace(Arc::new(keys));
        }
        onion.map(drop)
    }
}

fn signing_key(
    random: &Random,
    identity: &Identity,
    lifetimes: &Lifetimes,
    now: Timestamp,
) -> Arc<SigningKey> {
    let expires = later(later(now, lifetimes.signing), lifetimes.overlap);
    Arc::new(SigningKey::generate(identity.hybrid.ed25519(), expires, &mut random.for_keys()))
}

fn link_keys(
    random: &Random,
    identity: &Identity,
    signing: &Arc<SigningKey>,
    lifetimes: &Lifetimes,
    now: Timestamp,
) -> Arc<LinkKeys> {
    let expires = later(later(now, lifetimes.link), lifetimes.overlap);
    let (hybrid, signing) = (identity.hybrid.clone(), signing.clone());
    let credentials =
        Credentials::new(&identity.rsa, hybrid, signing, now, expires, &mut random.for_keys());
    Arc::new(LinkKeys::new(credentials, now, expires))
}
