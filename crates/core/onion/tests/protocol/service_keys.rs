//! A service's stored keys, and its address's commitment to the ML-KEM key.

use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::{EdwardsPoint, Scalar};
use pqntor_onion::*;
use proptest::prelude::*;
use sha2::{Digest, Sha512};

use crate::{damaged, flips, seeded, service};

#[test]
fn the_stored_key_alone_restores_a_committed_service() {
    let keys = service(1);
    let (file, base64) = (keys.identity().to_file(), keys.identity().to_base64());
    for stored in [
        IdentityKey::from_file(&file),
        IdentityKey::from_base64(&base64),
        IdentityKey::from_base64(base64.trim_end_matches('=')),
    ] {
        let restored = ServiceKeys::committed(&stored.unwrap()).unwrap();
        assert_eq!((restored.address(), restored.pq_key()), (keys.address(), keys.pq_key()));
    }
}

#[test]
fn a_key_with_one_damaged_bit_is_not_committed() {
    let keys = service(1);
    for (at, bytes) in flips(&keys.identity().to_file()[32..]).enumerate() {
        let identity = IdentityKey::from_bytes(bytes[..].try_into().unwrap()).unwrap();
        assert!(ServiceKeys::committed(&identity).is_none(), "byte {at}");
        // Damage to the seed leaves the address as it was, so nothing else would show it.
        assert_eq!(identity.address() == keys.address(), at >= 32);
    }
}

#[test]
fn an_imported_key_keeps_its_address_and_is_pinned_by_its_own_seed() {
    let identity = IdentityKey::from_bytes(&[0x48; 64]).unwrap();
    let [keys, again, other] =
        [1, 1, 2].map(|seed| ServiceKeys::imported(identity.clone(), &[seed; 32]));
    assert_eq!(keys.address(), identity.address());
    assert!(!keys.pq_key().is_committed());
    assert_eq!(keys.pq_key().pin(), again.pq_key().pin());
    assert_ne!(keys.pq_key().pin(), other.pq_key().pin());
}

#[test]
fn a_wrong_key_file_is_refused_with_the_cause() {
    let keys = service(1);
    let (secret, public) = (keys.identity().to_file(), keys.address().to_key_file());
    let refusal = |file: &[u8]| IdentityKey::from_file(file).unwrap_err();
    assert!(matches!(refusal(&public), KeyError::Header(_)));
    assert!(matches!(Address::from_key_file(&secret), Err(KeyError::Header(_))));
    for file in [&[][..], &secret[..32], &secret[..95], &[&secret[..], b"\n"].concat()] {
        assert_eq!(refusal(file), KeyError::Length { found: file.len(), expected: 96 });
    }
    assert_eq!(refusal(&[&secret[..32], &[0; 64]].concat()), KeyError::Unusable);
    for text in ["", "not base64", &keys.identity().to_base64()[4..]] {
        assert_eq!(IdentityKey::from_base64(text).unwrap_err(), KeyError::Base64);
    }
}

#[test]
fn an_address_opens_only_to_its_own_key_and_base() {
    let [keys, other] = [1, 2].map(service);
    let opens = |key: &ServiceKeys, base: &[u8]| {
        let key = key.pq_key().key().clone();
        PqKey::committed(&keys.address(), key, base.try_into().unwrap()).is_some()
    };
    let [base, other_base] = [&keys, &other].map(|keys| keys.pq_key().base().unwrap());
    assert!(opens(&keys, base));
    assert!(!opens(&other, base) && !opens(&keys, other_base) && !opens(&other, other_base));
    assert!(!flips(base).any(|base| opens(&keys, &base)));
}

/// The forger picks a tweak t′ for his key, and solves for P′ = A − t′·G. That would succeed if the
/// tweak did not depend on P′. Feeding each P′ back into the hash gets him no nearer.
#[test]
fn a_forged_opening_fails() {
    let (victim, forger) = (service(1), service(2));
    let address = CompressedEdwardsY(*victim.address().key()).decompress().unwrap();
    let solve = |hashed_base: &[u8], keys: &ServiceKeys| {
        let input = [b"pqntor-1 onion address", hashed_base, keys.pq_key().key().as_bytes()];
        let tweak = Scalar::from_bytes_mod_order_wide(&Sha512::digest(input.concat()).into());
        (address - EdwardsPoint::mul_base(&tweak)).compress().0
    };
    let real_base = victim.pq_key().base().unwrap();
    assert_eq!(solve(real_base, &victim), *real_base, "the forger has the formula right");

    for first_guess in [&[][..], real_base, victim.address().key()] {
        let mut base = solve(first_guess, &forger);
        for _ in 0..8 {
            let key = forger.pq_key().key().clone();
            assert_eq!(PqKey::committed(&victim.address(), key, base), None);
            base = solve(&base, &forger);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_key_file_that_is_read_is_written_back_unchanged(
        secret in damaged(service(1).identity().to_file().to_vec()),
        public in damaged(service(1).address().to_key_file()),
    ) {
        if let Ok(key) = IdentityKey::from_file(&secret) {
            prop_assert_eq!(&*key.to_file(), &secret);
        }
        if let Ok(address) = Address::from_key_file(&public) {
            prop_assert_eq!(address.to_key_file(), public);
        }
    }

    #[test]
    fn a_pin_is_64_hex_digits_in_either_case(text in "[0-9a-fA-F]{63,65}|\\PC{0,64}") {
        let is_pin = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let shown = text.parse::<Pin>().map(|pin| pin.to_string());
        prop_assert_eq!(shown, is_pin.then(|| text.to_lowercase()).ok_or(BadPin));
    }
}
