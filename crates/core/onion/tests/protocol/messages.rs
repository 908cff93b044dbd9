//! The messages that introduction and rendezvous points read.

use pqntor_cell::Reader;
use pqntor_cell::create::NextHop;
use pqntor_identity::Ed25519KeyPair;
use pqntor_onion::*;
use proptest::prelude::*;

use crate::{damaged, flips, relay, rng, seeded};

const BINDING: [u8; 20] = [7; 20];
const LIMIT: RateLimit = RateLimit { per_second: 25, burst: 200 };

fn establish(limit: Option<RateLimit>) -> Vec<u8> {
    EstablishIntro::encode(&Ed25519KeyPair::from_seed(&[1; 32]), limit, &BINDING)
}

fn classical() -> IntroRequest {
    let (cookie, rendezvous) = (Cookie([1; 20]), relay(1));
    IntroRequest { cookie, rendezvous, congestion_control: false, upgrade: false }
}

/// Parses a request that has this list of extensions, its count included.
fn with_extensions(extensions: &[u8]) -> Result<IntroRequest, MessageError> {
    let plain = classical().encode();
    IntroRequest::parse(&[&plain[..20], extensions, &plain[21..]].concat())
}

/// An INTRODUCE1 whose encrypted part is `len` bytes.
fn introduce(len: usize) -> Vec<u8> {
    [&[0; 20][..], &[2, 0, 32], &[5; 32], &[0], &vec![9; len]].concat()
}

#[test]
fn establish_intro_holds_only_unchanged_and_on_its_own_circuit() {
    let body = establish(Some(LIMIT));
    let auth_key = Ed25519KeyPair::from_seed(&[1; 32]).id();
    let expected = EstablishIntro { auth_key, limit: Some(LIMIT) };
    assert_eq!(EstablishIntro::verify(&body, &BINDING), Ok(expected));
    let moved = EstablishIntro::verify(&body, &[8; 20]);
    assert_eq!(moved, Err(MessageError::Authentication("ESTABLISH_INTRO")));
    for bad in flips(&body).chain((0..body.len()).map(|len| body[..len].to_vec())) {
        assert!(EstablishIntro::verify(&bad, &BINDING).is_err());
    }
}

#[test]
fn a_rate_limit_out_of_range_is_left_to_the_consensus() {
    let limit = |per_second, burst| Some(RateLimit { per_second, burst });
    let read = |limit| EstablishIntro::verify(&establish(limit), &BINDING).unwrap().limit;
    for taken in [None, limit(1, 1), limit(RateLimit::MAX, RateLimit::MAX), limit(5, 0)] {
        assert_eq!(read(taken), taken);
    }
    assert_eq!([read(limit(5, 4)), read(limit(5, RateLimit::MAX + 1))], [None, None]);
    assert!(limit(5, 0).unwrap().is_off() && limit(0, 5).unwrap().is_off() && !LIMIT.is_off());
}

#[test]
fn an_introduction_has_at_most_490_bytes_and_no_legacy_key() {
    assert_eq!(Introduce::parse(&introduce(490 - 56)).unwrap().auth_key.0, [5; 32]);
    let [mut legacy, mut other_key_type] = [introduce(100), introduce(100)];
    (legacy[0], other_key_type[20]) = (1, 1);
    for bad in [introduce(491 - 56), introduce(0), legacy, other_key_type] {
        assert!(Introduce::parse(&bad).is_err());
    }
}

#[test]
fn extension_201_asks_for_the_upgrade_and_is_never_passed_over() {
    let asked = |extensions| with_extensions(extensions).map(|r| (r.congestion_control, r.upgrade));
    assert_eq!(asked(&[0]), Ok((false, false)));
    assert_eq!(asked(&[2, 2, 3, 9, 9, 9, 1, 0]), Ok((true, false)), "type 2 is skipped");
    assert_eq!(asked(&[1, 201, 2, 0x50, 0x01]), Ok((true, true)));
    assert_eq!(asked(&[1, 201, 2, 0x50, 0x04]), Err(MessageError::UnknownUpgrade(0x5004)));
    assert!(matches!(asked(&[1, 201, 1, 0x50]), Err(MessageError::Malformed(_))));
}

#[test]
fn link_specifiers_of_unknown_kinds_are_kept() {
    let mut bytes = [relay(1).links.as_bytes(), &[99, 2, 8, 8]].concat();
    bytes[0] += 1;
    let links = LinkSpecifiers::read(&mut Reader::new("links", &bytes)).unwrap();
    assert_eq!((links.as_bytes(), links.next_hop()), (&bytes[..], relay(1).links.next_hop()));
}

#[test]
fn intro_established_may_be_empty_or_have_extensions() {
    for good in [&[][..], &IntroEstablished.encode(), &[1, 9, 1, 0]] {
        assert_eq!(IntroEstablished::parse(good), Ok(IntroEstablished));
    }
    assert!(IntroEstablished::parse(&[1, 9, 2, 0]).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_comes_back_whatever_pads_it(
        (cookie, onion_key) in any::<([u8; 20], [u8; 32])>(),
        (rsa_id, ed25519_id) in any::<([u8; 20], Option<[u8; 32]>)>(),
        (v4, v6, port) in any::<([u8; 4], Option<[u8; 16]>, u16)>(),
        (congestion_control, upgrade) in any::<(bool, bool)>(),
        padding: Vec<u8>,
    ) {
        let addresses = [Some((v4, port).into()), v6.map(|v6| (v6, port).into())];
        let addresses = addresses.into_iter().flatten().collect();
        let request = IntroRequest {
            cookie: Cookie(cookie),
            rendezvous: Contact::new(&NextHop { addresses, rsa_id, ed25519_id }, onion_key),
            congestion_control: congestion_control || upgrade,
            upgrade,
        };
        prop_assert_eq!(IntroRequest::parse(&[request.encode(), padding].concat()), Ok(request));
    }

    #[test]
    fn a_damaged_request_is_refused_or_can_be_sent_again(
        bytes in damaged(IntroRequest { upgrade: true, ..classical() }.encode()),
    ) {
        if let Ok(request) = IntroRequest::parse(&bytes) {
            prop_assert_eq!(IntroRequest::parse(&request.encode()), Ok(request));
        }
    }

    #[test]
    fn a_damaged_establish_intro_is_refused(body in damaged(establish(Some(LIMIT)))) {
        let is_intact = body == establish(Some(LIMIT));
        prop_assert_eq!(EstablishIntro::verify(&body, &BINDING).is_ok(), is_intact);
    }

    #[test]
    fn an_introduction_goes_to_the_key_in_its_header(body in damaged(introduce(8))) {
        if let Ok(message) = Introduce::parse(&body) {
            prop_assert_eq!(&body[..55], [&introduce(0)[..23], &message.auth_key.0].concat());
        }
    }

    #[test]
    fn an_acknowledgement_comes_back_unless_cut_short(status: u16, len in 0..3usize) {
        let body = IntroduceAck(status).encode();
        prop_assert_eq!(IntroduceAck::parse(&body), Ok(IntroduceAck(status)));
        prop_assert!(IntroduceAck::parse(&body[..len]).is_err());
    }

    #[test]
    fn a_cookie_has_20_bytes_and_its_answer_is_padded_to_168(
        body in prop::collection::vec(any::<u8>(), 17..24),
    ) {
        prop_assert_eq!(Cookie::parse(&body).is_ok(), body.len() == 20);
        prop_assert_eq!(Rendezvous1::parse(&body).is_ok(), body.len() >= 20);
        if let Ok(message) = Rendezvous1::parse(&body) {
            let padded = message.encode(&mut rng(1));
            prop_assert!(padded.starts_with(&body) && padded.len() == 168);
        }
    }
}
