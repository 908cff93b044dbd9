//! The keys that name a relay for as long as it exists.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use pqntor_host::Random;
use pqntor_host::store::{Error, Store};
use pqntor_identity::{Ed25519Id, Ed25519KeyPair, HybridKeyPair, PqId, RsaId, RsaKeyPair, RsaSize};
use pqntor_protocol::link::Expected;
use rand::RngExt;
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::secret::Secret;

/// A relay's long-term keys.
#[derive(Debug)]
pub struct Identity {
    pub rsa: RsaKeyPair,
    /// An authority signs the consensus with this key too, so its pin also secures links to it.
    pub hybrid: Arc<HybridKeyPair>,
    /// Stands in a descriptor beside onion keys that have no [TAP key](super::OnionKeys::tap).
    pub tap: RsaKeyPair,
}

/// The three names of a relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ids {
    pub rsa: RsaId,
    pub ed25519: Ed25519Id,
    pub pq: PqId,
}

/// The names are there for people to read, and show up a damaged seed, which is still a key.
#[derive(Serialize, Deserialize)]
struct IdentityFile {
    fingerprint: String,
    ed25519_id: String,
    pq_id: String,
    rsa: Secret,
    ed25519: Secret,
    ml_dsa: Secret,
    tap: Secret,
}

const VERSION: u32 = 1;
const IDENTITY: &str = "keys/identity";
const TOR_RSA: &str = "keys/secret_id_key";
const TOR_ED25519: &str = "keys/ed25519_master_id_secret_key";
const MISMATCH: &str = "its keys do not match the names in it";

impl Identity {
    /// Loads the stored identity. Without one it takes over that of a stock tor that used this
    /// directory, or else makes a new one. A damaged file is never replaced.
    pub fn load_or_create(store: &Store, random: &Random) -> Result<Self, Error> {
        if let Some(file) = store.load::<IdentityFile>(IDENTITY, VERSION)? {
            let identity = file.decode().map_err(|cause| store.damaged(IDENTITY, cause))?;
            let intact =
                identity.ids().as_text() == [file.fingerprint, file.ed25519_id, file.pq_id];
            return intact.then_some(identity).ok_or_else(|| store.damaged(IDENTITY, MISMATCH));
        }
        refuse_if_lost(store)?;
        let rng = &mut random.for_keys();
        let (rsa, ed25519) = read_tor_identity(store)?.unwrap_or_else(|| {
            (RsaKeyPair::generate(RsaSize::Bits1024, rng), Ed25519KeyPair::generate(rng))
        });
        let hybrid = HybridKeyPair::from_parts(&Zeroizing::new(rng.random()), ed25519).into();
        let identity = Self { rsa, hybrid, tap: RsaKeyPair::generate(RsaSize::Bits1024, rng) };
        store.save(IDENTITY, VERSION, &IdentityFile::encode(&identity))?;
        Ok(identity)
    }

    pub fn ids(&self) -> Ids {
        let hybrid = self.hybrid.public();
        Ids { rsa: self.rsa.public().id(), ed25519: hybrid.ed25519(), pq: hybrid.id() }
    }
}

impl Ids {
    /// Those of the relay that has this data directory, which it may be using now.
    pub fn stored_in(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(IDENTITY);
        let text = match fs::read_to_string(&path) {
            Ok(text) => Zeroizing::new(text),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(None);
            }
            Err(cause) => return Err(Error::Io { action: "read", path, cause }),
        };
        let body = text.split_once('\n').map_or("", |(_format, body)| body);
        let file = serde_json::from_str::<IdentityFile>(body).ok();
        let ids = file.and_then(|file| file.decode().ok()).map(|identity| identity.ids());
        ids.map(Some).ok_or_else(|| Error::Damaged { path, cause: "it holds no identity".into() })
    }

    fn as_text(&self) -> [String; 3] {
        [self.rsa.to_string(), self.ed25519.to_string(), self.pq.to_string()]
    }
}

impl From<Ids> for Expected {
    fn from(ids: Ids) -> Self {
        Self { rsa: ids.rsa, ed25519: Some(ids.ed25519), pq: Some(ids.pq) }
    }
}

impl IdentityFile {
    fn encode(identity: &Identity) -> Self {
        let [fingerprint, ed25519_id, pq_id] = identity.ids().as_text();
        Self {
            fingerprint,
            ed25519_id,
            pq_id,
            rsa: Secret(identity.rsa.to_der()),
            ed25519: Secret::new(identity.hybrid.ed25519().secret()),
            ml_dsa: Secret::new(identity.hybrid.ml_dsa_seed()),
            tap: Secret(identity.tap.to_der()),
        }
    }

    fn decode(&self) -> Result<Identity, pqntor_identity::Error> {
        let ed25519 = Ed25519KeyPair::from_secret(&self.ed25519.0)?;
        Ok(Identity {
            rsa: RsaKeyPair::from_der(&self.rsa.0)?,
            hybrid: HybridKeyPair::from_parts(self.ml_dsa.as_seed()?, ed25519).into(),
            tap: RsaKeyPair::from_der(&self.tap.0)?,
        })
    }
}

/// The identity is the first key file to be written, so any other shows that there was one.
fn refuse_if_lost(store: &Store) -> Result<(), Error> {
    for later in ["keys/onion", "keys/authority"] {
        if store.read_foreign(later)?.is_some() {
            return Err(Error::Lost {
                path: store.path().join(IDENTITY),
                evidence: format!("{later} shows that this relay had an identity"),
                remedy: "remove that file too, to start as a new relay",
            });
        }
    }
    Ok(())
}

/// Authorities remember which two keys go together, so it is both of them or neither.
fn read_tor_identity(store: &Store) -> Result<Option<(RsaKeyPair, Ed25519KeyPair)>, Error> {
    let missing = |name| Error::TorKeyMissing { path: store.path().join(name) };
    let Some(pem) = store.read_foreign(TOR_RSA)? else {
        return store.read_foreign(TOR_ED25519)?.map_or(Ok(None), |_| Err(missing(TOR_RSA)));
    };
    let der = PrivatePkcs1KeyDer::from_pem_slice(&pem).ok().map(Zeroizing::new);
    let rsa = der
        .and_then(|der| RsaKeyPair::from_der(der.secret_pkcs1_der()).ok())
        .filter(|key| key.public().bits() == 1024)
        .ok_or_else(|| store.damaged(TOR_RSA, "not an RSA-1024 key"))?;
    let file = store.read_foreign(TOR_ED25519)?.ok_or_else(|| missing(TOR_ED25519))?;
    let expanded = file
        .strip_prefix(b"== ed25519v1-secret: type0 ==\0\0\0")
        .and_then(|key| key.try_into().ok())
        .ok_or_else(|| store.damaged(TOR_ED25519, "not an Ed25519 key"))?;
    tracing::info!("Keeping the identity that tor had in this data directory.");
    Ok(Some((rsa, Ed25519KeyPair::from_expanded(expanded))))
}
