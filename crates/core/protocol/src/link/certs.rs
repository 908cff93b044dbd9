//! CERTS cells: the chain from a relay's identities to the key that it uses on a link.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use pqntor_cell::Command;
use pqntor_identity::{
    CertKind, Ed25519Cert, Ed25519Id, Ed25519KeyPair, HybridKeyPair, RsaCrossCert, RsaKeyPair,
    RsaPublicKey, SigningKey,
};
use rand::CryptoRng;
use sha2::{Digest, Sha256};

use super::{Error, Peer};

/// All that a relay needs to prove its identities on links, until it expires.
pub struct Credentials {
    pub(super) names: Names,
    pub(super) identity: Arc<HybridKeyPair>,
    pub(super) authentication: Ed25519KeyPair,
    signing: Arc<SigningKey>,
    x509: Vec<u8>,
    cross: RsaCrossCert,
    expires: Timestamp,
}

/// A relay's identities, in the forms that the handshake uses.
#[derive(Clone, Copy)]
pub(super) struct Names {
    pub(super) ids: Peer,
    /// The SHA-256 of the RSA identity key.
    pub(super) rsa_digest: [u8; 32],
}

const RSA_IDENTITY: u8 = 2;
const RSA_CROSS: u8 = 7;

impl Credentials {
    /// Makes a new authentication key. All RSA signing happens here, and none on a peer's demand.
    pub fn new(
        rsa: &RsaKeyPair,
        identity: Arc<HybridKeyPair>,
        signing: Arc<SigningKey>,
        now: Timestamp,
        expires: Timestamp,
        rng: &mut impl CryptoRng,
    ) -> Self {
        let mut names = Names::new(rsa.public(), identity.public().ed25519());
        names.ids.pq = Some(identity.public().id());
        // X.509 dates are rounded down to the day.
        let until = expires.checked_add(SignedDuration::from_hours(24)).unwrap_or(expires);
        Self {
            authentication: Ed25519KeyPair::generate(rng),
            x509: rsa.x509_certificate(rsa.public(), now, until),
            cross: RsaCrossCert::new(rsa, &names.ids.ed25519, expires),
            names,
            identity,
            signing,
            expires,
        }
    }

    /// A CERTS body whose chain ends in a certificate of `kind` for `subject`.
    pub(super) fn certs(&self, kind: CertKind, subject: &[u8; 32]) -> Vec<u8> {
        let last = Ed25519Cert::new(kind, subject, self.expires, &self.signing.key);
        let certs = [
            (RSA_IDENTITY, &self.x509[..]),
            (CertKind::Signing as u8, self.signing.cert.as_bytes()),
            (kind as u8, last.as_bytes()),
            (RSA_CROSS, self.cross.as_bytes()),
        ];
        let mut body = vec![certs.len() as u8];
        for (kind, cert) in certs {
            body.push(kind);
            body.extend(u16::try_from(cert.len()).expect("our own are short").to_be_bytes());
            body.extend(cert);
        }
        body
    }
}

/// Checks a CERTS body, and returns whose it is and what its certificate of `kind` certifies.
pub(super) fn verify(
    body: &[u8],
    kind: CertKind,
    now: Timestamp,
) -> Result<(Names, [u8; 32]), Error> {
    let certs = parse(body).ok_or(Error::Malformed(Command::CERTS))?;
    let get = |kind| find(&certs, kind).ok_or(Error::MissingCertificate(kind));
    // The cross-certificate proves all that the X.509 self-signature would.
    let rsa = RsaPublicKey::from_x509(get(RSA_IDENTITY)?)?;
    if rsa.bits() != 1024 {
        return Err(pqntor_identity::Error::Malformed("RSA identity, not of 1,024 bits").into());
    }
    let cross = RsaCrossCert::parse(get(RSA_CROSS)?)?;
    let signing = Ed25519Cert::parse(get(CertKind::Signing as u8)?)?;
    let last = Ed25519Cert::parse(get(kind as u8)?)?;

    let (identity, signing_key) = signing.verify_signing_key(now)?;
    cross.verify(&rsa, &identity, now)?;
    Ok((Names::new(&rsa, identity), last.verify(kind, &signing_key, now)?))
}

impl Names {
    fn new(rsa: &RsaPublicKey, ed25519: Ed25519Id) -> Self {
        let ids = Peer { rsa: rsa.id(), ed25519, pq: None };
        Self { ids, rsa_digest: Sha256::digest(rsa.der()).into() }
    }
}

fn parse(body: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let (&count, mut rest) = body.split_first()?;
    let mut certs = Vec::new();
    for _ in 0..count {
        let (&[kind, high, low], tail) = rest.split_first_chunk()?;
        let (cert, tail) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        if find(&certs, kind).is_some() {
            return None;
        }
        certs.push((kind, cert));
        rest = tail;
    }
    Some(certs)
}

fn find<'a>(certs: &[(u8, &'a [u8])], wanted: u8) -> Option<&'a [u8]> {
    certs.iter().find_map(|&(kind, cert)| (kind == wanted).then_some(cert))
}
