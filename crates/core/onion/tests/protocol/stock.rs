//! Files and a descriptor that tor 0.4.9.11 made for a throwaway service in a private network.
//!
//! The service had three introduction points, and one authorized client.

use std::sync::LazyLock;

use jiff::Timestamp;
use pqntor_onion::*;
use serde_json::Value;

use crate::{contents, rng};

static STOCK: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../stock.json")).unwrap());
const PERIOD: Period = Period { number: 3_746_905, minutes: 8 };

fn text(name: &str) -> &'static str {
    STOCK[name].as_str().unwrap()
}

fn file(name: &str) -> Vec<u8> {
    hex::decode(text(name)).unwrap()
}

fn now() -> Timestamp {
    Timestamp::from_second(STOCK["now"].as_i64().unwrap()).unwrap()
}

fn sealed() -> SealedDescriptor {
    SealedDescriptor::parse(text("descriptor").as_bytes(), now()).unwrap()
}

#[test]
fn tors_key_is_imported_with_its_address_and_its_files_unchanged() {
    let identity = IdentityKey::from_file(&file("secret_key_file")).unwrap();
    assert!(ServiceKeys::committed(&identity).is_none());
    assert_eq!(format!("{}\n", identity.address()), text("hostname"));
    assert_eq!(*identity.to_file(), file("secret_key_file"));
    assert_eq!(identity.address().to_key_file(), file("public_key_file"));
}

#[test]
fn tors_descriptor_opens_to_its_authorized_client() {
    let (address, key) = ClientSecretKey::from_file(text("auth_private")).unwrap();
    assert_eq!(ClientPublicKey::from_file(text("auth")), Ok(key.public()));
    assert_eq!(sealed().open(&address, PERIOD, None, now()), Err(DescriptorError::KeyMissing));
    let descriptor = sealed().open(&address, PERIOD, Some(&key), now()).unwrap();
    assert_eq!((descriptor.sendme_increment, descriptor.pq_key), (Some(31), None));
    let hops = descriptor.intro_points.iter().map(|point| point.relay.links.next_hop());
    assert_eq!(hops.filter(|hop| hop.addresses[0].ip().is_loopback()).count(), 3);
}

#[test]
fn ours_has_the_same_form_and_size_although_it_holds_a_pq_key() {
    let identity = IdentityKey::from_file(&file("secret_key_file")).unwrap();
    let (revision, clients, now) = (sealed().revision(), &[], now());
    let publication = Publication { identity: &identity, period: PERIOD, revision, clients, now };
    let ours = contents(&crate::service(1), 3).seal(&publication, &mut rng(1)).unwrap();
    let lengths = |text: &str| text.lines().map(str::len).collect::<Vec<_>>();
    assert_eq!(lengths(&ours), lengths(text("descriptor")));
    let ours = SealedDescriptor::parse(ours.as_bytes(), now).unwrap();
    let shown = |it: SealedDescriptor| (it.blinded_key(), it.lifetime(), it.expires());
    assert_eq!(shown(ours), shown(sealed()));
}
