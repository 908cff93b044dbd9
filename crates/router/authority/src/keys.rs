//! The keys that make a relay an authority.

use std::thread;

use pqntor_host::Random;
use pqntor_host::store::{Error, Store};
use pqntor_identity::{RsaId, RsaKeyPair, RsaSize};
use pqntor_relay::keys::Secret;
use serde::{Deserialize, Serialize};

/// The keys behind the consensus signature that stock tor checks.
#[derive(Debug)]
pub struct AuthorityKeys {
    pub identity: RsaKeyPair,
    pub signing: RsaKeyPair,
}

#[derive(Serialize, Deserialize)]
struct AuthorityFile {
    v3ident: String,
    identity: Secret,
    signing: Secret,
}

const VERSION: u32 = 1;
const AUTHORITY: &str = "keys/authority";
const MISMATCH: &str = "its keys do not match the name in it";

impl AuthorityKeys {
    /// Loads the stored keys, or makes and stores them. A damaged file is never replaced.
    pub fn load_or_create(store: &Store, random: &Random) -> Result<Self, Error> {
        if let Some(file) = store.load::<AuthorityFile>(AUTHORITY, VERSION)? {
            let decode = |key: &Secret| {
                RsaKeyPair::from_der(&key.0).map_err(|cause| store.damaged(AUTHORITY, cause))
            };
            let keys = Self { identity: decode(&file.identity)?, signing: decode(&file.signing)? };
            let intact = keys.v3ident().to_string() == file.v3ident;
            return intact.then_some(keys).ok_or_else(|| store.damaged(AUTHORITY, MISMATCH));
        }
        // These two are the slowest step in starting a new network.
        let generate = || RsaKeyPair::generate(RsaSize::Bits2048, &mut random.for_keys());
        let keys = thread::scope(|threads| {
            let signing = threads.spawn(generate);
            Self { identity: generate(), signing: signing.join().expect("it cannot fail") }
        });
        let file = AuthorityFile {
            v3ident: keys.v3ident().to_string(),
            identity: Secret(keys.identity.to_der()),
            signing: Secret(keys.signing.to_der()),
        };
        store.save(AUTHORITY, VERSION, &file)?;
        Ok(keys)
    }

    /// The name of the authority in `DirAuthority` lines.
    pub fn v3ident(&self) -> RsaId {
        self.identity.public().id()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authority_keeps_its_keys() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let [made, loaded] =
            [(); 2].map(|()| AuthorityKeys::load_or_create(&store, &Random::system()).unwrap());
        assert_eq!(made.v3ident(), loaded.v3ident());
        assert_eq!(made.signing.public(), loaded.signing.public());
        assert_ne!(made.signing.public(), made.identity.public());
    }
}
