//! Relays' long-term keys, which are slow to make and so are made once for all stories.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use pqntor_authority::AuthorityKeys;
use pqntor_host::{Random, Store};
use pqntor_relay::keys::{Identity, Ids};

use crate::disk::Disk;

#[derive(Clone)]
struct Installed {
    disk: Arc<Disk>,
    ids: Ids,
}

/// A new disk that holds the identity of the relay with this name.
pub(crate) fn install(name: &str, is_authority: bool) -> (Disk, Ids) {
    static MADE: Mutex<BTreeMap<String, Installed>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock();
    let Installed { disk, ids } = made.entry(name.into()).or_insert_with(|| {
        let (disk, random) = (Arc::new(Disk::default()), Random::seeded(seed_for(0, name)));
        let store = Store::new(disk.clone());
        let ids = Identity::load_or_create(&store, &random).expect("the disk has room").ids();
        if is_authority {
            AuthorityKeys::load_or_create(&store, &random).expect("the disk has room");
        }
        Installed { disk, ids }
    });
    (disk.copy(), *ids)
}

/// A seed for one machine, which differs from every other's.
pub(crate) fn seed_for(seed: u64, name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, name).hash(&mut hasher);
    hasher.finish()
}
