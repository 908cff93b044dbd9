//! The signatures that tie an identity to one TLS session: AUTHENTICATE and PQ_AUTH.

use pqntor_cell::Command;
use pqntor_identity::{Ed25519Id, Ed25519KeyPair, HybridPublicKey, PqId};
use subtle::ConstantTimeEq;

use super::certs::Names;
use super::{Credentials, Error, Peer, Role, Session};

/// Tor's authentication method Ed25519-SHA256-RFC5705.
pub(super) const METHOD: [u8; 2] = 3u16.to_be_bytes();

/// The fields of an AUTHENTICATE cell that both sides can work out.
pub(super) struct Statement(Vec<u8>);

const NONCE_LEN: usize = 24;

impl Statement {
    /// Each side comes with the digest of what it has sent.
    pub(super) fn new(
        session: &Session,
        (initiator, initiator_log): (&Names, [u8; 32]),
        (responder, responder_log): (&Names, [u8; 32]),
    ) -> Self {
        // tor-spec gives the Ed25519 identity as the context, but tor has always used this.
        let label = b"EXPORTER FOR TOR TLS CLIENT BINDING AUTH0003";
        let fields = [
            initiator.rsa_digest,
            responder.rsa_digest,
            initiator.ids.ed25519.0,
            responder.ids.ed25519.0,
            responder_log,
            initiator_log,
            session.certificate_digest,
            session.exporter.export(label, &initiator.rsa_digest),
        ];
        Self([b"AUTH0003", fields.as_flattened()].concat())
    }

    /// The body of the AUTHENTICATE cell.
    pub(super) fn sign(self, key: &Ed25519KeyPair, nonce: &[u8; NONCE_LEN]) -> Vec<u8> {
        let Self(mut proof) = self;
        proof.extend(nonce);
        proof.extend(key.sign(&proof));
        [&METHOD[..], &(proof.len() as u16).to_be_bytes(), &proof].concat()
    }

    pub(super) fn verify(&self, key: &Ed25519Id, body: &[u8]) -> Result<(), Error> {
        let (signed, signature) =
            self.split(body).ok_or(Error::Malformed(Command::AUTHENTICATE))?;
        let same = bool::from(signed[..self.0.len()].ct_eq(&self.0));
        let valid = same && key.verify(signed, signature).is_ok();
        valid.then_some(()).ok_or(Error::BadProof(Command::AUTHENTICATE))
    }

    fn split<'a>(&self, body: &'a [u8]) -> Option<(&'a [u8], &'a [u8; 64])> {
        let (len, rest) = body.strip_prefix(&METHOD)?.split_first_chunk()?;
        let (signed, signature) =
            rest.get(..u16::from_be_bytes(*len).into())?.split_last_chunk()?;
        (signed.len() >= self.0.len() + NONCE_LEN).then_some((signed, signature))
    }
}

/// The body of our PQ_AUTH cell.
pub(super) fn sign_pq(session: &Session, role: Role, own: &Credentials) -> Vec<u8> {
    let signature = own.identity.sign(pq_context(role), &pq_message(session, &own.names.ids));
    [own.identity.public().as_bytes(), &signature].concat()
}

/// Checks the PQ_AUTH cell of a peer in `role` whose certificates named `peer`.
pub(super) fn verify_pq(
    session: &Session,
    role: Role,
    peer: &Peer,
    body: &[u8],
) -> Result<PqId, Error> {
    if body.len() != HybridPublicKey::LEN + HybridPublicKey::SIGNATURE_LEN {
        return Err(Error::Malformed(Command::PQ_AUTH));
    }
    let (key, signature) = body.split_at(HybridPublicKey::LEN);
    let key = HybridPublicKey::from_bytes(key)?;
    let valid = key.ed25519() == peer.ed25519
        && key.verify(pq_context(role), &pq_message(session, peer), signature).is_ok();
    valid.then(|| key.id()).ok_or(Error::BadProof(Command::PQ_AUTH))
}

fn pq_context(role: Role) -> &'static str {
    match role {
        Role::Initiator => "link initiator",
        Role::Responder => "link responder",
    }
}

/// With the fingerprint in it, whoever can forge RSA still cannot give this key another name.
fn pq_message(session: &Session, signer: &Peer) -> [u8; 32] {
    session.exporter.export(b"EXPORTER-pqntor-link-v1", &signer.rsa.0)
}
