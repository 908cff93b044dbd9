//! The X.509 certificates of Tor's links, which only carry an RSA key from one side to the other.

use jiff::Timestamp;
use jiff::tz::Offset;
use rcgen::{CertificateParams, DistinguishedName, DnType, Issuer, SignatureAlgorithm};
use rsa::Pkcs1v15Sign;
use rsa::pkcs8::SubjectPublicKeyInfoRef;
use rsa::pkcs8::der::asn1::AnyRef;
use rsa::pkcs8::der::{Decode, Tag, Tagged};
use sha2::{Digest, Sha256};

use crate::{Error, RsaKeyPair, RsaPublicKey};

impl RsaKeyPair {
    /// Certifies `subject` from the start of the day of `from` to the start of the day of `until`.
    pub fn x509_certificate(
        &self,
        subject: &RsaPublicKey,
        from: Timestamp,
        until: Timestamp,
    ) -> Vec<u8> {
        let day = |time| {
            let date = Offset::UTC.to_datetime(time).date();
            rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
        };
        let mut params = named_after(subject);
        params.not_before = day(from);
        params.not_after = day(until);
        let issuer = Issuer::new(named_after(self.public()), Signer(self));
        let certificate = params.signed_by(&Subject(subject), &issuer);
        certificate.expect("these parameters are valid").der().to_vec()
    }
}

impl RsaPublicKey {
    /// Takes the subject's key out of an X.509 certificate, and vouches for nothing.
    pub fn from_x509(certificate: &[u8]) -> Result<Self, Error> {
        let der = subject_key(certificate).ok_or(Error::Malformed("X.509 certificate"))?;
        Self::from_der(der)
    }
}

fn subject_key(certificate: &[u8]) -> Option<&[u8]> {
    let parts = Vec::<AnyRef>::from_der(certificate).ok()?;
    let fields: Vec<AnyRef> = parts.first()?.decode_as().ok()?;
    // The algorithm, issuer, validity and subject are the sequences before it.
    let info = fields.into_iter().filter(|field| field.tag() == Tag::Sequence).nth(4)?;
    info.decode_as::<SubjectPublicKeyInfoRef>().ok()?.subject_public_key.as_bytes()
}

/// Like tor's, the name is a meaningless host name.
fn named_after(key: &RsaPublicKey) -> CertificateParams {
    let label = hex::encode(&Sha256::digest(key.der())[..6]);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, format!("www.{label}.net"));
    params
}

struct Subject<'a>(&'a RsaPublicKey);

struct Signer<'a>(&'a RsaKeyPair);

impl rcgen::PublicKeyData for Subject<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_RSA_SHA256
    }
}

impl rcgen::PublicKeyData for Signer<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.public().der()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_RSA_SHA256
    }
}

impl rcgen::SigningKey for Signer<'_> {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(self.0.sign_padded(Pkcs1v15Sign::new::<Sha256>(), &Sha256::digest(message)))
    }
}
