//! The side of the link handshake that opened the connection.

use std::fmt::Display;
use std::mem;

use bytes::BytesMut;
use jiff::Timestamp;
use pqntor_cell::Command;
use pqntor_identity::CertKind;
use rand::{CryptoRng, RngExt};

use super::certs::{self, Names};
use super::proof::{self, Statement};
use super::transcript::{Received, Transcript};
use super::{Credentials, Error, Expected, Handshake, Outcome, Role, Session, messages};

/// Checks that the responder is the relay expected and, given credentials, proves ours in turn.
pub struct Initiator<'a> {
    session: Session,
    expected: Expected,
    own: Option<&'a Credentials>,
    nonce: [u8; 24],
    transcript: Transcript,
    awaiting: Awaiting,
}

enum Awaiting {
    Versions,
    Certs,
    PqAuth(Names),
    Challenge(Names),
    Netinfo(Names),
    Nothing,
}

impl<'a> Initiator<'a> {
    /// Appends the opening cell to `out`. Without `own` credentials we stay anonymous.
    pub fn start(
        session: Session,
        expected: Expected,
        own: Option<&'a Credentials>,
        rng: &mut impl CryptoRng,
        out: &mut Vec<u8>,
    ) -> Self {
        let mut transcript = Transcript::default();
        transcript.send(Command::VERSIONS, messages::VERSIONS, out);
        let nonce = rng.random();
        Self { session, expected, own, nonce, transcript, awaiting: Awaiting::Versions }
    }

    fn check_certs(&self, body: &[u8], now: Timestamp) -> Result<Awaiting, Error> {
        let (peer, certified) = certs::verify(body, CertKind::TlsLink, now)?;
        check_id(Some(self.expected.rsa), peer.ids.rsa)?;
        check_id(self.expected.ed25519, peer.ids.ed25519)?;
        if certified != self.session.certificate_digest {
            return Err(Error::BadProof(Command::CERTS));
        }
        match (self.session.extended, self.expected.pq) {
            (true, _) => Ok(Awaiting::PqAuth(peer)),
            (false, None) => Ok(Awaiting::Challenge(peer)),
            (false, Some(_)) => Err(Error::NoPqProof),
        }
    }

    fn authenticate(&mut self, own: &Credentials, peer: &Names, out: &mut Vec<u8>) {
        let Self { session, transcript, .. } = self;
        let certs = own.certs(CertKind::Authentication, &own.authentication.id().0);
        transcript.send(Command::CERTS, &certs, out);
        if session.extended {
            transcript.send(Command::PQ_AUTH, &proof::sign_pq(session, Role::Initiator, own), out);
        }
        let (sent, received) = (transcript.sent_digest(), transcript.received_digest());
        let statement = Statement::new(session, (&own.names, sent), (peer, received));
        let body = statement.sign(&own.authentication, &self.nonce);
        transcript.send(Command::AUTHENTICATE, &body, out);
    }
}

impl Handshake for Initiator<'_> {
    fn receive(
        &mut self,
        input: &mut BytesMut,
        now: Timestamp,
        out: &mut Vec<u8>,
    ) -> Result<Option<Outcome>, Error> {
        while let Some(Received { command, body, .. }) = self.transcript.next(input)? {
            self.awaiting = match (mem::replace(&mut self.awaiting, Awaiting::Nothing), command) {
                (Awaiting::Versions, Command::VERSIONS) => {
                    messages::check_versions(&body)?;
                    Awaiting::Certs
                }
                (Awaiting::Certs, Command::CERTS) => self.check_certs(&body, now)?,
                (Awaiting::PqAuth(mut peer), Command::PQ_AUTH) => {
                    let id = proof::verify_pq(&self.session, Role::Responder, &peer.ids, &body)?;
                    check_id(self.expected.pq, id)?;
                    peer.ids.pq = Some(id);
                    Awaiting::Challenge(peer)
                }
                (Awaiting::PqAuth(_), _) => return Err(Error::NoPqProof),
                (Awaiting::Challenge(peer), Command::AUTH_CHALLENGE) => {
                    if let Some(own) = self.own {
                        messages::check_challenge(&body)?;
                        self.authenticate(own, &peer, out);
                    }
                    Awaiting::Netinfo(peer)
                }
                (Awaiting::Netinfo(peer), Command::NETINFO) => {
                    let netinfo = match self.own {
                        Some(_) => messages::relay_netinfo(&self.session, now),
                        None => messages::client_netinfo(&self.session),
                    };
                    self.transcript.send(Command::NETINFO, &netinfo, out);
                    return messages::conclude(&body, Some(peer.ids), now).map(Some);
                }
                _ => return Err(Error::Unexpected(command)),
            };
        }
        Ok(None)
    }
}

fn check_id<Id: Display + PartialEq>(expected: Option<Id>, found: Id) -> Result<(), Error> {
    match expected {
        Some(expected) if expected != found => {
            Err(Error::WrongIdentity { expected: expected.to_string(), found: found.to_string() })
        }
        _ => Ok(()),
    }
}
