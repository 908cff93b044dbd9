//! Which descriptors an HSDir keeps.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::epoch;
use crate::relay::{DescriptorStore, UploadError};
use crate::{BlindedKey, Descriptor, Period, Publication, SealedDescriptor, ServiceKeys};

struct Upload {
    text: String,
    sealed: SealedDescriptor,
}

impl Upload {
    fn new(service: u8, revision: u64) -> Self {
        let (keys, now) = (ServiceKeys::from_seed(&[service; 32]), Timestamp::constant(1 << 30, 0));
        let period = Period { number: 1, minutes: 1_440 };
        let publication =
            Publication { identity: keys.identity(), period, revision, clients: &[], now };
        let text = Descriptor::default().seal(&publication, &mut StdRng::seed_from_u64(1)).unwrap();
        Self { sealed: SealedDescriptor::parse(text.as_bytes(), now).unwrap(), text }
    }

    fn to(&self, store: &mut DescriptorStore, now: Instant) -> Result<usize, UploadError> {
        store.insert(&self.sealed, self.text.as_bytes(), now)
    }

    fn is_in(&self, store: &mut DescriptorStore, now: Instant) -> bool {
        store.fetch(&self.sealed.blinded_key(), now) == Some(self.text.as_bytes())
    }
}

#[test]
fn only_a_higher_revision_replaces_a_descriptor() {
    let (store, now) = (&mut DescriptorStore::new(1 << 20), epoch());
    let [older, held, newer] = [4, 5, 6].map(|revision| Upload::new(1, revision));
    assert_eq!(held.to(store, now), Ok(0));
    assert_eq!(older.to(store, now), Err(UploadError::NotNewer));
    assert_eq!(held.to(store, now), Err(UploadError::NotNewer));
    assert!(held.is_in(store, now));
    assert_eq!(newer.to(store, now), Ok(0));
    assert!(newer.is_in(store, now));
    assert_eq!(store.fetch(&BlindedKey([0; 32]), now), None);
}

#[test]
fn a_descriptor_lasts_for_its_lifetime_from_its_upload() {
    let (store, start) = (&mut DescriptorStore::new(1 << 20), epoch());
    let at = |minutes| start + Duration::from_mins(minutes);
    let [first, second] = [1, 2].map(|revision| Upload::new(1, revision));
    first.to(store, at(0)).unwrap();
    second.to(store, at(100)).unwrap();
    second.to(store, at(200)).unwrap_err();
    assert!(second.is_in(store, at(279)));
    assert!(!second.is_in(store, at(280)));
    assert_eq!(first.to(store, at(280)), Ok(0), "its revision is forgotten with it");
}

#[test]
fn a_flood_of_uploads_displaces_its_own_and_not_a_descriptor_that_is_in_use() {
    let (wanted, start) = (Upload::new(0, 1), epoch());
    let store = &mut DescriptorStore::new(wanted.text.len() * 7 / 2);
    wanted.to(store, start).unwrap();
    assert!(wanted.is_in(store, start));
    let renewed = Upload::new(0, 2);
    renewed.to(store, start).unwrap();

    let flood = [1, 2, 3, 4, 5].map(|service| Upload::new(service, 1));
    let times = (1..).map(|second| start + Duration::from_secs(second));
    let displaced: Vec<_> = flood.iter().zip(times).map(|(it, now)| it.to(store, now)).collect();
    assert_eq!(displaced, [0, 0, 1, 1, 1].map(Ok));
    assert_eq!(flood.map(|it| it.is_in(store, start)), [false, false, false, true, true]);
    assert!(renewed.is_in(store, start));
}
