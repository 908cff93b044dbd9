//! The side of the link handshake that accepted the connection.

use std::mem;

use bytes::BytesMut;
use jiff::Timestamp;
use pqntor_cell::Command;
use pqntor_identity::{CertKind, Ed25519Id};
use rand::{CryptoRng, RngExt};

use super::certs::{self, Names};
use super::proof::{self, Statement};
use super::transcript::{Received, Transcript};
use super::{Credentials, Error, Handshake, Outcome, Peer, Role, Session, messages};

/// Proves our identities, and learns the initiator's if it is a relay.
pub struct Responder<'a> {
    session: Session,
    own: &'a Credentials,
    nonce: [u8; 32],
    transcript: Transcript,
    /// The digest of what we sent up to AUTH_CHALLENGE.
    log: [u8; 32],
    awaiting: Awaiting,
}

/// The key beside an initiator's names is the one that must sign AUTHENTICATE.
enum Awaiting {
    Versions,
    CertsOrNetinfo,
    PqAuth(Names, Ed25519Id),
    Authenticate(Names, Ed25519Id),
    Netinfo(Peer),
    Nothing,
}

impl<'a> Responder<'a> {
    /// In an extended session this appends all our cells to `out` at once, so that they can
    /// travel with the TLS handshake. Stock tor is answered only once it has spoken.
    pub fn start(
        session: Session,
        own: &'a Credentials,
        now: Timestamp,
        rng: &mut impl CryptoRng,
        out: &mut Vec<u8>,
    ) -> Self {
        let mut responder = Self {
            session,
            own,
            nonce: rng.random(),
            transcript: Transcript::default(),
            log: [0; 32],
            awaiting: Awaiting::Versions,
        };
        if responder.session.extended {
            responder.introduce(now, out);
        }
        responder
    }

    fn introduce(&mut self, now: Timestamp, out: &mut Vec<u8>) {
        let Self { session, own, transcript, .. } = self;
        transcript.send(Command::VERSIONS, messages::VERSIONS, out);
        let certs = own.certs(CertKind::TlsLink, &session.certificate_digest);
        transcript.send(Command::CERTS, &certs, out);
        if session.extended {
            transcript.send(Command::PQ_AUTH, &proof::sign_pq(session, Role::Responder, own), out);
        }
        transcript.send(Command::AUTH_CHALLENGE, &messages::challenge(&self.nonce), out);
        self.log = transcript.sent_digest();
        transcript.send(Command::NETINFO, &messages::relay_netinfo(session, now), out);
    }
}

impl Handshake for Responder<'_> {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        now: Timestamp,
        out: &mut Vec<u8>,
    ) -> Result<Option<Outcome>, Error> {
        while let Some(Received { command, body, digest_before }) = self.transcript.next(input)? {
            self.awaiting = match (mem::replace(&mut self.awaiting, Awaiting::Nothing), command) {
                (Awaiting::Versions, Command::VERSIONS) => {
                    messages::check_versions(&body)?;
                    if !self.session.extended {
                        self.introduce(now, out);
                    }
                    Awaiting::CertsOrNetinfo
                }
                (Awaiting::CertsOrNetinfo, Command::NETINFO) => {
                    return messages::conclude(&body, None, now).map(Some);
                }
                (Awaiting::CertsOrNetinfo, Command::CERTS) => {
                    let (peer, key) = certs::verify(&body, CertKind::Authentication, now)?;
                    match self.session.extended {
                        true => Awaiting::PqAuth(peer, Ed25519Id(key)),
                        false => Awaiting::Authenticate(peer, Ed25519Id(key)),
                    }
                }
                (Awaiting::PqAuth(mut peer, key), Command::PQ_AUTH) => {
                    let id = proof::verify_pq(&self.session, Role::Initiator, &peer.ids, &body)?;
                    peer.ids.pq = Some(id);
                    Awaiting::Authenticate(peer, key)
                }
                (Awaiting::PqAuth(..), _) => return Err(Error::NoPqProof),
                (Awaiting::Authenticate(peer, key), Command::AUTHENTICATE) => {
                    let ours = (&self.own.names, self.log);
                    let statement = Statement::new(&self.session, (&peer, digest_before), ours);
                    statement.verify(&key, &body)?;
                    Awaiting::Netinfo(peer.ids)
                }
                (Awaiting::Netinfo(peer), Command::NETINFO) => {
                    return messages::conclude(&body, Some(peer), now).map(Some);
                }
                _ => return Err(Error::Unexpected(command)),
            };
        }
        Ok(None)
    }
}
