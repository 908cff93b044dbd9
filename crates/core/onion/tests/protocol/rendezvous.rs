//! hs-ntor and the upgrade after it, between honest ends and with an attacker between them.

use pqntor_handshake::upgrade::{Answer, Offer, answer_service};
use pqntor_handshake::{Error, KeySeed, ServicePublicKey};
use pqntor_onion::*;

use crate::{PERIOD, flips, material, relay, rng, service};

/// A service at one introduction point, with every random choice of both ends fixed.
struct Visit {
    keys: ServiceKeys,
    intro: IntroKeys,
    request: IntroRequest,
}

impl Visit {
    fn new() -> Self {
        let (cookie, rendezvous) = (Cookie([1; 20]), relay(2));
        let request = IntroRequest { cookie, rendezvous, congestion_control: true, upgrade: true };
        Self { keys: service(1), intro: IntroKeys::generate(&mut rng(1)), request }
    }

    fn start(&self) -> (ClientHandshake, Vec<u8>) {
        self.start_at(&self.intro.intro_point(relay(1))).unwrap()
    }

    fn start_at(&self, point: &IntroPoint) -> Result<(ClientHandshake, Vec<u8>), MessageError> {
        let address = self.keys.address();
        let subcredential = address.subcredential(PERIOD);
        ClientHandshake::start(&address, &subcredential, point, &self.request, &mut rng(2))
    }

    fn open(&self, body: &[u8]) -> Result<Introduction, MessageError> {
        let address = self.keys.address();
        let periods = [Period { number: PERIOD.number - 1, ..PERIOD }, PERIOD];
        self.intro.open(&address, &periods.map(|period| address.subcredential(period)), body)
    }

    /// The body of RENDEZVOUS2, and the service's keys.
    fn accept(&self, body: &[u8]) -> (Vec<u8>, KeySeed) {
        let (rendezvous1, seed) = self.open(body).unwrap().accept(&mut rng(3));
        (Rendezvous1::parse(&rendezvous1).unwrap().handshake.to_vec(), seed)
    }

    /// The client's keys, and the service's.
    fn meet(&self) -> (KeySeed, KeySeed) {
        let (client, body) = self.start();
        let (reply, seed) = self.accept(&body);
        (client.finish(&reply).unwrap(), seed)
    }

    fn answer(&self, seed: &KeySeed) -> Answer {
        answer_service(seed, self.keys.pq_key().key(), offer().message(), &mut rng(5)).unwrap()
    }

    fn confirm(&self, seed: &KeySeed, answer: &[u8]) -> Result<([u8; 32], KeySeed), Error> {
        offer().confirm_as_service(seed, self.keys.pq_secret(), answer)
    }
}

fn offer() -> Offer {
    Offer::new(ServicePublicKey::SIZE, &mut rng(4)).unwrap()
}

#[test]
fn both_ends_agree_on_classical_keys_and_then_on_new_ones() {
    let visit = Visit::new();
    assert_eq!(visit.open(&visit.start().1).unwrap().request, visit.request);
    let (client, service) = visit.meet();
    assert_eq!(material::<128>(&client), material(&service));
    let answer = visit.answer(&client);
    let (done, upgraded) = visit.confirm(&service, &answer.message).unwrap();
    answer.confirmation.verify(&done).unwrap();
    assert_eq!(material::<224>(&answer.seed), material(&upgraded));
    assert_ne!(material::<128>(&upgraded), material(&service));
}

#[test]
fn the_introductions_length_does_not_show_what_it_asks() {
    let mut visit = Visit::new();
    let with_upgrade = visit.start().1.len();
    (visit.request.upgrade, visit.request.congestion_control) = (false, false);
    assert_eq!([with_upgrade, visit.start().1.len()], [310; 2]);
}

#[test]
fn a_changed_introduction_is_refused() {
    let visit = Visit::new();
    let body = visit.start().1;
    let (address, subcredential) =
        (visit.keys.address(), visit.keys.address().subcredential(PERIOD));
    let opens = |body: &[u8]| visit.intro.open(&address, &[subcredential], body).is_ok();
    assert!(opens(&body));
    let shorter = (0..body.len()).step_by(7).map(|len| body[..len].to_vec());
    for bad in flips(&body).chain(shorter).chain([[&body[..], &[0]].concat()]) {
        assert!(!opens(&bad));
    }
}

#[test]
fn an_introduction_for_another_address_or_point_is_refused() {
    let body = Visit::new().start().1;
    let other_address = Visit { keys: service(2), ..Visit::new() };
    let other_point = Visit { intro: IntroKeys::generate(&mut rng(9)), ..Visit::new() };
    for other in [other_address, other_point] {
        assert_eq!(other.open(&body).unwrap_err(), MessageError::Authentication("INTRODUCE2"));
    }
}

#[test]
fn a_replay_cannot_be_disguised() {
    let mut visit = Visit::new();
    let tag = |body: &[u8]| Introduce::parse(body).unwrap().replay_tag();
    let body = visit.start().1;
    // An extension in the header changes the bytes, but neither the tag nor what is encrypted.
    let disguised = [&body[..55], &[1, 99, 0], &body[56..]].concat();
    assert_eq!(tag(&disguised), tag(&body));
    assert!(visit.open(&disguised).is_err());
    visit.request.cookie = Cookie([2; 20]);
    assert_ne!(tag(&visit.start().1), tag(&body));
}

#[test]
fn a_changed_reply_is_refused_but_its_padding_is_ignored() {
    let visit = Visit::new();
    let (padded, _) = visit.accept(&visit.start().1);
    let reply = &padded[..64];
    assert!(visit.start().0.finish(reply).is_ok());
    for bad in flips(reply).chain([reply[..63].to_vec()]) {
        assert!(visit.start().0.finish(&bad).is_err());
    }
}

#[test]
fn a_key_of_low_order_is_refused_in_each_place() {
    let visit = Visit::new();
    let point = IntroPoint { enc_key: [0; 32], ..visit.intro.intro_point(relay(1)) };
    assert_eq!(visit.start_at(&point).unwrap_err(), MessageError::InvalidKey);
    let (client, mut body) = visit.start();
    body[56..88].fill(0);
    assert_eq!(visit.open(&body).unwrap_err(), MessageError::InvalidKey);
    assert_eq!(client.finish(&[0; 64]).unwrap_err(), MessageError::InvalidKey);
}

/// He has broken X25519 and Ed25519, so hs-ntor succeeds, and he has copied the real S and P.
#[test]
fn an_impostor_without_the_ml_kem_key_cannot_confirm() {
    let (visit, impostor) = (Visit::new(), Visit { keys: service(2), ..Visit::new() });
    let (client, stolen) = visit.meet();
    let Answer { mut message, confirmation, .. } = visit.answer(&client);
    assert_eq!(impostor.confirm(&stolen, &message).unwrap_err(), Error::UnknownOnionKey);
    message[..32].copy_from_slice(impostor.keys.pq_key().key().digest());
    assert_eq!(impostor.confirm(&stolen, &message).unwrap_err(), Error::Authentication);
    let (his_own, _) = impostor.confirm(&stolen, &impostor.answer(&stolen).message).unwrap();
    assert_eq!(confirmation.verify(&his_own), Err(Error::Authentication));
}

/// Someone who has broken X25519 can rewrite the request, and hs-ntor does not notice.
#[test]
fn a_rewritten_introduction_fails_the_upgrade() {
    let (visit, mut rewritten) = (Visit::new(), Visit::new());
    rewritten.request.rendezvous = relay(3);
    let (reply, service) = visit.accept(&rewritten.start().1);
    let client = visit.start().0.finish(&reply).unwrap();
    assert_eq!(material::<128>(&client), material(&service));
    let refusal = visit.confirm(&service, &visit.answer(&client).message).unwrap_err();
    assert_eq!(refusal, Error::Authentication);
}

/// Anyone can commit an address of his own to a victim's S. Even if the victim were to take the very
/// same introduction, it would not confirm a visit to that address.
#[test]
fn a_visit_to_another_address_fails_the_upgrade() {
    let visit = Visit::new();
    let subcredential = visit.keys.address().subcredential(PERIOD);
    let (hostile, point) = (service(2).address(), visit.intro.intro_point(relay(1)));
    let started =
        ClientHandshake::start(&hostile, &subcredential, &point, &visit.request, &mut rng(2));
    let (client, body) = started.unwrap();
    let (reply, service) = visit.accept(&body);
    let answer = visit.answer(&client.finish(&reply).unwrap());
    assert_eq!(visit.confirm(&service, &answer.message).unwrap_err(), Error::Authentication);
}

#[test]
fn a_replayed_visit_fails_the_upgrade() {
    let visit = Visit::new();
    let recorded = visit.answer(&visit.meet().0).message;
    let (_, fresh) = visit.open(&visit.start().1).unwrap().accept(&mut rng(9));
    assert_eq!(visit.confirm(&fresh, &recorded).unwrap_err(), Error::Authentication);
}
