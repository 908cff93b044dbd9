//! Descriptors from a service to its visitors, past a relay that may change them.

use jiff::SignedDuration;
use pqntor_onion::*;
use proptest::prelude::*;

use crate::{NOW, PERIOD, contents, damaged, publication, rng, seeded, service};

fn seal(descriptor: &Descriptor, keys: &ServiceKeys, clients: &[ClientPublicKey]) -> String {
    descriptor.seal(&publication(keys, clients), &mut rng(1)).unwrap()
}

fn parse(text: &str) -> Result<SealedDescriptor, DescriptorError> {
    SealedDescriptor::parse(text.as_bytes(), NOW)
}

fn open(
    text: &str,
    keys: &ServiceKeys,
    key: Option<&ClientSecretKey>,
) -> Result<Descriptor, DescriptorError> {
    parse(text)?.open(&keys.address(), PERIOD, key, NOW)
}

fn clients(count: usize) -> (Vec<ClientSecretKey>, Vec<ClientPublicKey>) {
    let rng = &mut rng(2);
    let secrets: Vec<_> = (0..count).map(|_| ClientSecretKey::generate(rng)).collect();
    let publics = secrets.iter().map(ClientSecretKey::public).collect();
    (secrets, publics)
}

fn example() -> String {
    seal(&contents(&service(1), 3), &service(1), &[])
}

#[test]
fn a_relay_learns_where_and_how_long_to_keep_it() {
    let sealed = parse(&example()).unwrap();
    assert_eq!(sealed.blinded_key(), service(1).address().blinded_key(PERIOD));
    assert_eq!((sealed.revision(), sealed.lifetime().as_secs()), (7, 3 * 3_600));
    assert_eq!(sealed.expires(), NOW + SignedDuration::from_hours(54));
    let late = sealed.expires() + SignedDuration::from_secs(1);
    assert_eq!(SealedDescriptor::parse(example().as_bytes(), late), Err(DescriptorError::Expired));
}

#[test]
fn one_for_another_service_or_period_is_refused() {
    assert_eq!(open(&example(), &service(2), None), Err(DescriptorError::WrongService));
    let next = Period { number: PERIOD.number + 1, ..PERIOD };
    let opened = parse(&example()).unwrap().open(&service(1).address(), next, None, NOW);
    assert_eq!(opened, Err(DescriptorError::WrongService));
}

#[test]
fn a_relay_cannot_raise_the_revision_or_add_to_the_signature() {
    let good = example();
    let raised = good.replace("revision-counter 7", "revision-counter 8");
    assert_eq!(parse(&raised), Err(DescriptorError::Forged));
    for tail in ["==", " x", "\r", "\nnote x", "\n-----BEGIN X-----\nAAAA\n-----END X-----"] {
        let longer = format!("{}{tail}\n", good.trim_end());
        assert!(matches!(parse(&longer), Err(DescriptorError::Malformed(_))), "{tail:?}");
    }
    // A controller passes it on without its last newline.
    assert_eq!(parse(good.trim_end()), Ok(parse(&good).unwrap()));
}

#[test]
fn one_of_50_000_bytes_is_refused() {
    let good = example();
    let stretched = |len: usize| parse(&(good.clone() + &"\n".repeat(len - good.len())));
    assert!(stretched(49_999).is_ok());
    assert!(matches!(stretched(50_000), Err(DescriptorError::Malformed(_))));
}

/// A quantum computer finds the address's scalar, and so can sign. It does not find the seed.
#[test]
fn whoever_can_sign_still_cannot_pass_off_his_key_as_committed() {
    let victim = service(1);
    let scalar_only = [&victim.identity().to_file()[32..64], &[0; 32]].concat();
    let identity = IdentityKey::from_bytes(scalar_only[..].try_into().unwrap()).unwrap();
    let impostor = ServiceKeys::imported(identity, &[2; 32]);
    let published = |pq_key: Option<&PqKey>| {
        let descriptor = Descriptor { pq_key: pq_key.cloned(), ..contents(&impostor, 1) };
        open(&seal(&descriptor, &impostor, &[]), &victim, None).map(|opened| opened.pq_key)
    };
    assert_eq!(published(Some(service(2).pq_key())), Err(DescriptorError::Commitment));

    // These two are valid, like an imported key's and a stock service's. Only a visitor who demands
    // PQ authentication, or has a pin, refuses them.
    let swapped = published(Some(impostor.pq_key())).unwrap().unwrap();
    assert!(!swapped.is_committed() && swapped.pin() != victim.pq_key().pin());
    assert_eq!(published(None), Ok(None));
}

#[test]
fn only_authorized_clients_read_it() {
    let (keys, (secrets, publics)) = (service(1), clients(18));
    let descriptor = contents(&keys, 1);
    let text = seal(&descriptor, &keys, &publics[1..]);
    for key in &secrets[1..] {
        assert_eq!(open(&text, &keys, Some(key)).as_ref(), Ok(&descriptor));
    }
    assert_eq!(open(&text, &keys, Some(&secrets[0])), Err(DescriptorError::KeyWrong));
    assert_eq!(open(&text, &keys, None), Err(DescriptorError::KeyMissing));
    assert!(open(&example(), &keys, Some(&secrets[0])).is_ok(), "a needless key does no harm");
}

#[test]
fn its_size_shows_the_pq_key_only_at_some_numbers_of_introduction_points() {
    let keys = service(1);
    let shows_it = |&points: &u8| {
        let pq = contents(&keys, points);
        let classical = Descriptor { pq_key: None, ..pq.clone() };
        seal(&pq, &keys, &[]).len() != seal(&classical, &keys, &[]).len()
    };
    assert_eq!((0..=20).filter(shows_it).collect::<Vec<_>>(), [7, 8, 17, 18]);
}

#[test]
fn what_relays_would_refuse_is_not_sealed() {
    let (keys, (_, publics)) = (service(1), clients(337));
    let fits = |points, clients: usize| {
        let publication = publication(&keys, &publics[..clients]);
        contents(&keys, points).seal(&publication, &mut rng(1)).map(|text| parse(&text).is_ok())
    };
    assert_eq!([fits(3, 336), fits(20, 16)], [Ok(true), Ok(true)]);
    assert_eq!([fits(3, 337), fits(21, 0)], [const { Err(DescriptorError::TooLarge) }; 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..seeded() })]

    #[test]
    fn what_is_sealed_is_what_is_opened(
        seed: u8,
        points in 0..4u8,
        sendme_increment in prop::option::of(1..=u8::MAX),
        (single_onion, is_pq, is_imported, is_private) in any::<(bool, bool, bool, bool)>(),
    ) {
        let identity = IdentityKey::from_bytes(&[seed | 1; 64]).unwrap();
        let keys = match is_imported {
            true => ServiceKeys::imported(identity, &[1; 32]),
            false => service(seed),
        };
        let Descriptor { intro_points, pq_key, .. } = contents(&keys, points);
        let pq_key = pq_key.filter(|_| is_pq);
        let descriptor = Descriptor { intro_points, sendme_increment, single_onion, pq_key };
        let (secrets, publics) = clients(is_private.into());
        let text = seal(&descriptor, &keys, &publics);
        prop_assert_eq!(open(&text, &keys, secrets.first()), Ok(descriptor));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_one_is_refused(bytes in damaged(example().into_bytes())) {
        if SealedDescriptor::parse(&bytes, NOW).is_ok() {
            let good = example();
            prop_assert_eq!(bytes.trim_ascii_end(), good.trim_end().as_bytes());
        }
    }
}
