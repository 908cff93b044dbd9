//! Descriptors say what the operator set, and each signature is needed.

use pqntor_identity::{CertKind, Ed25519Cert};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::*;
use crate::writer::{Writer, base64};

fn check(text: &str) -> Result<Descriptor, Error> {
    UnverifiedDescriptor::parse(text)?.verify()
}

/// Adds Tor's two signatures, as someone could who has broken RSA and Ed25519.
fn with_classical_signatures(node: &Node, body: &str) -> String {
    let signed = format!("Tor router descriptor signature v1{body}router-sig-ed25519 ");
    let mut out = Writer(body.into());
    out.line("router-sig-ed25519", base64(&node.signing.key.sign(&Sha256::digest(signed))));
    let signature = node.rsa.sign(&Sha1::digest(&out.line("router-signature", "").0));
    out.object("SIGNATURE", &signature);
    out.0
}

/// A descriptor as stock tor makes it, with no PQ item.
pub fn stock(node: &Node) -> String {
    with_classical_signatures(node, before(node.descriptor().text(), "pq-onion-key"))
}

fn forged(signature: &'static str) -> Error {
    Error::Forged { document: "descriptor", signature }
}

#[test]
fn a_descriptor_carries_the_profile_and_the_keys() {
    let node = &NODES[0];
    let exit = ExitOptions { ipv6: true, reject_private: true, ..ExitOptions::default() };
    let profile = Profile {
        addresses: vec!["[2001:db8::1]:443".parse().unwrap(), "192.0.2.1:9001".parse().unwrap()],
        family: vec![NODES[1].rsa.public().id()],
        policy: "accept *:443, reject *:*".parse::<ExitPolicy>().unwrap().for_exit(&exit),
        observed_bandwidth: Some(7000),
        ..node.profile()
    };
    let descriptor = profile.sign(node.keys(), NOW, 0).unwrap();
    assert!(descriptor.text().contains("\nbandwidth 1000000 1000000 7000\n"));
    assert_eq!(descriptor.addresses, [profile.addresses[1], profile.addresses[0]]);
    assert_eq!(descriptor.pq_id, Some(node.hybrid.public().id()));
    assert_eq!(descriptor.protocols, Protocols::ours());

    let micro = Microdescriptor::of(&descriptor, true).unwrap();
    assert_eq!(&micro.onion_keys, node.onion.public());
    assert_eq!(micro.family, [format!("${}", profile.family[0])]);
    assert!(micro.text().contains("\np accept 443\np6 accept 443\n"));
}

#[test]
fn an_ipv6_address_that_leads_nowhere_is_passed_over() {
    let (node, honest) = (&NODES[0], NODES[0].descriptor());
    let body = before(honest.text(), "pq-onion-key");
    let body = body.replacen("\nplatform ", "\nor-address [::]:5001\nplatform ", 1);
    assert!(body.contains("[::]"));
    assert_eq!(check(&with_classical_signatures(node, &body)).unwrap().addresses, honest.addresses);
}

#[test]
fn a_family_certificate_counts_only_if_its_key_made_it_for_this_relay() {
    let [node, other, family, _] = &*NODES;
    let key = family.hybrid.ed25519();
    let cert = |kind, member: &Node, expires| {
        Ed25519Cert::new(kind, &member.hybrid.ed25519().id().0, expires, key).as_bytes().to_vec()
    };
    let with = |certs: &[&[u8]]| {
        let mut out = Writer(before(node.descriptor().text(), "pq-onion-key").into());
        for cert in certs {
            out.line("family-cert", "").object("FAMILY CERT", cert);
        }
        check(&with_classical_signatures(node, &out.0))
    };
    let good = cert(CertKind::Family, node, NOW + hours(720));
    let micro = Microdescriptor::of(&with(&[&good, &good]).unwrap(), false).unwrap();
    assert_eq!(micro.family_ids, [format!("ed25519:{}", key.id())]);

    let mut unsigned = good.clone();
    *unsigned.last_mut().unwrap() ^= 1;
    for bad in [
        unsigned,
        cert(CertKind::Family, other, NOW + hours(720)),
        cert(CertKind::Signing, node, NOW + hours(720)),
        cert(CertKind::Family, node, NOW - hours(2)),
    ] {
        assert_eq!(with(&[&good, &bad]).unwrap_err(), forged("family certificate"));
    }
}

#[test]
fn contact_info_cannot_add_a_line() {
    let node = &NODES[0];
    let profile = Profile { contact: Some("Zoë\naccept *:*".into()), ..node.profile() };
    let descriptor = profile.sign(node.keys(), NOW, 0).unwrap();
    assert!(descriptor.text().contains("\ncontact Zoë accept *:*\n"));
    assert!(!descriptor.policy.may_allow_port(80));
}

#[test]
fn the_longest_standard_policy_fits_and_a_huge_one_is_explained() {
    let node = &NODES[0];
    let exit =
        ExitOptions { ipv6: true, reject_private: true, reduced: true, ..Default::default() };
    let profile = Profile { policy: ExitPolicy::default().for_exit(&exit), ..node.profile() };
    assert!(profile.sign(node.keys(), NOW, 0).is_ok());

    let rules: String = (1..500).map(|port| format!("accept 192.0.2.1:{port},")).collect();
    let profile = Profile { policy: rules.parse().unwrap(), ..profile };
    assert!(profile.sign(node.keys(), NOW, 0).unwrap_err().to_string().contains("ExitPolicy"));
}

#[test]
fn a_stock_upload_has_no_pq_identity_and_its_extra_info_is_dropped() {
    let text = stock(&NODES[0]);
    let descriptor = check(&format!("{text}\nextra-info relay0 AB\npublished x\n")).unwrap();
    assert_eq!((descriptor.text(), descriptor.pq_id), (&*text, None));
}

#[test]
fn classical_keys_alone_cannot_change_a_pq_descriptor() {
    let node = &NODES[0];
    let descriptor = node.descriptor();
    let body = before(descriptor.text(), "router-sig-ed25519");
    assert!(check(&with_classical_signatures(node, body)).is_ok());

    let key = |text: &str| {
        before(text, "pq-identity-key")[before(text, "pq-onion-key").len()..].to_owned()
    };
    let swapped = body.replace(&key(body), &key(NODES[1].descriptor().text()));
    let refusal = |body: &str| check(&with_classical_signatures(node, body)).unwrap_err();
    assert_eq!(refusal(&swapped), forged("post-quantum signature"));
    assert!(matches!(refusal(before(body, "pq-signature")), Error::Malformed(_)));
    assert!(matches!(refusal(&format!("{body}accept *:*\n")), Error::Malformed(_)));
}

#[test]
fn each_key_must_vouch_for_the_descriptor() {
    let [node, other, ..] = &*NODES;
    let sign = |keys| node.profile().sign(keys, NOW, 0).unwrap_err();
    let (signing, signing_cert) = (&other.signing.key, &other.signing.cert);
    assert_eq!(sign(DescriptorKeys { signing, ..node.keys() }), forged("Ed25519 signature"));
    let keys = DescriptorKeys { signing, signing_cert, ..node.keys() };
    assert_eq!(sign(keys), forged("signing key certificate"));

    let text = stock(node);
    assert_eq!(check(&text.replace("relay0", "relay9")).unwrap_err(), forged("RSA signature"));
    let body = before(&text, "router-sig-ed25519");
    let swapped = |from: &str, to: &str| {
        assert!(body.contains(from));
        check(&with_classical_signatures(node, &body.replace(from, to))).unwrap_err()
    };
    let ntor = |node: &Node| base64(node.onion.public().ntor());
    assert_eq!(swapped(&ntor(node), &ntor(other)), forged("onion key cross-certificate"));
    let tap = |node: &Node| Writer::default().rsa_key("onion-key", node.tap.public()).0.clone();
    assert_eq!(swapped(&tap(node), &tap(other)), forged("TAP key cross-certificate"));
}

#[test]
fn an_out_of_range_ml_kem_key_is_refused() {
    let mut out = Writer("onion-key\n".into());
    out.line("ntor-onion-key", base64(&[9; 32])).line("id ed25519", base64(&[9; 32]));
    out.line("pq-onion-key", "Future-KEM").object("PQ ONION KEY", &[0xff; 800]);
    assert!(Microdescriptor::parse(&out.0).is_ok());
    let text = out.0.replace("Future-KEM", "ML-KEM-512");
    assert_eq!(
        Microdescriptor::parse(&text).unwrap_err(),
        Error::Malformed("pq-onion-key is invalid".into())
    );
}
