//! A throw-away certificate authority for any signature scheme; rcgen knows too few of them.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm};
use rustls::sign::CertifiedKey;

use super::schemes::{Key, Scheme};

const NAME: &str = "pqntor-studies CA";

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OCTET_STRING: u8 = 0x04;
const OBJECT_ID: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const DNS_NAME: u8 = 0x82;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;

const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const SUBJECT_ALT_NAME: &[u8] = &[0x55, 29, 17];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 29, 19];

pub struct Authority {
    key: Key,
    pub certificate: CertificateDer<'static>,
}

impl Authority {
    pub fn new(scheme: &'static Scheme) -> anyhow::Result<Self> {
        let key = scheme.generate()?;
        let is_authority = der(SEQUENCE, &[&der(BOOLEAN, &[&[0xff]])]);
        let certificate = certify(&key, NAME, &key, extension(BASIC_CONSTRAINTS, &is_authority))?;
        Ok(Self { key, certificate })
    }

    /// A fresh key of the authority's scheme, certified for the host `name`.
    pub fn issue(&self, name: &str) -> anyhow::Result<Arc<CertifiedKey>> {
        let key = self.key.scheme.generate()?;
        let names = der(SEQUENCE, &[&der(DNS_NAME, &[name.as_bytes()])]);
        let certificate = certify(&self.key, name, &key, extension(SUBJECT_ALT_NAME, &names))?;
        Ok(Arc::new(CertifiedKey::new(vec![certificate], Arc::new(key))))
    }
}

/// RFC 5280, 4.1. The certificate never expires, so a board with no clock can run the study.
fn certify(
    issuer: &Key,
    name: &str,
    subject: &Key,
    extension: Vec<u8>,
) -> anyhow::Result<CertificateDer<'static>> {
    let algorithm = der(SEQUENCE, &[&issuer.scheme.signature_alg_id()]);
    let (from, until) = (der(UTC_TIME, &[b"700101000000Z"]), b"99991231235959Z");
    let key_algorithm = der(SEQUENCE, &[&subject.scheme.public_key_alg_id()]);
    let fields = [
        der(VERSION, &[&der(INTEGER, &[&[2]])]),
        der(INTEGER, &[&[1], &rand::random::<[u8; 15]>()]),
        algorithm.clone(),
        distinguished_name(NAME),
        der(SEQUENCE, &[&from, &der(GENERALIZED_TIME, &[until])]),
        distinguished_name(name),
        der(SEQUENCE, &[&key_algorithm, &bits(&subject.pair.public)]),
        der(EXTENSIONS, &[&der(SEQUENCE, &[&extension])]),
    ];
    let body = der(SEQUENCE, &[&fields.concat()]);
    Ok(der(SEQUENCE, &[&body, &algorithm, &bits(&issuer.pair.sign(&body)?)]).into())
}

fn distinguished_name(name: &str) -> Vec<u8> {
    let (kind, value) = (der(OBJECT_ID, &[COMMON_NAME]), der(UTF8_STRING, &[name.as_bytes()]));
    der(SEQUENCE, &[&der(SET, &[&der(SEQUENCE, &[&kind, &value])])])
}

fn extension(id: &[u8], value: &[u8]) -> Vec<u8> {
    der(SEQUENCE, &[&der(OBJECT_ID, &[id]), &der(OCTET_STRING, &[value])])
}

fn bits(bytes: &[u8]) -> Vec<u8> {
    der(BIT_STRING, &[&[0], bytes])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let digits = content.len().to_be_bytes();
    let digits = &digits[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        len @ ..0x80 => [&[tag, len as u8], &content[..]].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, &content].concat(),
    }
}
