//! Legacy ntor and CREATE_FAST, against the formulas of Tor's specification.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use pqntor_handshake::{Error, fast, ntor};

use crate::reference::{dh, expand, hmac, public};
use crate::tape::Tape;
use crate::{flips, material, onion_keys};

const ID: [u8; 20] = [9; 20];

#[test]
fn ntor_follows_the_specification() {
    let (keys, x, y) = (onion_keys(1), [2; 32], [3; 32]);
    let (state, request) = ntor::client_create(&ID, keys.public(), &mut Tape(&x));
    let (reply, relay_seed) = ntor::server_reply(&ID, [&keys], &request, &mut Tape(&y)).unwrap();
    let client_seed = ntor::client_finish(state, &reply).unwrap();

    let protoid = b"ntor-curve25519-sha256-1";
    let tweak = |name: &str| [protoid, name.as_bytes()].concat();
    let (b, big_x, big_y) = (keys.public().ntor(), &public(&x), &public(&y));
    let secret_input: &[&[u8]] = &[&dh(&x, big_y), &dh(&x, b), &ID, b, big_x, big_y, protoid];
    let verify = hmac(&tweak(":verify"), secret_input);
    let auth = hmac(&tweak(":mac"), &[&verify, &ID, b, big_y, big_x, protoid, b"Server"]);
    let expected = expand(&hmac(&tweak(":key_extract"), secret_input), &tweak(":key_expand"), 256);
    assert_eq!(request, [&ID[..], b, big_x].concat());
    assert_eq!(reply, [&big_y[..], &auth].concat());
    assert_eq!([material(&client_seed), material(&relay_seed)], [&expected[..]; 2]);
}

#[test]
fn ntor_refuses_damage() {
    let keys = onion_keys(1);
    let create = || ntor::client_create(&ID, keys.public(), &mut Tape(&[2; 32]));
    let reply = |request: &[u8]| {
        ntor::server_reply(&ID, [&keys], request, &mut Tape(&[3; 32])).map(|(reply, _)| reply)
    };
    let request = create().1;
    for bad in flips(&request).chain((0..84).map(|len| request[..len].to_vec())) {
        assert!(reply(&bad).and_then(|reply| ntor::client_finish(create().0, &reply)).is_err());
    }
    let good = reply(&request).unwrap();
    for bad in flips(&good).chain((0..64).map(|len| good[..len].to_vec())) {
        assert!(ntor::client_finish(create().0, &bad).is_err());
    }
}

#[test]
fn create_fast_follows_the_specification_and_refuses_damage() {
    let (x, y) = ([1; 20], [2; 20]);
    let create = || fast::client_create(&mut Tape(&x));
    let padded = |message: &[u8]| [message, &[0; 100]].concat();
    let (reply, relay_seed) = fast::server_reply(&padded(&create().1), &mut Tape(&y)).unwrap();
    let client_seed = fast::client_finish(create().0, &padded(&reply)).unwrap();

    let block = |i| digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&x[..], &y, &[i]].concat());
    let stream: Vec<u8> = (0..14).flat_map(|i| block(i).as_ref().to_vec()).collect();
    assert_eq!(reply[..], [&y, &stream[..20]].concat());
    assert_eq!([material(&client_seed), material(&relay_seed)], [&stream[20..276]; 2]);

    for bad in flips(&reply).chain([reply[..39].to_vec()]) {
        assert!(fast::client_finish(create().0, &bad).is_err());
    }
    assert_eq!(fast::server_reply(&x[1..], &mut Tape(&y)).unwrap_err(), Error::Malformed);
}
