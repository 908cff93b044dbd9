//! The client's first step in a handshake, which needs no circuit and so can be taken ahead of need.

use jiff::Timestamp;
use pqntor_cell::Extensions;
use pqntor_cell::create::{Create, NextHop};
use pqntor_directory::Relay;
use pqntor_handshake::{ClientState, KeySeed, Suite, client_create, client_finish, fast, one_pass};
use rand::{CryptoRng, RngExt};
use zeroize::Zeroizing;

use crate::features::NegotiatedFeatures;
use crate::{Carriage, Fault, Hop, Misbehaviour, Misuse, Parameters};

/// A request for one hop, or for a whole one-pass path. It serves one circuit.
pub struct Request {
    pub(super) message: Opening,
    pub(super) pending: Pending,
}

pub(super) enum Opening {
    Fast([u8; 20]),
    Create(NextHop, Create),
}

/// A request that waits for its reply.
pub(super) enum Pending {
    Fast(fast::ClientState),
    Single { state: Box<ClientState>, hop: Hop, asked: Extensions, upgrade_seed: UpgradeSeed },
    OnePass(one_pass::ClientState, Vec<Hop>),
}

/// The randomness of an upgrade's answer, drawn with the request and wiped once used.
pub(super) type UpgradeSeed = Zeroizing<[u8; 32]>;

/// The outcome of one hop's handshake.
pub(super) struct Agreed {
    pub(super) features: NegotiatedFeatures,
    pub(super) seed: KeySeed,
    /// The hop, if it has yet to be upgraded.
    pub(super) upgrade: Option<(Hop, UpgradeSeed)>,
}

impl Request {
    /// For a one-hop directory circuit, whose secrecy rests on TLS alone.
    pub fn fast(rng: &mut impl CryptoRng) -> Self {
        let (state, request) = fast::client_create(rng);
        Self { message: Opening::Fast(request), pending: Pending::Fast(state) }
    }

    /// For a hop that is reached by telescoping or upgraded.
    pub fn single(
        hop: &Hop,
        consensus: &Parameters,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, Fault> {
        let (relay, suite) = (&hop.relay, first_suite(hop));
        let asked = NegotiatedFeatures::ask(hop, consensus);
        let message = asked.encode();
        let (state, request) =
            client_create(suite, relay.ed25519_id.as_bytes(), &relay.onion_keys, &message, rng)?;
        let create = Create { handshake_type: suite.handshake_type(), request };
        let upgrade_seed = Zeroizing::new(rng.random());
        let pending =
            Pending::Single { state: state.into(), hop: hop.clone(), asked, upgrade_seed };
        Ok(Self { message: Opening::Create(next_hop(relay), create), pending })
    }

    /// For all of `hops` at once. `valid_after` is that of the consensus which lists them.
    pub fn one_pass(
        hops: &[Hop],
        valid_after: Timestamp,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, Fault> {
        let first = hops.first().ok_or(Misuse::UnfitForOnePass)?;
        let handshake_type = first.suite.one_pass_type().ok_or(Misuse::UnfitForOnePass)?;
        let texts: Vec<_> = (hops.iter().enumerate())
            .map(|(index, hop)| {
                let asked = Extensions {
                    valid_after: Some(valid_after.as_second()),
                    ..NegotiatedFeatures::ask(hop, &Parameters::default())
                };
                let next = hops.get(index + 1).map(|next| padded(next_hop(&next.relay)));
                (asked.encode(), next.unwrap_or_default())
            })
            .collect();
        let layers: Vec<_> = (hops.iter().zip(&texts))
            .map(|(hop, (message, next_hop))| {
                let (id, keys) = (hop.relay.ed25519_id.as_bytes(), &hop.relay.onion_keys);
                one_pass::Hop { id, keys, message, next_hop }
            })
            .collect();
        let (state, request) = one_pass::wrap(first.suite, &layers, rng)?;
        let message = Opening::Create(next_hop(&first.relay), Create { handshake_type, request });
        Ok(Self { message, pending: Pending::OnePass(state, hops.into()) })
    }
}

impl Pending {
    pub(super) fn finish(self, reply: &[u8]) -> Result<Vec<Agreed>, Fault> {
        let agree = |hop: &Hop, asked: &Extensions, (message, seed): (Vec<u8>, KeySeed)| {
            let granted = Extensions::parse(&message)?;
            let features = NegotiatedFeatures::agree(first_suite(hop), asked, &granted)?;
            Ok(Agreed { features, seed, upgrade: None })
        };
        match self {
            Self::Fast(state) => {
                let seed = fast::client_finish(state, reply)?;
                Ok(vec![Agreed { features: NegotiatedFeatures::FAST, seed, upgrade: None }])
            }
            Self::Single { state, hop, asked, upgrade_seed } => {
                let agreed: Result<_, Fault> = agree(&hop, &asked, client_finish(*state, reply)?);
                let upgrade = (hop.carriage == Carriage::Upgrade).then_some((hop, upgrade_seed));
                Ok(vec![Agreed { upgrade, ..agreed? }])
            }
            Self::OnePass(state, hops) => {
                // Earlier hops see the reply's length, so a later one must have no choice in it.
                // Only pqntor relays take part, and no consensus changes what they grant.
                let any_consensus = &Parameters::default();
                let check = |(hop, end): (&Hop, (Vec<u8>, KeySeed))| {
                    let asked = NegotiatedFeatures::ask(hop, any_consensus);
                    if end.0 != NegotiatedFeatures::grant(&asked, any_consensus).encode() {
                        return Err(Misbehaviour::UnaskedOnePassReply.into());
                    }
                    agree(hop, &asked, end)
                };
                hops.iter().zip(state.finish(reply)?).map(check).collect()
            }
        }
    }
}

/// The suite of the handshake in the hop's CREATE.
fn first_suite(hop: &Hop) -> Suite {
    if hop.carriage == Carriage::Upgrade { Suite::Ntor } else { hop.suite }
}

/// As long as one with an IPv6 address, so that an onion's length says nothing of its relays.
fn padded(next: NextHop) -> Vec<u8> {
    const LONGEST: usize = 85;
    let mut bytes = next.encode();
    bytes.resize(LONGEST.max(bytes.len()), 0);
    bytes
}

fn next_hop(relay: &Relay) -> NextHop {
    NextHop {
        addresses: relay.addresses.clone(),
        rsa_id: relay.rsa_id.0,
        ed25519_id: Some(relay.ed25519_id.0),
    }
}
