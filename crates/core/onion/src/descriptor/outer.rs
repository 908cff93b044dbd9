//! The signed layer, which the relay that stores a descriptor checks (rend-spec-v3, [DESC-OUTER]).

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Section, Writer, items};
use pqntor_identity::{CertKind, Ed25519Cert, Ed25519Id, Ed25519KeyPair};

use super::cipher::OVERHEAD;
use super::error::DescriptorError;
use crate::blinding::BlindedKey;

/// The most bytes in a descriptor. Tor refuses 50,000.
pub const MAX_DESCRIPTOR_LEN: usize = 49_999;

/// A descriptor that is signed under its blinded key, and still encrypted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedDescriptor {
    blinded_key: BlindedKey,
    revision: u64,
    lifetime: Duration,
    expires: Timestamp,
    pub(super) signing_key: Ed25519Id,
    pub(super) superencrypted: Vec<u8>,
}

pub(super) const CERT_LABEL: &str = "ED25519 CERT";
pub(super) const CERT_LIFETIME: SignedDuration = SignedDuration::from_hours(54);
const LIFETIME_MINUTES: u64 = 180;
const MAX_LIFETIME_MINUTES: u64 = 720;
const SIGNATURE_PREFIX: &str = "Tor onion service descriptor sig v3";
/// The keyword, a space, and 64 bytes in base64 without padding.
const SIGNATURE_LINE_LEN: usize = "signature ".len() + 86;

impl SealedDescriptor {
    /// Checks the size, the form, the certificate and the signature.
    pub fn parse(bytes: &[u8], now: Timestamp) -> Result<Self, DescriptorError> {
        let text =
            str::from_utf8(bytes).map_err(|_| DescriptorError::malformed("it is not text"))?;
        let completed;
        let text = if text.ends_with('\n') || text.len() > MAX_DESCRIPTOR_LEN {
            text
        } else {
            completed = format!("{text}\n");
            &completed
        };
        let items = items(text, "hs-descriptor", MAX_DESCRIPTOR_LEN)?;
        let section = Section(&items);
        if section.one("hs-descriptor")?.value::<u32>()? != 3 {
            return Err(DescriptorError::malformed("its version is not 3"));
        }
        let minutes: u64 = section.one("descriptor-lifetime")?.value()?;
        if minutes > MAX_LIFETIME_MINUTES {
            return Err(DescriptorError::malformed("its lifetime is over 12 hours"));
        }
        let revision = section.one("revision-counter")?.value()?;
        let superencrypted = section.one("superencrypted")?.object(&["MESSAGE"])?;
        if superencrypted.len() <= OVERHEAD {
            return Err(DescriptorError::malformed("it has no contents"));
        }
        let signature = section.closing("signature", 0)?;
        // Nothing signs this line. Padded or added to, it would spoil a stored copy for stock tor.
        if text[signature.start..].trim_end_matches('\n').len() != SIGNATURE_LINE_LEN {
            return Err(signature.invalid().into());
        }
        let cert = section.one("descriptor-signing-key-cert")?.object(&[CERT_LABEL])?;
        let cert = Ed25519Cert::parse(&cert)?;
        let blinded = cert.named_signer();
        let blinded = blinded.ok_or_else(|| DescriptorError::malformed("it has no blinded key"))?;

        let signing_key = Ed25519Id(cert.verify(CertKind::OnionSigning, &blinded, now)?);
        signing_key.verify(&signed(&text[..signature.start]), &signature.base64::<64>(0)?)?;
        Ok(Self {
            blinded_key: BlindedKey(blinded.0),
            revision,
            lifetime: Duration::from_mins(minutes),
            expires: cert.expires(),
            signing_key,
            superencrypted,
        })
    }

    /// The name to store it under.
    pub fn blinded_key(&self) -> BlindedKey {
        self.blinded_key
    }

    /// Of two descriptors with one blinded key, that with the higher revision is the newer.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// How long to keep it after it has arrived: at most 12 hours.
    pub fn lifetime(&self) -> Duration {
        self.lifetime
    }

    /// When its certificate ends.
    pub fn expires(&self) -> Timestamp {
        self.expires
    }
}

pub(super) fn write(
    blinded: &Ed25519KeyPair,
    signer: &Ed25519KeyPair,
    revision: u64,
    superencrypted: &[u8],
    now: Timestamp,
) -> Result<String, DescriptorError> {
    let expires = now.checked_add(CERT_LIFETIME).unwrap_or(Timestamp::MAX);
    let cert = Ed25519Cert::new(CertKind::OnionSigning, &signer.id().0, expires, blinded);
    let mut writer = Writer::default();
    writer.line("hs-descriptor", 3).line("descriptor-lifetime", LIFETIME_MINUTES);
    writer.line("descriptor-signing-key-cert", "").object(CERT_LABEL, cert.as_bytes());
    writer.line("revision-counter", revision);
    writer.line("superencrypted", "").object("MESSAGE", superencrypted);
    let signature = signer.sign(&signed(&writer.0));
    writer.line("signature", STANDARD_NO_PAD.encode(signature));
    (writer.0.len() <= MAX_DESCRIPTOR_LEN).then_some(writer.0).ok_or(DescriptorError::TooLarge)
}

fn signed(text: &str) -> Vec<u8> {
    [SIGNATURE_PREFIX, text].concat().into()
}
