//! The innermost layer: what a service tells its clients (rend-spec-v3, [HS-DESC-SECOND-LAYER]).

use std::num::NonZeroU8;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use curve25519_dalek::MontgomeryPoint;
use jiff::Timestamp;
use pqntor_cell::Reader;
use pqntor_directory::{Item, Section, Writer, items};
use pqntor_handshake::ServicePublicKey;
use pqntor_identity::{CertKind, Ed25519Cert, Ed25519Id, Ed25519KeyPair};

use super::error::DescriptorError;
use super::outer::{CERT_LABEL, CERT_LIFETIME, MAX_DESCRIPTOR_LEN};
use crate::address::Address;
use crate::commitment::PqKey;
use crate::contact::{Contact, IntroPoint, LinkSpecifiers};

/// The most introduction points in a descriptor, as in tor.
pub const MAX_INTRO_POINTS: usize = 20;

/// A descriptor's contents.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// May be empty. Those that are malformed are left out, as tor does.
    pub intro_points: Vec<IntroPoint>,
    /// The service offers congestion control, with a SENDME after this many cells. Never 0.
    pub sendme_increment: Option<u8>,
    /// The service does not hide its own location.
    pub single_onion: bool,
    /// A stock service has none.
    pub pq_key: Option<PqKey>,
}

/// The handshake type that every service must list.
const NTOR: &str = "2";
/// The version of FlowCtrl that is congestion control.
const CONGESTION_CONTROL: u32 = 2;
const PQ_SCHEME: &str = "ML-KEM-768";
const PQ_LABEL: &str = "PQ ONION KEY";

impl Descriptor {
    /// Reads the decrypted inner layer, whose certificates `signer` must have made.
    ///
    /// This is the last step of [`SealedDescriptor::open`](super::SealedDescriptor::open), which a
    /// fuzzer could not reach through the encryption. By itself it does not show who wrote `text`.
    pub fn parse_inner(
        text: &str,
        address: &Address,
        signer: &Ed25519Id,
        now: Timestamp,
    ) -> Result<Self, DescriptorError> {
        let items = items(text, "create2-formats", MAX_DESCRIPTOR_LEN)?;
        let mut sections =
            items.chunk_by(|_, next| next.keyword != "introduction-point").map(Section);
        let head = sections.next().expect("a document has its first item");
        let points: Vec<_> = sections.collect();
        if points.len() > MAX_INTRO_POINTS {
            return Err(DescriptorError::malformed("it has over 20 introduction points"));
        }
        if !head.one("create2-formats")?.words().any(|format| format == NTOR) {
            return Err(DescriptorError::malformed("create2-formats lacks ntor"));
        }
        let flow_control = head.optional("flow-control")?;
        Ok(Self {
            sendme_increment: flow_control.map(read_flow_control).transpose()?.flatten(),
            single_onion: head.optional("single-onion-service")?.is_some(),
            pq_key: read_pq_key(head, address)?,
            intro_points: points
                .into_iter()
                .filter_map(|section| read_point(section, signer, now).ok())
                .collect(),
        })
    }

    pub(super) fn write(&self, signer: &Ed25519KeyPair, now: Timestamp) -> String {
        let mut writer = Writer::default();
        writer.line("create2-formats", NTOR);
        if self.single_onion {
            writer.line("single-onion-service", "");
        }
        if let Some(increment) = self.sendme_increment {
            writer.line("flow-control", format_args!("1-2 {increment}"));
        }
        if let Some(pq_key) = &self.pq_key {
            writer.line("pq-onion-key", PQ_SCHEME).object(PQ_LABEL, pq_key.key().as_bytes());
            if let Some(base) = pq_key.base() {
                writer.line("pq-base-key", STANDARD_NO_PAD.encode(base));
            }
        }
        let expires = now.checked_add(CERT_LIFETIME).unwrap_or(Timestamp::MAX);
        for point in &self.intro_points {
            write_point(&mut writer, point, signer, expires);
        }
        writer.0
    }
}

/// The increment, if the versions that are listed, such as `1-2`, include congestion control.
fn read_flow_control(item: &Item) -> Result<Option<u8>, DescriptorError> {
    let increment: NonZeroU8 = item.parse(1)?;
    let offers_it = item.word(0)?.split(',').any(|range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        matches!((low.parse(), high.parse()), (Ok(low), Ok(high))
            if (low..=high).contains(&CONGESTION_CONTROL))
    });
    Ok(offers_it.then_some(increment.get()))
}

/// The checks of step O1.
fn read_pq_key(head: Section, address: &Address) -> Result<Option<PqKey>, DescriptorError> {
    let key = of_scheme(head, "pq-onion-key", PQ_SCHEME)?.map(|item| {
        ServicePublicKey::from_bytes(&item.object(&[PQ_LABEL])?).map_err(|_| item.invalid())
    });
    let key = key.transpose()?;
    let Some(base) = head.optional("pq-base-key")? else {
        return Ok(key.map(PqKey::uncommitted));
    };
    let base = base.base64(0)?;
    let committed = key.and_then(|key| PqKey::committed(address, key, base));
    committed.map(Some).ok_or(DescriptorError::Commitment)
}

fn read_point(
    section: Section,
    signer: &Ed25519Id,
    now: Timestamp,
) -> Result<IntroPoint, DescriptorError> {
    let ntor_key = |keyword| -> Result<[u8; 32], DescriptorError> {
        let item = of_scheme(section, keyword, "ntor")?;
        Ok(item.ok_or_else(|| DescriptorError::malformed("an ntor key is missing"))?.base64(1)?)
    };
    let certified = |keyword, kind| -> Result<[u8; 32], DescriptorError> {
        let cert = Ed25519Cert::parse(&section.one(keyword)?.object(&[CERT_LABEL])?)?;
        Ok(cert.verify(kind, signer, now)?)
    };
    let item = section.one("introduction-point")?;
    let links = read_links(item.word(0)?).ok_or_else(|| item.invalid())?;
    // Like tor, we don't compare its subject: the descriptor's signature covers the key itself.
    certified("enc-key-cert", CertKind::IntroEncryption)?;
    Ok(IntroPoint {
        relay: Contact { links, onion_key: ntor_key("onion-key")? },
        auth_key: Ed25519Id(certified("auth-key", CertKind::IntroAuthentication)?),
        enc_key: ntor_key("enc-key")?,
    })
}

fn read_links(text: &str) -> Option<LinkSpecifiers> {
    let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()?;
    let mut reader = Reader::new("link specifiers", &bytes);
    LinkSpecifiers::read(&mut reader).ok().filter(|_| reader.rest().is_empty())
}

fn write_point(writer: &mut Writer, point: &IntroPoint, signer: &Ed25519KeyPair, end: Timestamp) {
    let cert = |kind, subject| Ed25519Cert::new(kind, subject, end, signer);
    // The certificate can hold only an Ed25519 key, so it holds this one's twin on that curve.
    let twin = MontgomeryPoint(point.enc_key).to_edwards(0).unwrap_or_default().compress();
    let auth_cert = cert(CertKind::IntroAuthentication, &point.auth_key.0);
    let enc_cert = cert(CertKind::IntroEncryption, &twin.0);
    writer.line("introduction-point", STANDARD.encode(point.relay.links.as_bytes()));
    writer.line("onion-key ntor", STANDARD.encode(point.relay.onion_key));
    writer.line("auth-key", "").object(CERT_LABEL, auth_cert.as_bytes());
    writer.line("enc-key ntor", STANDARD.encode(point.enc_key));
    writer.line("enc-key-cert", "").object(CERT_LABEL, enc_cert.as_bytes());
}

/// The only key of this scheme. Keys of other schemes are passed over.
fn of_scheme<'a>(
    section: Section<'a>,
    keyword: &str,
    scheme: &str,
) -> Result<Option<&'a Item<'a>>, DescriptorError> {
    let mut found = section.all(keyword).filter(|item| item.words().next() == Some(scheme));
    match (found.next(), found.next()) {
        (item, None) => Ok(item),
        _ => Err(DescriptorError::Malformed(format!("{keyword} {scheme} appears twice"))),
    }
}
