//! The keys that make a relay an authority, for stock tor: an identity that lasts, and a signing
//! key that the identity certifies for 90 days.
//!
//! Stock tor never asks twice for the certificate of one signing key. So a key is certified only
//! once, and is replaced while its certificate has a month left.

#[cfg(test)]
mod tests;

use std::thread;

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::Certificate;
use pqntor_host::Random;
use pqntor_host::store::{Error, Store};
use pqntor_identity::{RsaId, RsaKeyPair, RsaSize};
use pqntor_relay::keys::Secret;
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

/// The keys behind the consensus signature that stock tor checks.
#[derive(Debug)]
pub struct AuthorityKeys {
    identity: RsaKeyPair,
    signing: RsaKeyPair,
    certified: Certified,
    /// The certificate of `signing`, once one was needed.
    certificate: Option<Certificate>,
    /// A successor that could not be stored yet, and so has signed nothing.
    unstored: Option<RsaKeyPair>,
}

/// When the signing key got its certificate. Signing is deterministic, so that says all about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Certified {
    /// There is no record, so clients may hold a certificate that ends at any time.
    Unknown,
    Never,
    At(Timestamp),
}

/// Written once, so that a copy of it stays a good backup.
#[derive(Serialize, Deserialize)]
struct AuthorityFile {
    v3ident: String,
    identity: Secret,
    /// The first signing key.
    signing: Secret,
}

#[derive(Serialize, Deserialize)]
struct SigningFile {
    v3ident: String,
    signing: Secret,
    certified: Certified,
}

const VERSION: u32 = 1;
const AUTHORITY: &str = "keys/authority";
const SIGNING: &str = "keys/authority-signing";
const MISMATCH: &str = "its keys do not match the name in it";
/// How long a signing key is used.
const SERVICE: SignedDuration = SignedDuration::from_hours(60 * 24);
const DAY: SignedDuration = SignedDuration::from_hours(24);

impl AuthorityKeys {
    /// Loads the stored keys, or makes and stores them. A damaged file is never replaced.
    pub fn load_or_create(store: &Store, random: &Random) -> Result<Self, Error> {
        if let Some(keys) = Self::load(store)? {
            return Ok(keys);
        }
        if store.read_foreign(SIGNING)?.is_some() {
            return Err(Error::Lost {
                path: store.path().join(AUTHORITY),
                evidence: format!("{SIGNING} shows that this relay was an authority"),
                remedy: "remove that file too, to start as a new authority",
            });
        }
        // These two are the slowest step in starting a new network.
        let keys = thread::scope(|threads| {
            let signing = threads.spawn(|| generate(random));
            Self::new(generate(random), signing.join().expect("it cannot fail"), Certified::Never)
        });
        let file = AuthorityFile {
            v3ident: keys.v3ident().to_string(),
            identity: Secret(keys.identity.to_der()),
            signing: Secret(keys.signing.to_der()),
        };
        store.save(AUTHORITY, VERSION, &file)?;
        keys.save_signing_key(store, &keys.signing, keys.certified)?;
        Ok(keys)
    }

    /// As [`Self::load_or_create`], for the relay `own_id`. If its torrc already names it as an
    /// authority then it has had keys, and nobody would believe new ones.
    pub fn open(
        store: &Store,
        random: &Random,
        settings: &Settings,
        own_id: RsaId,
    ) -> Result<Self, Error> {
        let Some(line) = settings.lines.iter().find(|line| line.fingerprint == own_id) else {
            return Self::load_or_create(store, random);
        };
        Self::load(store)?.ok_or_else(|| Error::Lost {
            path: store.path().join(AUTHORITY),
            evidence: format!("the torrc says that this relay has v3ident={}", line.v3_identity),
            remedy: "make new keys with --list-fingerprint and change every DirAuthority line",
        })
    }

    /// The name of the authority in `DirAuthority` lines.
    pub fn v3ident(&self) -> RsaId {
        self.identity.public().id()
    }

    /// Replaces the signing key if it is due at `now`. The new one is used only once it is stored.
    pub(crate) fn rotate(
        &mut self,
        store: &Store,
        random: &Random,
        now: Timestamp,
    ) -> Result<(), Error> {
        let needs_new_key = match self.certified {
            // A certificate from a clock that ran ahead would otherwise keep its key for too long.
            Certified::At(date) if (-DAY..SERVICE).contains(&now.duration_since(date)) => {
                return Ok(());
            }
            Certified::Never => self.certificate.is_some(),
            Certified::At(_) | Certified::Unknown => true,
        };
        if needs_new_key && self.unstored.is_none() {
            self.unstored = Some(generate(random));
        }
        let next = self.unstored.as_ref().unwrap_or(&self.signing);
        self.save_signing_key(store, next, Certified::At(now))?;
        (self.certified, self.certificate) = (Certified::At(now), None);
        if let Some(successor) = self.unstored.take() {
            tracing::info!("The authority has a new signing key, {}.", successor.public().id());
            self.signing = successor;
        }
        Ok(())
    }

    /// The signing key, with a certificate that lasts at least `until` that time.
    ///
    /// If [`Self::rotate`] has failed for a month, the old key is certified again. That serves all
    /// but the stock clients that hold its first certificate, and no consensus would serve none.
    pub(crate) fn signing_key(
        &mut self,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<(&RsaKeyPair, &Certificate), pqntor_directory::Error> {
        let certify = |date| Certificate::sign(&self.identity, &self.signing, date);
        let held = match (self.certificate.take(), self.certified) {
            (Some(held), _) => held,
            (None, Certified::At(date)) => certify(date)?,
            (None, _) => certify(now)?,
        };
        let lasting = if held.expires() >= until { held } else { certify(now)? };
        Ok((&self.signing, self.certificate.insert(lasting)))
    }

    fn new(identity: RsaKeyPair, signing: RsaKeyPair, certified: Certified) -> Self {
        Self { identity, signing, certified, certificate: None, unstored: None }
    }

    fn load(store: &Store) -> Result<Option<Self>, Error> {
        let Some(file) = store.load::<AuthorityFile>(AUTHORITY, VERSION)? else { return Ok(None) };
        let decode = |name, key: &Secret| {
            RsaKeyPair::from_der(&key.0).map_err(|cause| store.damaged(name, cause))
        };
        let identity = decode(AUTHORITY, &file.identity)?;
        let mut keys = Self::new(identity, decode(AUTHORITY, &file.signing)?, Certified::Unknown);
        if keys.v3ident().to_string() != file.v3ident {
            return Err(store.damaged(AUTHORITY, MISMATCH));
        }
        if let Some(later) = store.load::<SigningFile>(SIGNING, VERSION)? {
            let owner = later.v3ident.parse::<RsaId>();
            let owner = owner.map_err(|_| store.damaged(SIGNING, "it names no authority"))?;
            let signing = decode(SIGNING, &later.signing)?;
            // Otherwise the operator has given this host another identity.
            if owner == keys.v3ident() {
                (keys.signing, keys.certified) = (signing, later.certified);
            }
        }
        Ok(Some(keys))
    }

    fn save_signing_key(
        &self,
        store: &Store,
        signing: &RsaKeyPair,
        certified: Certified,
    ) -> Result<(), Error> {
        let (v3ident, signing) = (self.v3ident().to_string(), Secret(signing.to_der()));
        store.save_and_erase(SIGNING, VERSION, &SigningFile { v3ident, signing, certified })
    }
}

fn generate(random: &Random) -> RsaKeyPair {
    RsaKeyPair::generate(RsaSize::Bits2048, &mut random.for_keys())
}
