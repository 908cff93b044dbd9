//! The hidden layers, as another implementation or a hostile signer might write them.

use pqntor_cell::create::NextHop;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::cipher::Layer;
use super::*;
use crate::commitment::PqKey;
use crate::contact::Contact;
use crate::hs_ntor::IntroKeys;
use crate::keys::ServiceKeys;

const PERIOD: Period = Period { number: 1, minutes: 1_440 };
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

fn keys() -> ServiceKeys {
    ServiceKeys::from_seed(&[1; 32])
}

fn signer() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed(&[1; 32])
}

fn contents() -> Descriptor {
    let rng = &mut rng();
    let point = |number| {
        let addresses = vec![([192, 0, 2, number], 9001).into()];
        let next_hop = NextHop { addresses, rsa_id: [number; 20], ed25519_id: None };
        IntroKeys::generate(rng).intro_point(Contact::new(&next_hop, [number; 32]))
    };
    let (intro_points, pq_key) = ([1, 2].map(point).into(), Some(keys().pq_key().clone()));
    Descriptor { intro_points, sendme_increment: Some(31), single_onion: false, pq_key }
}

fn read(inner: &str) -> Result<Descriptor, DescriptorError> {
    Descriptor::parse_inner(inner, &keys().address(), &signer().id(), NOW)
}

/// Reads the inner layer once the first `old` in it has become `new`.
fn edited(old: &str, new: &str) -> Result<Descriptor, DescriptorError> {
    let inner = contents().write(&signer(), NOW);
    assert!(inner.contains(old));
    read(&inner.replacen(old, new, 1))
}

/// The text of the middle layer, for this many clients.
fn middle(clients: u8) -> String {
    let keying = Keying::new(&keys().address(), keys().address().blinded_key(PERIOD), 1);
    let client = |number| ClientSecretKey::from_bytes(&[number; 32]).unwrap().public();
    let clients: Vec<_> = (1..=clients).map(client).collect();
    keying.decrypt(Layer::Middle, &middle::seal("inner", &keying, &clients, &mut rng())).unwrap()
}

#[test]
fn a_swapped_key_beside_the_real_base_fails_the_commitment() {
    let impostor = ServiceKeys::from_seed(&[2; 32]).pq_key().key().clone();
    let swapped =
        Descriptor { pq_key: Some(PqKey::uncommitted(impostor)), ..Descriptor::default() };
    let real = contents().write(&signer(), NOW);
    let base = real.lines().find(|line| line.starts_with("pq-base-key")).unwrap();
    let inner = format!("{}{base}\n", swapped.write(&signer(), NOW));
    assert_eq!(read(&inner), Err(DescriptorError::Commitment));
}

#[test]
fn stripping_the_key_fails_the_commitment_and_stripping_the_base_loses_it() {
    assert_eq!(edited("pq-onion-key", "unknown"), Err(DescriptorError::Commitment));
    assert!(!edited("pq-base-key", "unknown").unwrap().pq_key.unwrap().is_committed());
}

#[test]
fn an_invalid_or_second_pq_item_is_no_reason_to_fall_back() {
    let inner = contents().write(&signer(), NOW);
    let key = &inner[inner.find("pq-onion-key").unwrap()..inner.find("pq-base-key").unwrap()];
    let first_line = key.lines().nth(2).unwrap();
    for (old, new) in [
        (first_line, "/".repeat(64)), // Coefficients that are out of range.
        (first_line, "AAAA".into()),
        (key, key.repeat(2)),
        ("pq-base-key ", "pq-base-key A".into()),
        ("pq-base-key", "pq-base-key A\npq-base-key".into()),
    ] {
        assert!(matches!(edited(old, &new), Err(DescriptorError::Malformed(_))), "{new}");
    }
}

#[test]
fn unknown_items_and_schemes_are_passed_over() {
    for (before, added) in [
        ("pq-onion-key", "pow-params v1 AAAA 10 2030-01-01T00:00:00\n"),
        ("pq-onion-key", "pq-onion-key LATER\n-----BEGIN X-----\nAAAA\n-----END X-----\n"),
        ("onion-key ntor", "onion-key later AAAA\n"),
    ] {
        assert_eq!(edited(before, &format!("{added}{before}")), Ok(contents()));
    }
}

#[test]
fn congestion_control_is_on_offer_if_version_2_is_listed() {
    let offered = |line| edited("flow-control 1-2 31", line).map(|read| read.sendme_increment);
    assert_eq!(offered("flow-control 1,2-4 30"), Ok(Some(30)));
    assert_eq!(offered("flow-control 1,3 31"), Ok(None));
    assert_eq!(offered("unknown"), Ok(None));
    assert!(offered("flow-control 1-2 0").is_err() && offered("flow-control 1-2 256").is_err());
}

#[test]
fn a_bad_introduction_point_is_left_out() {
    for (old, new) in [
        ("introduction-point ", "introduction-point !"),
        ("onion-key ntor ", "onion-key ntor !"),
        ("enc-key ntor", "enc-key later"),
        ("auth-key", "unknown"),
        ("enc-key-cert", "unknown"),
    ] {
        assert_eq!(edited(old, new).unwrap().intro_points, contents().intro_points[1..], "{old}");
    }
    let certified_by_another = contents().write(&Ed25519KeyPair::from_seed(&[2; 32]), NOW);
    assert_eq!(read(&certified_by_another).unwrap().intro_points, []);
}

#[test]
fn one_without_ntor_or_with_over_20_points_is_refused() {
    assert!(edited("create2-formats 2", "create2-formats 3").is_err());
    let with_points =
        |count| read(&format!("create2-formats 2\n{}", "introduction-point\n".repeat(count)));
    assert!(with_points(20).is_ok() && with_points(21).is_err());
}

#[test]
fn made_up_entries_hide_the_number_of_clients() {
    let entries = |clients| middle(clients).matches("auth-client").count();
    assert_eq!([0, 1, 16, 17].map(entries), [16, 16, 16, 32]);
}

/// Drops, repeats or shortens a few lines.
fn mangled(text: String) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), any::<Index>(), 0..3), 1..3).prop_map(move |edits| {
        let mut lines: Vec<_> = text.lines().collect();
        for (line, column, edit) in edits {
            let at = line.index(lines.len());
            match edit {
                0 => drop(lines.remove(at)),
                1 => lines.insert(at, lines[at]),
                _ => lines[at] = &lines[at][..column.index(lines[at].len() + 1)],
            }
        }
        lines.join("\n") + "\n"
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_mangled_inner_layer_yields_no_key_that_was_not_written(
        inner in mangled(contents().write(&signer(), NOW)),
    ) {
        if let Ok(Descriptor { intro_points, pq_key, .. }) = read(&inner) {
            let written = contents();
            prop_assert!(intro_points.iter().all(|point| written.intro_points.contains(point)));
            prop_assert!(pq_key.is_none_or(|key| key.pin() == keys().pq_key().pin()));
        }
    }

    #[test]
    fn a_mangled_middle_layer_is_read_only_with_one_of_each_item(text in mangled(middle(1))) {
        let count = |keyword| text.lines().filter(|line| line.starts_with(keyword)).count();
        let counts = ["desc-auth-type x25519", "desc-auth-ephemeral-key ", "encrypted"].map(count);
        prop_assert!(MiddleLayer::parse(&text).is_err() || counts == [1; 3]);
    }
}
