//! Addresses and host names, as they are typed, and the keys that follow from them each period.

use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::edwards::CompressedEdwardsY;
use data_encoding::BASE32_NOPAD;
use pqntor_onion::*;
use proptest::prelude::*;
use sha3::{Digest, Sha3_256};

use crate::{PERIOD, seeded, service};

/// A name with the right checksum, whatever its key and version.
fn name(key: [u8; 32], version: u8) -> String {
    let checksum = Sha3_256::digest([b".onion checksum", &key[..], &[version]].concat());
    BASE32_NOPAD.encode(&[&key[..], &checksum[..2], &[version]].concat()) + ".onion"
}

#[test]
fn each_slip_has_its_own_error() {
    let address = service(1).address();
    let id = address.service_id();
    for (typed, error) in [
        (format!("{id}.org"), AddressError::NotOnion),
        (id.clone(), AddressError::NotOnion),
        (format!("{}.onion", &id[1..]), AddressError::Length(55)),
        (format!("a{id}.onion"), AddressError::Length(57)),
        (format!("{id}..onion"), AddressError::Length(0)),
        (format!("{}.onion", &id[..16]), AddressError::Retired),
        (format!("0{}.onion", &id[1..]), AddressError::Character),
        (format!("é{}.onion", &id[2..]), AddressError::Character),
        (name(*address.key(), 4), AddressError::Version(4)),
    ] {
        assert_eq!(typed.parse::<Host>(), Err(error), "{typed}");
    }
}

#[test]
fn one_wrong_character_anywhere_fails_the_checksum() {
    let good = service(1).address().to_string();
    for at in 0..56 {
        let mut typed = good.clone();
        typed.replace_range(at..=at, if good[at..].starts_with('a') { "b" } else { "a" });
        assert_eq!(typed.parse::<Address>(), Err(AddressError::Checksum), "{typed}");
    }
}

#[test]
fn a_key_with_a_torsion_component_is_no_address() {
    let key = *service(1).address().key();
    let point = CompressedEdwardsY(key).decompress().unwrap();
    assert!(name(key, 3).parse::<Address>().is_ok());
    let twins = EIGHT_TORSION[1..].iter().map(|torsion| point + torsion);
    for bad in twins.chain(EIGHT_TORSION) {
        assert_eq!(name(bad.compress().0, 3).parse::<Address>(), Err(AddressError::Key));
    }
}

#[test]
fn bytes_that_are_no_point_are_no_address() {
    let mut keys = (0..=255).map(|byte| [byte; 32]);
    let off_curve = keys.find(|&key| CompressedEdwardsY(key).decompress().is_none()).unwrap();
    assert_eq!(name(off_curve, 3).parse::<Address>(), Err(AddressError::Key));
}

#[test]
fn any_label_pq_demands_it() {
    let address = service(1).address();
    for (labels, demands_pq) in [
        ("", false),
        ("www.", false),
        ("pqx.", false),
        ("x-pq.", false),
        ("pq.", true),
        ("PQ.", true),
        ("www.pq.", true),
        ("pQ.www.", true),
    ] {
        for end in ["", "."] {
            let host = format!("{labels}{address}{end}").parse();
            assert_eq!(host, Ok(Host { address, demands_pq }), "{labels}");
        }
    }
    // As a bare address it is refused, so that no caller drops the demand unawares.
    assert!(format!("pq.{address}").parse::<Address>().is_err());
}

#[test]
fn a_mistyped_onion_name_is_still_kept_from_exits() {
    assert!(["x.onion", "X.ONION", "x.onion.", ".onion"].into_iter().all(Host::is_onion));
    assert!(!["onion.org", "xonion", "x.onions", "ééé", ""].into_iter().any(Host::is_onion));
}

#[test]
fn the_blinded_key_changes_with_the_service_and_the_period() {
    let [address, other] = [1, 2].map(|seed| service(seed).address());
    let (later, shorter) = (Period { number: 20_001, ..PERIOD }, Period { minutes: 8, ..PERIOD });
    for (other, period) in [(other, PERIOD), (address, later), (address, shorter)] {
        assert_ne!(other.blinded_key(period), address.blinded_key(PERIOD));
        assert_ne!(other.subcredential(period), address.subcredential(PERIOD));
    }
}

#[test]
fn debug_output_is_the_same_for_every_service() {
    let shown = |seed| {
        let (keys, client) = (service(seed), ClientSecretKey::from_bytes(&[seed; 32]).unwrap());
        let address = keys.address();
        let period = (address.blinded_key(PERIOD), address.subcredential(PERIOD));
        format!("{:?}", (keys, address, period, client.public(), client, Cookie([seed; 20])))
    };
    assert_eq!(shown(1), shown(2));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_address_comes_back_in_any_letter_case(key: [[u8; 32]; 2], capitals: u64) {
        let key = IdentityKey::from_bytes(key.as_flattened().try_into().unwrap());
        let address = key.unwrap().address();
        let shown = address.to_string();
        let case = |(at, c): (usize, char)| match capitals >> at & 1 {
            1 => c.to_ascii_uppercase(),
            _ => c,
        };
        let typed: String = shown.char_indices().map(case).collect();
        prop_assert_eq!(typed.parse(), Ok(address));
        prop_assert_eq!(typed[..56].parse(), Ok(address));
        let blinded = address.blinded_key(PERIOD);
        prop_assert_eq!(blinded.to_string().parse().ok(), Some(blinded));
    }

    #[test]
    fn a_made_up_name_is_refused(name in "(\\PC{0,4}|[a-z2-7]{56}|\\.|pq){0,4}(\\.onion)?") {
        let refusal = name.parse::<Host>().unwrap_err();
        prop_assert_eq!(refusal == AddressError::NotOnion, !Host::is_onion(&name));
        prop_assert!(name.parse::<Address>().is_err());
    }
}
