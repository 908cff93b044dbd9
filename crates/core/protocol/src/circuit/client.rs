//! The client's side of a circuit: adding hops, upgrading them, and talking to them.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use pqntor_cell::create::{Extend, parse_reply};
use pqntor_cell::{Cell, Cipher, Command, Message, Party, RelayCommand};
use pqntor_handshake::upgrade::{self, Confirmation, Offer};
use pqntor_handshake::{KeySeed, ServicePublicKey, ServiceSecretKey};
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};

use super::endpoint::{Delivered, Endpoint};
use super::fragments::CircuitMessage;
use super::meeting::{Host, Terms, Visitor};
use super::request::{Agreed, Opening, Pending, Request, UpgradeSeed};
use super::{check_not_destroyed, create_commands, destroyed, relay_body};
use crate::features::NegotiatedFeatures;
use crate::patience::Patience;
use crate::stream::{Purpose, StreamError, StreamKey};
use crate::{Fault, Hop, Misbehaviour, Misuse, Owed, Settings};

/// A circuit as its client sees it: a layer of keys for each hop, and one link, to the first.
pub struct ClientCircuit {
    pub(super) end: Endpoint,
    stage: Stage,
    /// Requests for further hops, which wait for the hops before them.
    queue: VecDeque<Request>,
    /// Owed by the hop with this index, as its first message under the keys of an upgrade.
    confirmation: Option<(usize, Confirmation)>,
    /// The replies that [`Self::send_to`] has asked for.
    expected: Vec<ExpectedReply>,
    /// What [`Self::listen`] has allowed.
    standing: Option<ExpectedReply>,
    /// The last hop is a virtual one.
    is_joined: bool,
    events: VecDeque<ClientEvent>,
    patience: Patience,
    /// When the latest request for a hop left.
    asked: Option<Instant>,
}

/// Something that the client must know.
#[derive(Debug, PartialEq, Eq)]
pub enum ClientEvent {
    /// The client has the keys of one more hop, and may send to it.
    HopAdded(Cipher),
    /// The service has come, and streams to it may be opened.
    Joined,
    /// The reply to a [`ClientCircuit::send_to`], or a message that it listens for.
    Reply { hop: usize, command: RelayCommand, data: Vec<u8> },
    /// The virtual hop has opened this stream. Serve it, and release it when done.
    Stream(StreamKey, Purpose),
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// A CREATE is out, and this cell must answer it.
    Creating(Command, Pending),
    /// An EXTEND is out, and this message must answer it.
    Extending(RelayCommand, Pending),
    /// A RENDEZVOUS2 comes next.
    Awaiting(Box<Visitor>),
    /// The last hop has done a classical handshake, and its post-quantum offer comes next.
    Upgrading {
        peer: Upgrader,
        classical: Box<KeySeed>,
        upgrade_seed: UpgradeSeed,
    },
    /// We are a service and have made that offer. The visitor's answer comes next.
    Offering {
        key: ServiceSecretKey,
        offer: Offer,
        classical: Box<KeySeed>,
    },
    Closed,
}

/// Whose ML-KEM key an upgrade proves.
enum Upgrader {
    Relay(Hop),
    Service(ServicePublicKey),
}

#[derive(PartialEq)]
struct ExpectedReply {
    hop: usize,
    command: RelayCommand,
}

impl ClientCircuit {
    /// A circuit with this id on the link to its first hop. [`Self::extend`] starts it. Each hop
    /// has `patience` to answer.
    pub fn new(id: u32, patience: Duration, settings: Settings, rng: &mut impl CryptoRng) -> Self {
        Self {
            end: Endpoint::new(id, settings, rng),
            stage: Stage::Idle,
            queue: VecDeque::new(),
            confirmation: None,
            expected: Vec::new(),
            standing: None,
            is_joined: false,
            events: VecDeque::new(),
            patience: Patience::new(patience),
            asked: None,
        }
    }

    /// Sends the request for one more hop, as soon as the hops before it are there.
    pub fn extend(&mut self, request: Request, now: Instant) -> Result<(), Fault> {
        if self.end.streams.were_used() {
            return Err(Misuse::ExtendAfterStreams.into());
        }
        if matches!(self.stage, Stage::Closed) || self.is_joined {
            return Err(Misuse::OutOfTurn.into());
        }
        self.queue.push_back(request);
        self.send_next(now);
        Ok(())
    }

    /// Waits for the last hop to join this circuit to an onion service's. The service then becomes
    /// a *virtual hop*, and [`ClientEvent::Joined`] follows. A later call replaces an earlier one.
    pub fn await_service(&mut self, visitor: Visitor, now: Instant) -> Result<(), Fault> {
        if matches!(self.stage, Stage::Awaiting(_)) {
            self.stage = Stage::Idle;
        }
        self.check_joinable()?;
        (self.stage, self.asked) = (Stage::Awaiting(visitor.into()), Some(now));
        Ok(())
    }

    /// Has the last hop join this circuit to a visitor's, who becomes a virtual hop and may then
    /// open streams.
    pub fn meet_visitor(&mut self, host: Host, now: Instant) -> Result<(), Fault> {
        self.check_joinable()?;
        let Host { rendezvous1, seed, terms } = host;
        self.send_to(self.end.onion.depth() - 1, RelayCommand::RENDEZVOUS1, &rendezvous1, None)?;
        self.add_virtual_hop(Party::Relay, &seed, terms.features());
        match terms {
            Terms::Classical { .. } => self.end.streams.admit(),
            Terms::Upgraded((key, offer)) => {
                self.end.onion.send_fragmented(RelayCommand::UPGRADE_OFFER, offer.message());
                self.stage = Stage::Offering { key, offer, classical: seed.into() };
                self.asked = Some(now);
            }
        }
        Ok(())
    }

    /// From now on the last hop may send any number of these messages.
    pub fn listen(&mut self, command: RelayCommand) {
        self.standing =
            self.end.onion.depth().checked_sub(1).map(|hop| ExpectedReply { hop, command });
    }

    /// Sends a message to any hop, counted from 0, which may then answer once with `reply`.
    pub fn send_to(
        &mut self,
        hop: usize,
        command: RelayCommand,
        data: &[u8],
        reply: Option<RelayCommand>,
    ) -> Result<(), Fault> {
        let format = self.end.onion.format_of(hop).ok_or(Misuse::NoSuchHop)?;
        if !self.is_idle() {
            return Err(Misuse::StillBuilding.into());
        }
        if data.len() > format.capacity(command) {
            return Err(Misuse::MessageTooLong.into());
        }
        self.end.onion.send_to(hop, Message { command, stream: 0, data });
        self.expected.extend(reply.map(|command| ExpectedReply { hop, command }));
        Ok(())
    }

    /// Opens a stream to the last hop. Data may follow at once.
    pub fn open(&mut self, purpose: &Purpose, now: Instant) -> Result<StreamKey, StreamError> {
        if !self.is_idle() {
            return Err(StreamError::CircuitClosed);
        }
        self.end.streams.open(&mut self.end.onion, purpose, now)
    }

    /// Takes in a cell from the first hop. After a fault the caller must [`close`](Self::close).
    pub fn receive(&mut self, cell: Cell, now: Instant) -> Result<(), Fault> {
        check_not_destroyed(cell)?;
        match self.stage {
            Stage::Closed => Ok(()),
            _ if cell.command == Command::RELAY => self.receive_message(cell, now),
            _ => self.receive_created(cell, now),
        }
    }

    /// The whole cells that wait for the first hop.
    pub fn take_output(&mut self) -> Vec<u8> {
        self.end.onion.take_output()
    }

    pub fn next_event(&mut self) -> Option<ClientEvent> {
        self.events.pop_front()
    }

    /// The circuit's streams.
    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.end
    }

    /// When [`Self::handle_timeout`] must next be called.
    pub fn next_deadline(&self) -> Option<Instant> {
        match self.handshake_owed_since() {
            Some(since) => Some(self.patience.deadline(since)),
            None => self.end.streams.next_deadline(),
        }
    }

    /// Fails if a hop has owed its answer for too long.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Fault> {
        match self.handshake_owed_since() {
            Some(since) if self.patience.has_run_out(since, now) => {
                Err(Fault::Overdue(Owed::Handshake))
            }
            _ => self.end.streams.handle_timeout(now),
        }
    }

    /// Erases the keys and cuts the streams. Those that had ended can still be read to their end.
    pub fn close(&mut self) {
        (self.stage, self.confirmation, self.asked) = (Stage::Closed, None, None);
        self.queue.clear();
        self.events.clear();
        self.end.close();
    }

    fn handshake_owed_since(&self) -> Option<Instant> {
        self.asked.filter(|_| !self.is_idle())
    }

    fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::Idle)
    }

    fn check_joinable(&self) -> Result<(), Misuse> {
        if self.end.streams.were_used() {
            return Err(Misuse::ExtendAfterStreams);
        }
        let is_ready = self.is_idle() && self.end.onion.depth() > 0 && !self.is_joined;
        is_ready.then_some(()).ok_or(Misuse::StillBuilding)
    }

    fn add_virtual_hop(&mut self, party: Party, seed: &KeySeed, features: NegotiatedFeatures) {
        self.end.onion.add_layer(party, features.cipher, seed);
        self.end.streams.start(party, features);
        self.is_joined = true;
    }

    /// The first hop's reply, which is the one cell that comes under no layer.
    fn receive_created(&mut self, cell: Cell, now: Instant) -> Result<(), Fault> {
        match mem::take(&mut self.stage) {
            Stage::Creating(expected, pending) if cell.command == expected => {
                let is_fast = expected == Command::CREATED_FAST;
                let reply = if is_fast { cell.body } else { parse_reply(cell.body)? };
                self.add_hops(pending, reply, now)
            }
            _ => Err(Misbehaviour::UnexpectedCell.into()),
        }
    }

    fn receive_message(&mut self, cell: Cell, now: Instant) -> Result<(), Fault> {
        let mut body = relay_body(cell)?;
        let peeled = self.end.onion.peel(cell.command, &mut body);
        let (hop, tag) = peeled.ok_or(Misbehaviour::UnsealedCell)?;
        if hop + 1 < self.end.onion.depth() {
            let format = self.end.onion.format_of(hop).ok_or(Misuse::NoSuchHop)?;
            let Message { command, data, .. } = Message::parse(format, &body)?;
            // A service doesn't wait for its rendezvous point to confirm an upgrade.
            if let Some((_, owed)) = self.confirmation.take_if(|(from, _)| *from == hop) {
                let done = Some(data).filter(|_| command == RelayCommand::UPGRADE_DONE);
                return Ok(owed.verify(done.ok_or(Misbehaviour::UpgradeNotConfirmed)?)?);
            }
            return self.take_reply(hop, command, data, Misbehaviour::MessageFromEarlierHop);
        }
        let delivered = self.end.deliver(cell.command, &body, tag, now)?;
        if let Some((from, owed)) = self.confirmation.take() {
            self.confirm_upgrade(Some(owed).filter(|_| from == hop), delivered)?;
            self.end.streams.release_data(&mut self.end.onion, now);
            return Ok(());
        }
        match delivered {
            Delivered::Message(message) => self.obey(hop, message, now),
            Delivered::NewStream(key, purpose) => {
                self.events.push_back(ClientEvent::Stream(key, purpose));
                Ok(())
            }
            Delivered::Consumed | Delivered::Padding
                if matches!(self.stage, Stage::Upgrading { .. } | Stage::Offering { .. }) =>
            {
                Err(Misbehaviour::MessageDuringUpgrade.into())
            }
            // Cells that serve no purpose could be a signal to a guard that counts them.
            Delivered::Padding => Err(Misbehaviour::Padding.into()),
            Delivered::Fragment { is_full: true } if !self.is_idle() => Ok(()),
            Delivered::Fragment { .. } => Err(Misbehaviour::FragmentOutOfPlace.into()),
            Delivered::Consumed => Ok(()),
        }
    }

    fn obey(&mut self, hop: usize, message: CircuitMessage, now: Instant) -> Result<(), Fault> {
        let CircuitMessage { command, data, .. } = message;
        match (mem::take(&mut self.stage), command) {
            (Stage::Extending(expected, pending), _) if command == expected => {
                self.add_hops(pending, parse_reply(&data)?, now)
            }
            (Stage::Awaiting(visitor), RelayCommand::RENDEZVOUS2) => {
                self.join(*visitor, &data, now)
            }
            (Stage::Upgrading { peer, classical, upgrade_seed }, RelayCommand::UPGRADE_OFFER) => {
                self.upgrade(&peer, &classical, &data, StdRng::from_seed(*upgrade_seed))?;
                self.send_next(now);
                Ok(())
            }
            (Stage::Offering { key, offer, classical }, RelayCommand::UPGRADE_ANSWER) => {
                let (tag, seed) = offer.confirm_as_service(&classical, &key, &data)?;
                self.end.onion.upgrade(Party::Relay, &seed);
                self.end.onion.send(RelayCommand::UPGRADE_DONE, 0, &tag);
                self.end.streams.admit();
                Ok(())
            }
            (_, RelayCommand::TRUNCATED) => Err(destroyed(&data)),
            (stage, _) => {
                self.stage = stage;
                self.take_reply(hop, command, &data, Misbehaviour::UnexpectedMessage)
            }
        }
    }

    /// Passes on a message that was asked for. Any other is the fault given.
    fn take_reply(
        &mut self,
        hop: usize,
        command: RelayCommand,
        data: &[u8],
        otherwise: Misbehaviour,
    ) -> Result<(), Fault> {
        let reply = ExpectedReply { hop, command };
        if self.standing.as_ref() != Some(&reply) {
            let index = self.expected.iter().position(|it| *it == reply).ok_or(otherwise)?;
            self.expected.swap_remove(index);
        }
        self.events.push_back(ClientEvent::Reply { hop, command, data: data.into() });
        Ok(())
    }

    /// Finishes a handshake: one hop's, or in one pass the whole path's.
    fn add_hops(&mut self, pending: Pending, reply: &[u8], now: Instant) -> Result<(), Fault> {
        for Agreed { features, seed, upgrade } in pending.finish(reply)? {
            features.check_increment(self.end.streams.parameters())?;
            self.end.onion.add_layer(Party::Client, features.cipher, &seed);
            self.end.streams.start(Party::Client, features);
            match upgrade {
                Some((hop, upgrade_seed)) => {
                    let (peer, classical) = (Upgrader::Relay(hop), seed.into());
                    self.stage = Stage::Upgrading { peer, classical, upgrade_seed };
                }
                None => self.events.push_back(ClientEvent::HopAdded(features.cipher)),
            }
        }
        self.send_next(now);
        Ok(())
    }

    /// Finishes the handshake with a service.
    fn join(&mut self, visitor: Visitor, rendezvous2: &[u8], now: Instant) -> Result<(), Fault> {
        let Visitor { finish, terms, upgrade_seed } = visitor;
        let seed = finish(rendezvous2).ok_or(Misbehaviour::RendezvousNotProven)?;
        self.add_virtual_hop(Party::Client, &seed, terms.features());
        match terms {
            Terms::Classical { .. } => self.events.push_back(ClientEvent::Joined),
            Terms::Upgraded(key) => {
                let (peer, classical) = (Upgrader::Service(key), seed.into());
                self.stage = Stage::Upgrading { peer, classical, upgrade_seed };
                self.asked = Some(now);
            }
        }
        Ok(())
    }

    /// Answers the last hop's offer, and changes to the post-quantum keys at once.
    fn upgrade(
        &mut self,
        peer: &Upgrader,
        classical: &KeySeed,
        offer: &[u8],
        mut rng: StdRng,
    ) -> Result<(), Fault> {
        let (answer, event) = match peer {
            Upgrader::Relay(Hop { relay, suite, .. }) => {
                let size = suite.ml_kem().ok_or(Misuse::ClassicalUpgrade)?;
                let answer = upgrade::answer(size, classical, &relay.onion_keys, offer, &mut rng)?;
                (answer, ClientEvent::HopAdded(Cipher::Cgo256))
            }
            Upgrader::Service(key) => {
                // Until the confirmation, whoever steals the key later could read what is sent.
                self.end.streams.hold_data();
                (upgrade::answer_service(classical, key, offer, &mut rng)?, ClientEvent::Joined)
            }
        };
        self.end.onion.send_fragmented(RelayCommand::UPGRADE_ANSWER, &answer.message);
        self.end.onion.upgrade(Party::Client, &answer.seed);
        self.confirmation = Some((self.end.onion.depth() - 1, answer.confirmation));
        self.events.push_back(event);
        Ok(())
    }

    fn confirm_upgrade(
        &mut self,
        owed: Option<Confirmation>,
        first: Delivered,
    ) -> Result<(), Fault> {
        if let Some(owed) = owed
            && let Delivered::Message(CircuitMessage {
                command: RelayCommand::UPGRADE_DONE,
                data,
                ..
            }) = first
        {
            return Ok(owed.verify(&data)?);
        }
        // The message may have reached a stream, whose reader must not believe it.
        self.end.discard();
        Err(Misbehaviour::UpgradeNotConfirmed.into())
    }

    fn send_next(&mut self, now: Instant) {
        let is_idle = self.is_idle();
        let Some(Request { message, pending }) = self.queue.pop_front_if(|_| is_idle) else {
            return;
        };
        self.asked = Some(now);
        let onion = &mut self.end.onion;
        self.stage = match message {
            Opening::Fast(request) => {
                onion.send_cell(Command::CREATE_FAST, &request);
                Stage::Creating(Command::CREATED_FAST, pending)
            }
            Opening::Create(_, create) if onion.depth() == 0 => {
                let (command, reply) = create_commands(&create);
                onion.send_cell(command, &create.encode());
                Stage::Creating(reply, pending)
            }
            Opening::Create(next, create) if create.is_narrow() => {
                onion.send(RelayCommand::EXTEND2, 0, &Extend { next, create }.encode());
                Stage::Extending(RelayCommand::EXTENDED2, pending)
            }
            Opening::Create(next, create) => {
                onion.send_fragmented(RelayCommand::EXTEND_WIDE, &Extend { next, create }.encode());
                Stage::Extending(RelayCommand::EXTENDED_WIDE, pending)
            }
        };
    }
}
