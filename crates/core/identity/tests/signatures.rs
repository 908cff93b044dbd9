//! Keys, signatures and certificates accept what was signed, and nothing else.

use std::sync::LazyLock;

use curve25519_dalek::MontgomeryPoint;
use jiff::{SignedDuration, Timestamp};
use pqntor_identity::*;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::StdRng;
use sha2::{Digest, Sha512};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const EXPIRES: Timestamp = Timestamp::constant(1_800_003_600, 0);

static RSA: LazyLock<RsaKeyPair> =
    LazyLock::new(|| RsaKeyPair::generate(RsaSize::Bits1024, &mut StdRng::seed_from_u64(1)));

fn key(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed(&[seed; 32])
}

fn flipped(bytes: &[u8], bit: Index) -> Vec<u8> {
    let (mut bytes, bit) = (bytes.to_vec(), bit.index(bytes.len() * 8));
    bytes[bit / 8] ^= 1 << (bit % 8);
    bytes
}

#[test]
fn an_expanded_key_signs_as_its_seed_does() {
    let expanded = Ed25519KeyPair::from_expanded(&Sha512::digest([7; 32]).into());
    for stored in [key(7), expanded] {
        let loaded = Ed25519KeyPair::from_secret(stored.secret()).unwrap();
        assert_eq!(loaded.id(), key(7).id());
        assert_eq!(loaded.sign(b"message"), key(7).sign(b"message"));
    }
    assert!(Ed25519KeyPair::from_secret(&[0; 33]).is_err());
}

#[test]
fn a_hybrid_signature_needs_both_halves() {
    let signer = HybridKeyPair::from_seeds(&[1; 32], &[2; 32]);
    let (good, other) = (signer.sign("use", b"this"), signer.sign("use", b"that"));
    let verify = |signature: &[u8]| signer.public().verify("use", b"this", signature);
    let cut = HybridPublicKey::SIGNATURE_LEN - 64;
    assert_eq!(verify(&good), Ok(()));
    assert!(verify(&[&good[..cut], &other[cut..]].concat()).is_err());
    assert!(verify(&[&other[..cut], &good[cut..]].concat()).is_err());
    assert!(verify(&good[..cut]).is_err());
    assert!(signer.public().verify("another use", b"this", &good).is_err());
}

#[test]
fn the_ml_dsa_half_cannot_be_reused_beside_another_key() {
    let first = HybridKeyPair::from_seeds(&[1; 32], &[2; 32]);
    let second = HybridKeyPair::from_seeds(&[1; 32], &[3; 32]);
    let cut = HybridPublicKey::SIGNATURE_LEN - 64;
    let mixed = [&first.sign("use", b"this")[..cut], &second.sign("use", b"this")[cut..]].concat();
    assert!(second.public().verify("use", b"this", &mixed).is_err());
}

#[test]
fn stored_seeds_keep_their_identity() {
    let id = HybridKeyPair::from_seeds(&[1; 32], &[2; 32]).public().id();
    assert_eq!(id.to_string(), "pq1:vBWgufwyB4dez2jQAydq8dd08FWLJRpySvjtjtNqu2g");
}

#[test]
fn a_certificate_holds_for_its_kind_its_signer_and_its_time() {
    let cert = Ed25519Cert::new(CertKind::TlsLink, &[9; 32], EXPIRES, &key(1));
    let cert = Ed25519Cert::parse(cert.as_bytes()).unwrap();
    let verify = |kind, signer, now| cert.verify(kind, &key(signer).id(), now);
    let too_late = EXPIRES + SignedDuration::from_secs(1);
    assert_eq!(verify(CertKind::TlsLink, 1, EXPIRES), Ok([9; 32]));
    assert!(matches!(verify(CertKind::TlsLink, 1, too_late), Err(Error::Expired { .. })));
    assert!(matches!(verify(CertKind::TlsLink, 2, NOW), Err(Error::BadSignature(_))));
    assert!(matches!(verify(CertKind::Authentication, 1, NOW), Err(Error::WrongSubject(_))));
}

#[test]
fn cross_certificates_name_one_identity() {
    let (id, other) = (key(1).id(), key(2).id());
    let rsa = RsaCrossCert::new(&RSA, &id, EXPIRES);
    assert_eq!(rsa.verify(RSA.public(), &id, NOW), Ok(()));
    assert!(rsa.verify(RSA.public(), &other, NOW).is_err());
    assert!(rsa.verify(RSA.public(), &id, Timestamp::MAX).is_err());

    let tap = sign_tap_crosscert(&RSA, &RsaId([3; 20]), &id);
    assert_eq!(verify_tap_crosscert(RSA.public(), &RsaId([3; 20]), &id, &tap), Ok(()));
    assert!(verify_tap_crosscert(RSA.public(), &RsaId([3; 20]), &other, &tap).is_err());

    for secret in (0..4).map(|byte| [byte; 32]) {
        let public = MontgomeryPoint::mul_base_clamped(secret).0;
        let mut ntor = NtorCrossCert::new(&secret, &id, EXPIRES);
        assert_eq!(ntor.verify(&public, &id, NOW), Ok(()));
        assert!(ntor.verify(&public, &other, NOW).is_err());
        ntor.sign_bit ^= true;
        assert!(ntor.verify(&public, &id, NOW).is_err());
    }
}

#[test]
fn rsa_keys_survive_their_encodings_even_in_1970() {
    assert_eq!(RsaKeyPair::from_der(&RSA.to_der()).unwrap().public(), RSA.public());
    for now in [NOW, Timestamp::UNIX_EPOCH] {
        let x509 = RSA.x509_certificate(RSA.public(), now, EXPIRES);
        assert_eq!(RsaPublicKey::from_x509(&x509).as_ref(), Ok(RSA.public()));
    }
}

#[test]
fn fingerprints_are_read_as_tor_prints_them() {
    let grouped = format!("${}", ["abab"; 10].join(" "));
    assert_eq!(grouped.parse(), Ok(RsaId([0xab; 20])));
    assert!("abab".parse::<RsaId>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn names_survive_their_text(short: [u8; 20], long: [u8; 32]) {
        prop_assert_eq!(RsaId(short).to_string().parse(), Ok(RsaId(short)));
        prop_assert_eq!(Ed25519Id(long).to_string().parse(), Ok(Ed25519Id(long)));
        prop_assert_eq!(PqId(long).to_string().parse(), Ok(PqId(long)));
        prop_assert!(Ed25519Id(long).to_string().parse::<PqId>().is_err());
    }

    #[test]
    fn a_changed_certificate_is_refused(bit: Index, cut: Index) {
        let signing = SigningKey::generate(&key(1), EXPIRES, &mut StdRng::seed_from_u64(2));
        let verify = |bytes: &[u8]| Ed25519Cert::parse(bytes)?.verify_signing_key(NOW);
        let bytes = signing.cert.as_bytes();
        prop_assert_eq!(verify(bytes), Ok((key(1).id(), signing.key.id())));
        prop_assert!(verify(&flipped(bytes, bit)).is_err());
        prop_assert!(verify(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn a_changed_cross_certificate_is_refused(bit: Index, cut: Index) {
        static CERT: LazyLock<RsaCrossCert> =
            LazyLock::new(|| RsaCrossCert::new(&RSA, &key(1).id(), EXPIRES));
        let verify =
            |bytes: &[u8]| RsaCrossCert::parse(bytes)?.verify(RSA.public(), &key(1).id(), NOW);
        let bytes = CERT.as_bytes();
        prop_assert!(verify(&flipped(bytes, bit)).is_err());
        prop_assert!(verify(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn a_changed_x509_certificate_gives_an_error_or_a_usable_key(bit: Index, cut: Index) {
        static CERT: LazyLock<Vec<u8>> =
            LazyLock::new(|| RSA.x509_certificate(RSA.public(), NOW, EXPIRES));
        if let Ok(key) = RsaPublicKey::from_x509(&flipped(&CERT, bit)) {
            prop_assert!(key.verify(&[0; 32], &[1; 128]).is_err());
        }
        prop_assert!(RsaPublicKey::from_x509(&CERT[..cut.index(CERT.len())]).is_err());
    }
}
