//! The published vectors on each code path, and an impostor who runs the relay's own code.

use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::*;
use crate::mlkem::{Backend, portable};
use crate::tape::Tape;

const ID: [u8; 32] = [9; 32];

/// Whether the client finishes with someone who holds the relay's keys only where stated.
fn finishes(suite: Suite, mode: Mode, has_kem_key: bool, has_x25519_key: bool) -> bool {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (real, fake) = (OnionSecretKeys::generate(rng), OnionSecretKeys::generate(rng));
    let suite = Standard::new(suite, mode).unwrap();
    let held = |has| suite.secret(if has { &real } else { &fake });
    let onion = OnionSecret { kem: held(has_kem_key).kem, x25519: held(has_x25519_key).x25519 };
    let (client, request) = suite.prepare(&ID, real.public(), rng).unwrap().seal(&[b"CM"]).unwrap();

    let request = suite.params.split(&request).unwrap();
    let mut chain =
        request.chain(&request.h1(), suite.params.authenticated.then_some(onion)).unwrap();
    chain.absorb(request.sealed);
    let (reply, _) = request.respond(chain, rng).unwrap().seal(&[b"SM"]).unwrap();
    client.finish(&reply).map_err(|error| assert_eq!(error, Error::Authentication)).is_ok()
}

#[test]
fn an_impostor_cannot_finish_an_authenticated_suite() {
    for mode in [Mode::Telescoping, Mode::OnePass] {
        for suite in [Suite::Hybrid, Suite::Pq512, Suite::Pq768, Suite::Pq1024] {
            assert!(finishes(suite, mode, true, true), "{suite}");
            assert!(!finishes(suite, mode, false, false), "{suite}");
            assert!(!finishes(suite, mode, false, true), "{suite}");
        }
    }
}

#[test]
fn hybrid_needs_the_x25519_key_too() {
    assert!(!finishes(Suite::Hybrid, Mode::Telescoping, true, false));
}

#[test]
fn an_impostor_finishes_unauth512() {
    assert!(finishes(Suite::Unauth512, Mode::Telescoping, false, false));
}

#[test]
fn the_vectors_hold_on_the_portable_and_the_vector_code_path() {
    let file: serde_json::Value = include_str!("../../tests/vectors.json").parse().unwrap();
    for backend in [&portable::BACKEND, Backend::best()] {
        for vector in file["telescoping"].as_array().unwrap() {
            let get = |name: &str| hex::decode(vector[name].as_str().unwrap()).unwrap();
            let suite = vector["suite"].as_str().unwrap().parse().unwrap();
            let mut suite = Standard::new(suite, Mode::Telescoping).unwrap();
            suite.params.kem = backend.sizes[suite.size as usize];
            let id = get("id").try_into().unwrap();
            let keys = OnionSecretKeys::from_seed(&get("onion_seed").try_into().unwrap());

            let prepared = suite.prepare(&id, keys.public(), &mut Tape(&get("client_random")));
            let (client, request) = prepared.unwrap().seal(&[&get("cm")]).unwrap();
            assert_eq!(request, get("request"), "{}", backend.name);
            let (random, answer) = (get("relay_random"), |_: &[u8]| Some(get("sm")));
            let onion = [suite.secret(&keys)];
            let (reply, relay_seed) =
                suite.params.reply(&id, onion, &request, &mut Tape(&random), answer).unwrap();
            assert_eq!(reply, get("reply"), "{}", backend.name);
            for seed in [relay_seed, client.finish(&reply).unwrap().1] {
                let mut material = [0; 256];
                seed.fill(&mut material);
                assert_eq!(material[..], get("key_material"));
            }
        }
    }
}

#[test]
fn the_vector_code_path_is_chosen_where_the_cpu_has_it() {
    #[cfg(target_arch = "x86_64")]
    assert_eq!(crate::backend() == "avx2", is_x86_feature_detected!("avx2"));
    #[cfg(target_arch = "aarch64")]
    assert_eq!(crate::backend(), "neon");
}
