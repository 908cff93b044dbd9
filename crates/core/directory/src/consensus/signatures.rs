//! The signatures that end a consensus, and how many of them a node demands.

use std::collections::BTreeSet;

use jiff::Timestamp;
use pqntor_identity::{HybridKeyPair, HybridPublicKey, PqId, RsaId, RsaKeyPair};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::reader::{Item, Section};
use crate::writer::Writer;
use crate::{Certificate, Consensus, Error, KeyName};

/// Whose signatures make a consensus genuine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trust {
    /// The v3 identities, of which more than half must have signed.
    pub authorities: BTreeSet<RsaId>,
    /// The pinned keys, of which more than half must have signed too; `None` is classical trust.
    pub pq_keys: Option<BTreeSet<PqId>>,
}

#[derive(Debug)]
pub(super) struct Signatures {
    pq: Vec<(HybridPublicKey, Vec<u8>)>,
    /// The bytes before the first `pq-signature`.
    pq_signed_len: usize,
    rsa: Vec<RsaSignature>,
    /// The bytes before the first `directory-signature`.
    rsa_signed_len: usize,
}

impl Signatures {
    pub fn read(section: Section, end: usize) -> Result<Self, Error> {
        // Anyone can add to this part, which nothing signs.
        if section.0.first().is_some_and(|first| end - first.start > MAX_SIGNATURES * 8192) {
            return Err(Error::Malformed("its signatures are too long".into()));
        }
        if section.0.len() > MAX_SIGNATURES {
            return Err(Error::Malformed(format!("it has over {MAX_SIGNATURES} signatures")));
        }
        let first = |keyword| section.all(keyword).next().map_or(0, |item| item.start);
        let rsa = section.all(RSA_KEYWORD).filter_map(|item| RsaSignature::read(item).transpose());
        Ok(Self {
            pq: section.all(PQ_KEYWORD).map(read_pq).collect::<Result<_, _>>()?,
            pq_signed_len: first(PQ_KEYWORD),
            rsa: rsa.collect::<Result<_, _>>()?,
            rsa_signed_len: first(RSA_KEYWORD),
        })
    }

    pub fn verify(
        &self,
        consensus: &Consensus,
        trust: &Trust,
        certificates: &[&Certificate],
    ) -> Result<(), Error> {
        if let Some(pinned) = &trust.pq_keys {
            let signed = &consensus.text.as_bytes()[..self.pq_signed_len];
            let claimed = self.pq.iter().filter(|(key, _)| pinned.contains(&key.id()));
            let verdicts = claimed.map(|(key, signature)| {
                (key.id(), key.verify(PQ_CONTEXT, signed, signature).is_ok())
            });
            majority(verdicts, pinned.len(), "post-quantum signature", "PQAuthority")?;
        }
        let signed = &consensus.text[..self.rsa_signed_len];
        let (sha1, sha256) = (rsa_digest::<Sha1>(signed), rsa_digest::<Sha256>(signed));
        let verdicts = self.trusted(trust).filter_map(|signature| {
            let key = &certificate(signature.name, consensus, certificates)?.signing_key;
            let digest = if signature.is_sha256 { &sha256 } else { &sha1 };
            Some((signature.name.identity, key.verify(digest, &signature.bytes).is_ok()))
        });
        majority(verdicts, trust.authorities.len(), "RSA signature", "DirAuthority")
    }

    /// When the first of the certificates behind the trusted signatures runs out.
    pub fn first_expiry(
        &self,
        consensus: &Consensus,
        trust: &Trust,
        held: &[&Certificate],
    ) -> Option<Timestamp> {
        let used = self.trusted(trust).filter_map(|it| certificate(it.name, consensus, held));
        used.map(|certificate| certificate.expires).min()
    }

    pub fn missing_keys(
        &self,
        consensus: &Consensus,
        trust: &Trust,
        held: &[&Certificate],
    ) -> Vec<KeyName> {
        let names = self.trusted(trust).map(|signature| signature.name);
        names.filter(|name| certificate(*name, consensus, held).is_none()).collect()
    }

    /// Whether no pqntor authority has signed. Only an item that the RSA signatures cover counts,
    /// so nobody else can change the answer.
    pub fn are_stock(&self) -> bool {
        self.pq.is_empty() || self.pq_signed_len > self.rsa_signed_len
    }

    pub fn signers(&self) -> Vec<KeyName> {
        self.rsa.iter().map(|signature| signature.name).collect()
    }

    fn trusted(&self, trust: &Trust) -> impl Iterator<Item = &RsaSignature> {
        self.rsa.iter().filter(|signature| trust.authorities.contains(&signature.name.identity))
    }
}

/// Ends a consensus. The PQ signature goes first: stock tor takes no other item behind its own.
pub(super) fn write(out: &mut Writer, pq: &HybridKeyPair, identity: RsaId, signing: &RsaKeyPair) {
    let proof = [pq.public().as_bytes(), &pq.sign(PQ_CONTEXT, out.0.as_bytes())].concat();
    out.line(PQ_KEYWORD, pq.public().id()).object(PQ_LABEL, &proof);
    let signature = signing.sign(&rsa_digest::<Sha256>(&out.0));
    out.line(RSA_KEYWORD, format!("sha256 {identity} {}", signing.public().id()));
    out.object("SIGNATURE", &signature);
}

const PQ_KEYWORD: &str = "pq-signature";
const PQ_LABEL: &str = "PQ KEY AND SIGNATURE";
const PQ_CONTEXT: &str = "consensus";
const RSA_KEYWORD: &str = "directory-signature";
const MAX_SIGNATURES: usize = 64;

#[derive(Debug)]
struct RsaSignature {
    name: KeyName,
    is_sha256: bool,
    bytes: Vec<u8>,
}

impl RsaSignature {
    /// `None` if its digest algorithm is unknown to us.
    fn read(item: &Item) -> Result<Option<Self>, Error> {
        let (algorithm, keys) =
            if item.words().count() > 2 { (item.word(0)?, 1) } else { ("sha1", 0) };
        if !matches!(algorithm, "sha1" | "sha256") {
            return Ok(None);
        }
        let name = KeyName { identity: item.parse(keys)?, signing: item.parse(keys + 1)? };
        Ok(Some(Self {
            name,
            is_sha256: algorithm == "sha256",
            bytes: item.object(&["SIGNATURE"])?,
        }))
    }
}

fn read_pq(item: &Item) -> Result<(HybridPublicKey, Vec<u8>), Error> {
    let proof = item.object(&[PQ_LABEL])?;
    let (key, signature) = proof.split_at_checked(HybridPublicKey::LEN).ok_or(item.invalid())?;
    Ok((HybridPublicKey::from_bytes(key).map_err(|_| item.invalid())?, signature.to_vec()))
}

fn rsa_digest<D: Digest>(before: &str) -> Vec<u8> {
    D::new_with_prefix(before).chain_update(RSA_KEYWORD).chain_update(" ").finalize().to_vec()
}

/// A certificate counts only if it outlasts the consensus, so no clock is needed to judge it.
fn certificate<'a>(
    name: KeyName,
    consensus: &Consensus,
    held: &[&'a Certificate],
) -> Option<&'a Certificate> {
    let valid_until = consensus.lifetime.valid_until;
    held.iter().copied().find(|held| held.name == name && held.expires >= valid_until)
}

/// Demands good signatures from more than half of `signers`, counting each signer once.
fn majority<Id: Ord>(
    verdicts: impl Iterator<Item = (Id, bool)>,
    signers: usize,
    signature: &'static str,
    option: &'static str,
) -> Result<(), Error> {
    let (good, bad): (BTreeSet<_>, BTreeSet<_>) = verdicts.partition(|(_, holds)| *holds);
    let (found, needed) = (good.len(), signers / 2 + 1);
    match (found >= needed, bad.is_empty()) {
        (true, _) => Ok(()),
        (false, false) => Err(Error::Forged { document: "consensus", signature }),
        (false, true) => Err(Error::Untrusted { found, needed, signature, option }),
    }
}
