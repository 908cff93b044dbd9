//! The three steps, in every suite.

use pqntor_handshake::kem::Experiment;
use pqntor_handshake::*;
use proptest::collection::vec;
use proptest::prelude::{any, proptest};
use proptest::sample::{Index, select};

use crate::{ID, flips, material, onion_keys, put_out_of_range, rng, seeded};

const CM: &[u8] = b"the client's extensions";
const SM: &[u8] = b"the relay's extensions";

fn create(suite: Suite, keys: &OnionSecretKeys) -> (ClientState, Vec<u8>) {
    client_create(suite, &ID, keys.public(), CM, &mut rng(1)).unwrap()
}

fn reply(suite: Suite, keys: &OnionSecretKeys, request: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(server_reply(suite, &ID, [keys], request, &mut rng(2), |_| Some(SM.to_vec()))?.0)
}

/// Whether a fresh handshake finishes when its reply is changed on the way.
fn finishes(suite: Suite, keys: &OnionSecretKeys, change: impl Fn(&[u8]) -> Vec<u8>) -> bool {
    let (state, request) = create(suite, keys);
    client_finish(state, &change(&reply(suite, keys, &request).unwrap())).is_ok()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_sides_agree(
        suite in select(Suite::ALL), cm in vec(any::<u8>(), 0..300), sm in vec(any::<u8>(), 0..300),
        seed: u64,
    ) {
        let (rng, keys) = (&mut rng(seed), [onion_keys(1), onion_keys(2)]);
        let prepared = Prepared::new(suite, &ID, keys[1].public(), rng).unwrap();
        let (state, request) = prepared.create(&cm).unwrap();
        let answer = |message: &[u8]| (message == cm).then(|| sm.clone());
        let (reply, relay_seed) = server_reply(suite, &ID, &keys, &request, rng, answer).unwrap();
        let (message, client_seed) = client_finish(state, &reply).unwrap();
        assert_eq!((message, material(&client_seed)), (sm, material(&relay_seed)));
    }

    #[test]
    fn a_cut_or_lengthened_message_is_refused(
        suite in select(Suite::ALL), cut: Index, tail in vec(any::<u8>(), 1..40),
    ) {
        let keys = onion_keys(1);
        let spoil = |m: &[u8]| [m[..cut.index(m.len())].to_vec(), [m, &tail].concat()];
        for (index, request) in spoil(&create(suite, &keys).1).iter().enumerate() {
            assert!(reply(suite, &keys, request).is_err());
            assert!(!finishes(suite, &keys, |reply| spoil(reply)[index].clone()));
        }
    }
}

#[test]
fn a_flipped_bit_in_any_field_is_refused() {
    let keys = onion_keys(1);
    for &suite in Suite::ALL {
        let request = create(suite, &keys).1;
        for bad in flips(&request) {
            let answer = |_: &[u8]| panic!("{suite} passed a damaged request on");
            assert!(server_reply(suite, &ID, [&keys], &bad, &mut rng(2), answer).is_err());
        }
        let good = reply(suite, &keys, &request).unwrap();
        for index in 0..flips(&good).count() {
            assert!(!finishes(suite, &keys, |reply| flips(reply).nth(index).unwrap()), "{suite}");
        }
        assert!(finishes(suite, &keys, <[u8]>::to_vec));
    }
}

#[test]
fn an_out_of_range_key_is_refused() {
    let keys = onion_keys(1);
    for &suite in Suite::ALL.iter().filter(|suite| suite.is_pq()) {
        let mut request = create(suite, &keys).1;
        put_out_of_range(&mut request[64..]);
        assert_eq!(reply(suite, &keys, &request), Err(Error::InvalidKey), "{suite}");
    }
    for size in MlKem::ALL {
        let add = |key: &[u8]| OnionPublicKeys::new([9; 32]).with_ml_kem(size, key).map(drop);
        let mut key = keys.public().ml_kem(size).unwrap().to_vec();
        assert_eq!((add(&key), add(&key[1..])), (Ok(()), Err(Error::InvalidKey)));
        put_out_of_range(&mut key);
        assert_eq!(add(&key), Err(Error::InvalidKey));
    }
}

#[test]
fn a_low_order_point_is_refused() {
    let keys = onion_keys(1);
    let ml_kem = keys.public().ml_kem(MlKem::K768).unwrap();
    let weak = OnionPublicKeys::new([0; 32]).with_ml_kem(MlKem::K768, ml_kem).unwrap();
    for (suite, x, y) in [(Suite::Ntor, 64, 0), (Suite::Hybrid, 64 + 1184 + 1088, 1088)] {
        let created = client_create(suite, &ID, &weak, CM, &mut rng(1));
        assert_eq!(created.unwrap_err(), Error::InvalidKey);
        let (state, mut request) = create(suite, &keys);
        let mut bad = reply(suite, &keys, &request).unwrap();
        request[x..x + 32].fill(0);
        assert_eq!(reply(suite, &keys, &request), Err(Error::InvalidKey));
        bad[y..y + 32].fill(0);
        assert_eq!(client_finish(state, &bad).unwrap_err(), Error::InvalidKey);
    }
}

#[test]
fn refusals_name_their_cause() {
    let (keys, rng) = (onion_keys(1), &mut rng(3));
    for &suite in Suite::ALL {
        let request = create(suite, &keys).1;
        let mut refusal =
            |id| server_reply(suite, id, [&keys], &request, rng, |_| None).unwrap_err();
        assert_eq!((refusal(&[0; 32]), refusal(&ID)), (Error::WrongRelay, Error::Refused));
        let unknown = suite.is_authenticated().then_some(Error::UnknownOnionKey);
        assert_eq!(reply(suite, &onion_keys(2), &request).err(), unknown);

        let stock = OnionPublicKeys::new(*keys.public().ntor());
        let missing = (suite.is_pq() && suite.is_authenticated()).then_some(Error::MissingOnionKey);
        assert_eq!(client_create(suite, &ID, &stock, CM, rng).err(), missing);
        assert_eq!(stock.supports(suite), missing.is_none());

        let huge = client_create(suite, &ID, keys.public(), &[0; 65_535], rng);
        assert!(matches!(huge, Err(Error::Unsupported(_))));
    }
}

#[test]
fn a_request_serves_only_its_own_suite_and_mode() {
    let keys = onion_keys(1);
    for &suite in Suite::ALL {
        let request = create(suite, &keys).1;
        for &other in Suite::ALL {
            assert_eq!(reply(other, &keys, &request).is_ok(), other == suite);
        }
        let onion = one_pass::Received::new(suite, &ID, [&keys], request);
        assert!(onion.and_then(one_pass::Received::open).is_err());
    }
}

#[test]
fn names_and_numbers_go_both_ways() {
    for &suite in Suite::ALL {
        assert_eq!(suite.to_string().to_uppercase().parse(), Ok(suite));
        assert_eq!(Suite::from_handshake_type(suite.handshake_type()), Some(suite));
        assert_eq!(Suite::from_one_pass_type(suite.handshake_type()), None);
        assert!(suite.one_pass_type().is_none_or(|t| Suite::from_one_pass_type(t) == Some(suite)));
    }
    assert!("pq".parse::<Suite>().is_err());
}

#[test]
fn an_experiment_has_the_sizes_of_the_built_in_suite() {
    let rng = &mut rng(4);
    let mut new = || Experiment::new(MlKem::K768.kem(), rng).unwrap();
    for (suite, experiment) in [(Suite::Pq768, new()), (Suite::Hybrid, new().with_x25519())] {
        let (state, request) = experiment.client_create(CM, rng).unwrap();
        assert_eq!(request.len(), create(suite, &onion_keys(1)).1.len());
        let (reply, seed) = experiment.server_reply(&request, rng, |cm| Some(cm.into())).unwrap();
        let (echo, client_seed) = client_finish(state, &reply).unwrap();
        assert_eq!((&echo[..], material(&client_seed)), (CM, material(&seed)));
    }
}

#[test]
fn states_can_cross_threads_and_show_no_secret() {
    fn shown(state: impl Send + std::fmt::Debug + 'static) -> String {
        format!("{state:?}")
    }
    let keys = onion_keys(1);
    assert_eq!(shown(create(Suite::Hybrid, &keys).0), "ClientState { .. }");
    assert_eq!(shown(kem::Secret::new(keys.seed())), "Secret { .. }");
    assert_eq!(
        shown(keys.clone()),
        format!("OnionSecretKeys {{ public: {:?}, .. }}", keys.public())
    );
}
