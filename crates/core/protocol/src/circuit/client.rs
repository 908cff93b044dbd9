//! The client's side of a circuit: adding hops, upgrading them, and talking to them.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use pqntor_cell::create::{Extend, parse_reply};
use pqntor_cell::{Cell, Cipher, Command, Message, Party, RelayCommand};
use pqntor_handshake::KeySeed;
use pqntor_handshake::upgrade::{self, Confirmation};
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};

use super::endpoint::{Delivered, Endpoint};
use super::fragments::CircuitMessage;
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
    /// Owed by the last hop, as its first message under the keys of an upgrade.
    confirmation: Option<Confirmation>,
    /// The replies that [`Self::send_to`] has asked for.
    expected: Vec<ExpectedReply>,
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
    /// The reply to a [`ClientCircuit::send_to`].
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
    /// The last hop has done ntor-v3, and its post-quantum offer comes next.
    Upgrading {
        hop: Hop,
        classical: Box<KeySeed>,
        upgrade_seed: UpgradeSeed,
    },
    Closed,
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
        if matches!(self.stage, Stage::Closed) {
            return Err(Misuse::OutOfTurn.into());
        }
        self.queue.push_back(request);
        self.send_next(now);
        Ok(())
    }

    /// Adds a last hop that is no relay: the client of another circuit, which the last relay has
    /// joined to this one. The two have agreed on `seed` by other means. The one that takes
    /// [`Party::Relay`] serves the streams that the other opens.
    pub fn add_virtual_hop(
        &mut self,
        party: Party,
        cipher: Cipher,
        seed: &KeySeed,
    ) -> Result<(), Fault> {
        if self.end.streams.were_used() {
            return Err(Misuse::ExtendAfterStreams.into());
        }
        if !self.is_idle() || self.end.onion.depth() == 0 || self.confirmation.is_some() {
            return Err(Misuse::StillBuilding.into());
        }
        self.end.onion.add_layer(party, cipher, seed);
        self.end.streams.start(party, NegotiatedFeatures::of_virtual_hop(cipher));
        if party == Party::Relay {
            self.end.streams.admit();
        }
        Ok(())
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
            return self.take_reply(hop, command, data, Misbehaviour::MessageFromEarlierHop);
        }
        let delivered = self.end.deliver(cell.command, &body, tag, now)?;
        if let Some(owed) = self.confirmation.take() {
            return self.confirm_upgrade(owed, delivered);
        }
        match delivered {
            Delivered::Message(message) => self.obey(hop, message, now),
            Delivered::NewStream(key, purpose) => {
                self.events.push_back(ClientEvent::Stream(key, purpose));
                Ok(())
            }
            Delivered::Consumed | Delivered::Padding
                if matches!(self.stage, Stage::Upgrading { .. }) =>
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
            (Stage::Upgrading { hop, classical, upgrade_seed }, RelayCommand::UPGRADE_OFFER) => {
                self.upgrade(&hop, &classical, &data, StdRng::from_seed(*upgrade_seed))?;
                self.send_next(now);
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
        let index =
            self.expected.iter().position(|expected| *expected == reply).ok_or(otherwise)?;
        self.expected.swap_remove(index);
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
                    self.stage = Stage::Upgrading { hop, classical: seed.into(), upgrade_seed };
                }
                None => self.events.push_back(ClientEvent::HopAdded(features.cipher)),
            }
        }
        self.send_next(now);
        Ok(())
    }

    /// Answers the last hop's offer, and changes to the post-quantum keys at once.
    fn upgrade(
        &mut self,
        hop: &Hop,
        classical: &KeySeed,
        offer: &[u8],
        mut rng: StdRng,
    ) -> Result<(), Fault> {
        let size = hop.suite.ml_kem().ok_or(Misuse::ClassicalUpgrade)?;
        let answer = upgrade::answer(size, classical, &hop.relay.onion_keys, offer, &mut rng)?;
        self.end.onion.send_fragmented(RelayCommand::UPGRADE_ANSWER, &answer.message);
        self.end.onion.upgrade(Party::Client, &answer.seed);
        self.confirmation = Some(answer.confirmation);
        self.events.push_back(ClientEvent::HopAdded(Cipher::Cgo256));
        Ok(())
    }

    fn confirm_upgrade(&mut self, owed: Confirmation, first: Delivered) -> Result<(), Fault> {
        if let Delivered::Message(CircuitMessage {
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
