//! The relay's public-key step in a handshake, which needs no circuit and so can be taken on any thread.

use std::fmt;

use pqntor_cell::create::{Create, NextHop};
use pqntor_cell::{Command, Extensions, Malformed, Reader};
use pqntor_handshake::upgrade::Offer;
use pqntor_handshake::{KeySeed, OnionSecretKeys, Suite, fast, ntor, one_pass, server_reply};
use pqntor_identity::{Ed25519Id, RsaId};
use rand::CryptoRng;

use super::create_commands;
use crate::features::NegotiatedFeatures;
use crate::{Fault, Parameters, replay};

/// What a relay answers CREATE cells with.
pub struct Answerer<'a> {
    pub rsa_id: RsaId,
    pub ed25519_id: Ed25519Id,
    /// All that it still accepts.
    pub onion_keys: &'a [OnionSecretKeys],
    pub allow_unauthenticated: bool,
    pub parameters: Parameters,
    /// Records a one-pass request, and says whether it was new.
    pub admit: &'a dyn Fn(&replay::Request) -> bool,
}

/// The result of a relay's public-key work, for [`RelayCircuit::accept`](super::RelayCircuit::accept).
pub struct Answer {
    pub handshake: Handshake,
    pub(super) features: NegotiatedFeatures,
    pub(super) step: Step,
}

/// The kind of handshake that a client asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    /// CREATE_FAST, which has no public-key step and serves one-hop directory requests.
    Fast,
    /// Tor's handshake before ntor-v3.
    LegacyNtor,
    Suite(Suite),
}

/// Why a relay gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("a handshake type that this relay does not accept")]
    Unsupported,
    #[error("a one-pass request that is replayed or too old")]
    Replay,
    #[error(transparent)]
    Fault(Fault),
}

pub(super) enum Step {
    /// The reply can leave at once.
    Reply { command: Command, reply: Vec<u8>, seed: KeySeed, upgrade: Option<Upgrade> },
    /// The reply must wait for those of the hops `onward`, if there are any.
    OnePass { sealer: Sealer, onward: Option<(NextHop, Create)> },
}

/// The post-quantum exchange that is to follow ntor-v3 inside the circuit.
pub(super) struct Upgrade {
    pub(super) offer: Offer,
    pub(super) onion_keys: Vec<OnionSecretKeys>,
}

/// A one-pass reply, complete but for the replies from behind it.
pub(super) struct Sealer {
    pub(super) reply: one_pass::Reply,
    pub(super) message: Vec<u8>,
}

impl Answerer<'_> {
    /// Answers the body of a CREATE_FAST, CREATE2 or CREATE_WIDE.
    pub fn answer(
        &self,
        command: Command,
        body: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Result<Answer, Refusal> {
        let legacy = |handshake, command, reply, seed| {
            let step = Step::Reply { command, reply, seed, upgrade: None };
            let features = match handshake {
                Handshake::Fast => NegotiatedFeatures::FAST,
                _ => NegotiatedFeatures::LEGACY,
            };
            Ok(Answer { handshake, features, step })
        };
        if command == Command::CREATE_FAST {
            let (reply, seed) = fast::server_reply(body, rng)?;
            return legacy(Handshake::Fast, Command::CREATED_FAST, reply.into(), seed);
        }
        let create = Create::parse(body)?;
        let (expected, reply_command) = create_commands(&create);
        if command != expected {
            return Err(Refusal::Unsupported);
        }
        if create.handshake_type == ntor::HANDSHAKE_TYPE {
            let (reply, seed) =
                ntor::server_reply(self.rsa_id.as_bytes(), self.onion_keys, &create.request, rng)?;
            return legacy(Handshake::LegacyNtor, reply_command, reply, seed);
        }
        if let Some(suite) = Suite::from_one_pass_type(create.handshake_type) {
            return self.one_pass(suite, create, rng);
        }
        self.single(self.suite(create.handshake_type)?, reply_command, &create.request, rng)
    }

    fn suite(&self, handshake_type: u16) -> Result<Suite, Refusal> {
        Suite::from_handshake_type(handshake_type)
            .filter(|suite| suite.is_authenticated() || self.allow_unauthenticated)
            .ok_or(Refusal::Unsupported)
    }

    fn single(
        &self,
        suite: Suite,
        command: Command,
        request: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Result<Answer, Refusal> {
        let mut asked = Extensions::default();
        let id = self.ed25519_id.as_bytes();
        let (reply, seed) = server_reply(suite, id, self.onion_keys, request, rng, |message| {
            asked = Extensions::parse(message).ok()?;
            Some(NegotiatedFeatures::grant(&asked, &self.parameters).encode())
        })?;
        let features = NegotiatedFeatures::agree(
            suite,
            &asked,
            &NegotiatedFeatures::grant(&asked, &self.parameters),
        )?;
        let target = asked.upgrade.map(|target| self.suite(target)).transpose()?;
        let upgrade = match target.map(Suite::ml_kem) {
            None => None,
            Some(Some(size)) if suite == Suite::Ntor => {
                Some(Upgrade { offer: Offer::new(size, rng)?, onion_keys: self.onion_keys.into() })
            }
            Some(_) => return Err(Refusal::Unsupported),
        };
        let handshake = Handshake::Suite(target.unwrap_or(suite));
        Ok(Answer { handshake, features, step: Step::Reply { command, reply, seed, upgrade } })
    }

    fn one_pass(
        &self,
        suite: Suite,
        create: Create,
        rng: &mut impl CryptoRng,
    ) -> Result<Answer, Refusal> {
        let Create { handshake_type, request } = create;
        let received =
            one_pass::Received::new(suite, self.ed25519_id.as_bytes(), self.onion_keys, request)?;
        let (h1, onion_key) = (*received.replay_tag(), *received.onion_keys().public().ntor());
        let layer = received.open()?;
        let asked = Extensions { upgrade: None, ..Extensions::parse(&layer.message)? };
        let valid_after = asked.valid_after.ok_or(Malformed("one-pass request"))?;
        if !(self.admit)(&replay::Request { onion_key, valid_after, h1 }) {
            return Err(Refusal::Replay);
        }
        let granted = NegotiatedFeatures::grant(&asked, &self.parameters);
        let features = NegotiatedFeatures::agree(suite, &asked, &granted)?;
        let onward = match layer.forward {
            Some(forward) => {
                let next = NextHop::read(&mut Reader::new("next hop", &forward.next_hop))?;
                Some((next, Create { handshake_type, request: forward.onion }))
            }
            None => None,
        };
        let sealer = Sealer { reply: layer.responder.respond(rng)?, message: granted.encode() };
        Ok(Answer {
            handshake: Handshake::Suite(suite),
            features,
            step: Step::OnePass { sealer, onward },
        })
    }
}

impl<E: Into<Fault>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl fmt::Display for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fast => f.write_str("fast"),
            Self::LegacyNtor => f.write_str("legacy-ntor"),
            Self::Suite(suite) => suite.fmt(f),
        }
    }
}
