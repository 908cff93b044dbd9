//! The files of client authorization, which people make with shell commands and editors.

use pqntor_onion::*;
use proptest::prelude::*;

use crate::{damaged, rng, seeded, service};

fn client() -> ClientSecretKey {
    ClientSecretKey::generate(&mut rng(1))
}

/// A clean file of one line, and the other ways in which it gets saved.
fn as_saved(file: &str) -> [String; 10] {
    let line = file.trim_end();
    [
        file.into(),
        line.into(),
        format!("{line}\r\n"),
        format!("\u{feff}{line}\r\n"),
        format!("\n  {line} \t\n\n"),
        format!("{line}\u{a0}\n"),
        format!("{line}====\n"),
        file.replace(':', " : "),
        file.to_lowercase(),
        file.to_uppercase(),
    ]
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let (key, address) = (client(), service(1).address());
    for file in as_saved(&key.public().to_file()) {
        assert_eq!(ClientPublicKey::from_file(&file), Ok(key.public()), "{file:?}");
    }
    let secret = key.to_file(&address);
    for file in as_saved(&secret).into_iter().chain([secret.replacen(':', ".onion:", 1)]) {
        assert_eq!(ClientSecretKey::from_file(&file), Ok((address, key.clone())), "{file:?}");
    }
}

#[test]
fn a_wrong_file_is_refused_with_the_cause() {
    let (key, address) = (client(), service(1).address());
    let (public, secret) = (key.public().to_file(), key.to_file(&address));
    for file in ["", &secret, &public.repeat(2), &public.replace("x25519", "ed25519")] {
        assert!(matches!(ClientPublicKey::from_file(file), Err(ClientKeyError::Form(_))));
    }
    assert!(matches!(ClientSecretKey::from_file(&public), Err(ClientKeyError::Form(_))));
    let in_base64 = format!("descriptor:x25519:{}", *key.to_base64());
    for file in [&public[..public.len() - 2], &in_base64] {
        assert_eq!(ClientPublicKey::from_file(file), Err(ClientKeyError::Base32));
    }
    let cut = ClientSecretKey::from_file(&secret[1..]);
    assert_eq!(cut, Err(ClientKeyError::Address(AddressError::Length(55))));
    assert_eq!(ClientSecretKey::from_base64(&key.to_base64()[4..]), Err(ClientKeyError::Base64));
}

/// With a public key of low order, anyone who knows the address could read the descriptor.
#[test]
fn a_trivial_key_is_refused() {
    for low_order in curve25519_dalek::constants::X25519_LOW_ORDER_POINTS {
        assert_eq!(ClientPublicKey::from_bytes(low_order.0), Err(ClientKeyError::Trivial));
    }
    assert_eq!(ClientSecretKey::from_bytes(&[0; 32]), Err(ClientKeyError::Trivial));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_key_comes_back_from_each_of_its_forms(bytes: [u8; 32]) {
        let (key, address) = (ClientSecretKey::from_bytes(&bytes).unwrap(), service(1).address());
        prop_assert_eq!(key.public().to_string().parse(), Ok(key.public()));
        prop_assert_eq!(ClientSecretKey::from_base64(&key.to_base64()), Ok(key.clone()));
        prop_assert_eq!(ClientSecretKey::from_file(&key.to_file(&address)), Ok((address, key)));
    }

    #[test]
    fn a_damaged_file_names_no_other_service_and_no_error_repeats_its_key(
        file in damaged(client().to_file(&service(1).address()).as_bytes().to_vec()),
    ) {
        let key = client().to_file(&service(1).address()).rsplit(':').next().unwrap().to_owned();
        let file = String::from_utf8_lossy(&file);
        match ClientSecretKey::from_file(&file) {
            Ok((address, _)) => prop_assert_eq!(address, service(1).address()),
            Err(error) => prop_assert!(!error.to_string().contains(&key[..8])),
        }
        prop_assert!(ClientPublicKey::from_file(&file).is_err());
    }
}
