//! The vectors of `docs/onion-protocol.md`, which `scripts/onion_vectors.py` computes without us.

use std::convert::Infallible;
use std::sync::LazyLock;

use pqntor_cell::Reader;
use pqntor_handshake::ServicePublicKey;
use pqntor_handshake::upgrade::{Offer, answer_service};
use pqntor_onion::*;
use rand::rand_core::utils::next_word_via_fill;
use rand::{TryCryptoRng, TryRng};
use serde_json::Value;

use crate::{NOW, PERIOD, material};

static VECTORS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../vectors.json")).unwrap());

fn text(section: &str, name: &str) -> &'static str {
    VECTORS[section][name].as_str().unwrap()
}

fn bytes(section: &str, name: &str) -> Vec<u8> {
    hex::decode(text(section, name)).unwrap()
}

fn array<const N: usize>(section: &str, name: &str) -> [u8; N] {
    bytes(section, name).try_into().unwrap()
}

fn keys() -> ServiceKeys {
    ServiceKeys::from_seed(&array("keys", "key_seed"))
}

fn intro_keys() -> IntroKeys {
    IntroKeys::generate(&mut Tape::of("intro_point", &["auth_seed", "b"]))
}

fn intro_point() -> IntroPoint {
    let links = LinkSpecifiers::read(&mut Reader::new("links", &bytes("intro_point", "links")));
    let onion_key = array("intro_point", "onion_key");
    intro_keys().intro_point(Contact { links: links.unwrap(), onion_key })
}

#[test]
fn the_keys() {
    let keys = keys();
    assert_eq!(keys.pq_key().key().as_bytes(), bytes("keys", "S"));
    assert_eq!(keys.pq_key().base(), Some(&array("keys", "P")));
    assert_eq!(keys.pq_key().pin().to_string(), text("keys", "pin"));
    assert_eq!(keys.address().key(), &array("keys", "A"));
    assert_eq!(keys.address().to_string(), text("keys", "address"));
    assert_eq!(*keys.identity().to_base64(), text("keys", "add_onion_key"));
    assert_eq!(keys.address().blinded_key(PERIOD).0, array("period", "blinded_key"));
    assert_eq!(keys.address().subcredential(PERIOD).0, array("period", "subcredential"));
}

#[test]
fn the_forged_opening() {
    let key = ServicePublicKey::from_bytes(&bytes("forged_opening", "S")).unwrap();
    assert_eq!(PqKey::committed(&keys().address(), key, array("forged_opening", "P")), None);
}

#[test]
fn the_introduction_point() {
    assert_eq!(intro_point().auth_key.0, array("intro_point", "AUTH_KEY"));
    assert_eq!(intro_point().enc_key, array("intro_point", "B"));
    let limit = Some(RateLimit { per_second: 25, burst: 200 });
    let body = intro_keys().establish(limit, &array("intro_point", "binding"));
    assert_eq!(body, bytes("intro_point", "establish_intro"));
}

#[test]
fn the_descriptor() {
    let client = ClientSecretKey::from_bytes(&array("descriptor", "client_secret")).unwrap();
    let sealed = SealedDescriptor::parse(text("descriptor", "text").as_bytes(), NOW).unwrap();
    let expected = Descriptor {
        intro_points: vec![intro_point()],
        sendme_increment: Some(31),
        single_onion: false,
        pq_key: Some(keys().pq_key().clone()),
    };
    assert_eq!(sealed.open(&keys().address(), PERIOD, Some(&client), NOW), Ok(expected));
}

#[test]
fn the_rendezvous() {
    let (get, tape) = (|name| bytes("rendezvous", name), |names| Tape::of("rendezvous", names));
    let (keys, request) = (keys(), IntroRequest::parse(&get("plaintext")).unwrap());
    let (address, subcredential) = (keys.address(), keys.address().subcredential(PERIOD));
    let client_random = &mut tape(&["x", "m_s", "m_e"]);
    let service_random = &mut tape(&["y", "padding", "dz"]);

    let started =
        ClientHandshake::start(&address, &subcredential, &intro_point(), &request, client_random);
    let (client, introduce1) = started.unwrap();
    assert_eq!(introduce1, get("introduce1"));
    let introduction = intro_keys().open(&address, &[subcredential], &introduce1).unwrap();
    let (rendezvous1, service) = introduction.accept(service_random);
    assert_eq!(rendezvous1, get("rendezvous1"));
    let client = client.finish(&rendezvous1[20..]).unwrap();
    let classical = array::<128>("rendezvous", "classical_key_material");
    assert_eq!([material(&client), material(&service)], [classical; 2]);

    let offer = Offer::new(ServicePublicKey::SIZE, service_random).unwrap();
    assert_eq!(offer.message(), get("offer"));
    let answer = answer_service(&client, keys.pq_key().key(), offer.message(), client_random);
    let answer = answer.unwrap();
    assert_eq!(answer.message, get("answer"));
    let (done, seed) =
        offer.confirm_as_service(&service, keys.pq_secret(), &answer.message).unwrap();
    assert_eq!(done[..], get("done"));
    let upgraded = array::<224>("rendezvous", "key_material");
    assert_eq!([material(&answer.seed), material(&seed)], [upgraded; 2]);
}

/// A random source that plays back values of the vectors.
struct Tape(std::vec::IntoIter<u8>);

impl Tape {
    fn of(section: &str, names: &[&str]) -> Self {
        Self(names.iter().flat_map(|name| bytes(section, name)).collect::<Vec<_>>().into_iter())
    }
}

impl TryRng for Tape {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        out.fill_with(|| self.0.next().expect("the tape ran out"));
        Ok(())
    }
}

impl TryCryptoRng for Tape {}
