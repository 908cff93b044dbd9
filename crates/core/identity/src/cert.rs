//! Tor's Ed25519 certificates (cert-spec, section 2.1).

use jiff::Timestamp;

use crate::{Ed25519Id, Ed25519KeyPair, Error};

/// What a certificate is for. The value is its type on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum CertKind {
    /// The identity key certifies the signing key.
    Signing = 4,
    /// The signing key certifies the SHA-256 of the TLS certificate.
    TlsLink = 5,
    /// The signing key certifies the key that signs AUTHENTICATE cells.
    Authentication = 6,
    /// An onion service's blinded key certifies the key that signs its descriptor.
    OnionSigning = 8,
    /// That key certifies the service's authentication key at an introduction point.
    IntroAuthentication = 9,
    /// The X25519 onion key certifies the identity key.
    NtorCross = 10,
    /// A descriptor's signing key certifies the service's encryption key at an introduction point.
    IntroEncryption = 11,
    /// The key of an operator's family of relays certifies one member's identity key.
    Family = 12,
}

/// A well-formed certificate. Only [`Self::verify`] gives out the key that it certifies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ed25519Cert {
    bytes: Vec<u8>,
    kind: u8,
    expires: Timestamp,
    subject: [u8; 32],
    signer: Option<Ed25519Id>,
}

const VERSION: u8 = 1;
const SIGNED_WITH_KEY: u8 = 4;
const AFFECTS_VALIDATION: u8 = 1;
const SIGNATURE_LEN: usize = 64;

impl Ed25519Cert {
    /// Certifies `subject` until `expires`, rounded up to the hour.
    pub fn new(
        kind: CertKind,
        subject: &[u8; 32],
        expires: Timestamp,
        signer: &Ed25519KeyPair,
    ) -> Self {
        let named = kind.names_signer().then(|| signer.id());
        let hours = encode_hours(expires);
        let mut bytes = vec![VERSION, kind as u8];
        bytes.extend(hours);
        bytes.push(kind.subject_type());
        bytes.extend(subject);
        bytes.push(named.is_some().into());
        if let Some(named) = named {
            bytes.extend([0, 32, SIGNED_WITH_KEY, 0]);
            bytes.extend(named.0);
        }
        bytes.extend(signer.sign(&bytes));
        Self {
            bytes,
            kind: kind as u8,
            expires: decode_hours(hours),
            subject: *subject,
            signer: named,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Self::decode(bytes).ok_or(Error::Malformed("Ed25519 certificate"))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn expires(&self) -> Timestamp {
        self.expires
    }

    /// The key that the certificate claims to be signed by, if it names one.
    pub fn named_signer(&self) -> Option<Ed25519Id> {
        self.signer
    }

    /// Checks the kind, signature and time, and returns the certified key or digest.
    pub fn verify(
        &self,
        kind: CertKind,
        signer: &Ed25519Id,
        now: Timestamp,
    ) -> Result<[u8; 32], Error> {
        let what = kind.name();
        if self.kind != kind as u8 {
            return Err(Error::WrongSubject(what));
        }
        let (body, signature) = self.bytes.split_at(self.bytes.len() - SIGNATURE_LEN);
        if self.signer.is_some_and(|named| named != *signer)
            || signer.verify(body, signature).is_err()
        {
            return Err(Error::BadSignature(what));
        }
        check_expiry(what, self.expires, now)?;
        Ok(self.subject)
    }

    /// Checks a signing certificate against the identity that it names, and returns that
    /// identity and then the signing key.
    pub fn verify_signing_key(&self, now: Timestamp) -> Result<(Ed25519Id, Ed25519Id), Error> {
        let identity = self.signer.ok_or(Error::Malformed(CertKind::Signing.name()))?;
        Ok((identity, Ed25519Id(self.verify(CertKind::Signing, &identity, now)?)))
    }

    /// Checks that the family key which it names certifies `member`, and returns that key.
    pub fn verify_family(&self, member: &Ed25519Id, now: Timestamp) -> Result<Ed25519Id, Error> {
        let what = CertKind::Family.name();
        let family = self.signer.ok_or(Error::Malformed(what))?;
        let subject = self.verify(CertKind::Family, &family, now)?;
        (subject == member.0).then_some(family).ok_or(Error::WrongSubject(what))
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, _) = bytes.split_last_chunk::<SIGNATURE_LEN>()?;
        let (&[version, kind], rest) = body.split_first_chunk()?;
        let (&hours, rest) = rest.split_first_chunk()?;
        // The subject's type is skipped: tor before 0.4.5 wrote 1 there whatever it certified.
        let (&subject, rest) = rest.get(1..)?.split_first_chunk()?;
        let (&extensions, mut rest) = rest.split_first()?;
        let mut signer = None;
        for _ in 0..extensions {
            let (&[high, low, extension, flags], tail) = rest.split_first_chunk()?;
            let (data, tail) = tail.split_at_checked(u16::from_be_bytes([high, low]).into())?;
            match extension {
                SIGNED_WITH_KEY if signer.is_some() => return None,
                SIGNED_WITH_KEY => signer = Some(Ed25519Id(data.try_into().ok()?)),
                _ if flags & AFFECTS_VALIDATION != 0 => return None,
                _ => {}
            }
            rest = tail;
        }
        let expires = decode_hours(hours);
        (version == VERSION && rest.is_empty()).then(|| Self {
            bytes: bytes.to_vec(),
            kind,
            expires,
            subject,
            signer,
        })
    }
}

impl CertKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Signing => "signing key certificate",
            Self::TlsLink => "TLS link certificate",
            Self::Authentication => "authentication key certificate",
            Self::NtorCross => "ntor onion key cross-certificate",
            Self::Family => "family certificate",
            Self::OnionSigning => "descriptor signing key certificate",
            Self::IntroAuthentication => "introduction point's authentication key certificate",
            Self::IntroEncryption => "introduction point's encryption key certificate",
        }
    }

    /// Tor demands the signer's key in some kinds, and wants it in no other.
    fn names_signer(self) -> bool {
        !matches!(self, Self::TlsLink | Self::Authentication | Self::NtorCross)
    }

    fn subject_type(self) -> u8 {
        const ED25519_KEY: u8 = 1;
        const X509_DIGEST: u8 = 3;
        if self == Self::TlsLink { X509_DIGEST } else { ED25519_KEY }
    }
}

pub(crate) fn encode_hours(time: Timestamp) -> [u8; 4] {
    let hours = u64::try_from(time.as_second()).unwrap_or(0).div_ceil(3600);
    u32::try_from(hours).unwrap_or(u32::MAX).to_be_bytes()
}

pub(crate) fn decode_hours(hours: [u8; 4]) -> Timestamp {
    Timestamp::from_second(i64::from(u32::from_be_bytes(hours)) * 3600).unwrap_or(Timestamp::MAX)
}

pub(crate) fn check_expiry(what: &'static str, at: Timestamp, now: Timestamp) -> Result<(), Error> {
    if now > at { Err(Error::Expired { what, at }) } else { Ok(()) }
}
