//! A relay's side of a circuit: answering, extending and forwarding.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use pqntor_cell::create::{Create, Extend, NextHop, encode_reply, parse_reply};
use pqntor_cell::{Cell, Command, Format, Party, RelayCommand};
use pqntor_handshake::KeySeed;
use rand::CryptoRng;

use super::answer::{Answer, Sealer, Step, Upgrade};
use super::endpoint::{Delivered, Endpoint};
use super::fragments::{self, CircuitMessage};
use super::{Side, check_not_destroyed, create_commands, relay_body};
use crate::features::NegotiatedFeatures;
use crate::onion::{BINDING_LEN, drain};
use crate::patience::Patience;
use crate::stream::{Purpose, StreamKey};
use crate::{Fault, Misbehaviour, Misuse, Owed, Settings};

/// Each EXTEND needs one, so this bounds a circuit's length.
const MAX_RELAY_EARLY: u8 = 8;
/// How long a relay holds state for an extension, an upgrade or a message that is unfinished.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long a visitor may wait here for an onion service. Clients give up well before.
const RENDEZVOUS_PATIENCE: Duration = Duration::from_mins(10);

/// A circuit as one of its relays sees it: one layer of keys, and up to two neighbours.
pub struct RelayCircuit {
    pub(super) end: Endpoint,
    next: Next,
    /// While this is set, nothing but the client's answer to it may come.
    upgrade: Option<Box<OfferedUpgrade>>,
    relay_early: u8,
    /// A circuit gets one [`OnionRequest`], so that each costs its sender a handshake.
    has_made_onion_request: bool,
    /// Cells for the next hop.
    output: Vec<u8>,
    events: VecDeque<RelayEvent>,
    /// Since when a peer has owed something.
    waiting_since: Option<Instant>,
    patience: Patience,
}

/// Something that the relay must do for a circuit.
#[derive(Debug)]
pub enum RelayEvent {
    /// Get a link to this hop, and then call [`RelayCircuit::attach`].
    Extend(NextHop),
    /// Serve this stream, and release it when done.
    Stream(StreamKey, Purpose),
    /// Act as an introduction point or a rendezvous point, or close the circuit.
    Onion(OnionRequest),
}

/// An ESTABLISH_INTRO, INTRODUCE1, ESTABLISH_RENDEZVOUS or RENDEZVOUS1, which is yet to be parsed.
pub struct OnionRequest {
    pub command: RelayCommand,
    pub data: Vec<u8>,
    /// The circuit's [binding](Endpoint::binding).
    pub binding: [u8; BINDING_LEN],
}

impl fmt::Debug for OnionRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OnionRequest").field(&self.command).finish_non_exhaustive()
    }
}

/// What lies beyond this relay.
enum Next {
    /// Nothing: this is the last hop.
    None,
    /// The client has named a next hop, to which there is no link yet.
    Connecting {
        create: Create,
        report: Report,
    },
    /// A CREATE is out under this id, and a cell of the `expected` kind must answer it.
    Creating {
        id: u32,
        expected: Command,
        report: Report,
    },
    /// The next hop, which knows the circuit by this id.
    Open(u32),
    /// Nothing, for good: an onion service takes its introductions here.
    Introductions,
    /// A visitor waits here for an onion service, until this time.
    Service(Instant),
    /// A service has come for its visitor. What it sends to that one is held until the join.
    Visitor,
    /// Another circuit that ends at this relay.
    Joined,
    Closed,
}

/// How the next hop's reply goes back to the client.
enum Report {
    Extended2,
    ExtendedWide,
    OnePass(Box<Sealer>, NegotiatedFeatures),
}

struct OfferedUpgrade {
    upgrade: Upgrade,
    /// The keys of the ntor-v3 handshake, which go into the new ones.
    classical: KeySeed,
}

impl RelayCircuit {
    /// A circuit whose CREATE came with this id. [`Self::accept`] starts it.
    pub fn new(id: u32, settings: Settings, rng: &mut impl CryptoRng) -> Self {
        Self {
            end: Endpoint::new(id, settings, rng),
            next: Next::None,
            upgrade: None,
            relay_early: 0,
            has_made_onion_request: false,
            output: Vec::new(),
            events: VecDeque::new(),
            waiting_since: None,
            patience: Patience::new(PATIENCE),
        }
    }

    /// Replies to the circuit's CREATE.
    pub fn accept(&mut self, answer: Answer, now: Instant) -> Result<(), Fault> {
        if !matches!(self.next, Next::None) || self.end.onion.depth() > 0 {
            return Err(Misuse::OutOfTurn.into());
        }
        let Answer { features, step, .. } = answer;
        match step {
            Step::Reply { command, reply, seed, upgrade } => {
                let is_fast = command == Command::CREATED_FAST;
                let body = if is_fast { reply } else { encode_reply(&reply) };
                self.start(command, &body, features, &seed);
                match upgrade {
                    Some(upgrade) => self.offer(upgrade, seed),
                    None => self.end.streams.admit(),
                }
            }
            Step::OnePass { sealer, onward: Some((next, create)) } => {
                self.extend(next, create, Report::OnePass(sealer.into(), features))?;
            }
            Step::OnePass { sealer, onward: None } => self.seal(sealer, features, &[])?,
        }
        self.note_waiting(now);
        Ok(())
    }

    /// Goes on after [`RelayEvent::Extend`], with this id on the link to the next hop.
    pub fn attach(&mut self, id: u32) -> Result<(), Fault> {
        let Next::Connecting { create, report } = mem::replace(&mut self.next, Next::Closed) else {
            return Err(Misuse::OutOfTurn.into());
        };
        let (command, expected) = create_commands(&create);
        Cell { circuit: id, command, body: &create.encode() }.encode(&mut self.output);
        self.next = Next::Creating { id, expected, report };
        Ok(())
    }

    /// Sends the client a message about an onion service. A closed circuit sends nothing.
    pub fn send(&mut self, command: RelayCommand, data: &[u8]) -> Result<(), Fault> {
        if data.len() > self.end.onion.format().capacity(command) {
            return Err(Misuse::MessageTooLong.into());
        }
        self.end.onion.send(command, 0, data);
        Ok(())
    }

    /// Makes each of two circuits that end here the other's next hop, so that their clients can
    /// talk. From then on the caller hands each one's outward cells to the other, as cells from
    /// [`Side::Outward`].
    pub fn join(&mut self, other: &mut Self) -> Result<(), Fault> {
        let ends_here = |circuit: &Self| {
            matches!(circuit.next, Next::None | Next::Service(_) | Next::Visitor)
                && circuit.end.onion.depth() > 0
                && circuit.upgrade.is_none()
        };
        if !ends_here(self) || !ends_here(other) {
            return Err(Misuse::OutOfTurn.into());
        }
        (self.next, other.next) = (Next::Joined, Next::Joined);
        self.take_held_cells(other)?;
        other.take_held_cells(self)
    }

    /// Takes in a cell. After a fault the caller must [`close`](Self::close).
    pub fn receive(&mut self, from: Side, cell: Cell, now: Instant) -> Result<(), Fault> {
        check_not_destroyed(cell)?;
        match (from, &self.next) {
            (_, Next::Closed) => {}
            (Side::Inward, _) if cell.command.is_relay() => self.forward(cell, now)?,
            (Side::Outward, Next::Open(_) | Next::Joined) if cell.command == Command::RELAY => {
                self.end.onion.pass_back(relay_body(cell)?);
            }
            (Side::Outward, &Next::Creating { id, expected, .. }) if cell.command == expected => {
                self.report(id, parse_reply(cell.body)?)?;
            }
            _ => return Err(Misbehaviour::UnexpectedCell.into()),
        }
        self.note_waiting(now);
        Ok(())
    }

    /// The whole cells that wait for this neighbour.
    pub fn take_output(&mut self, to: Side) -> Vec<u8> {
        match to {
            Side::Inward => self.end.onion.take_output(),
            Side::Outward => drain(&mut self.output),
        }
    }

    pub fn next_event(&mut self) -> Option<RelayEvent> {
        self.events.pop_front()
    }

    /// The streams that end at this relay.
    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.end
    }

    /// When [`Self::handle_timeout`] must next be called.
    pub fn next_deadline(&self) -> Option<Instant> {
        let own = self.waiting_since.map(|since| self.patience.deadline(since));
        let rendezvous = if let Next::Service(until) = self.next { Some(until) } else { None };
        [own, rendezvous, self.end.streams.next_deadline()].into_iter().flatten().min()
    }

    /// Fails if a peer has owed something for too long.
    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Fault> {
        if matches!(self.next, Next::Service(until) if now >= until) {
            return Err(Fault::Overdue(Owed::Service));
        }
        match (self.owed(), self.waiting_since) {
            (Some(owed), Some(since)) if self.patience.has_run_out(since, now) => {
                Err(Fault::Overdue(owed))
            }
            _ => self.end.streams.handle_timeout(now),
        }
    }

    /// Erases the keys and cuts the streams. Those that had ended can still be read to their end.
    pub fn close(&mut self) {
        (self.next, self.upgrade, self.waiting_since) = (Next::Closed, None, None);
        self.output = Vec::new();
        self.events.clear();
        self.end.close();
    }

    fn owed(&self) -> Option<Owed> {
        let is_extending = matches!(self.next, Next::Connecting { .. } | Next::Creating { .. });
        if is_extending || self.upgrade.is_some() {
            return Some(Owed::Handshake);
        }
        self.end.fragments.is_busy().then_some(Owed::Fragment)
    }

    /// The time runs on while a peer sends one fragment after another.
    fn note_waiting(&mut self, now: Instant) {
        self.waiting_since = self.owed().and(self.waiting_since.or(Some(now)));
    }

    /// Peels a cell from the client, and either obeys it or passes it on.
    fn forward(&mut self, cell: Cell, now: Instant) -> Result<(), Fault> {
        self.relay_early += u8::from(cell.command == Command::RELAY_EARLY);
        if self.relay_early > MAX_RELAY_EARLY {
            return Err(Misbehaviour::TooManyRelayEarly.into());
        }
        let mut body = relay_body(cell)?;
        let Some((_, tag)) = self.end.onion.peel(cell.command, &mut body) else {
            let (circuit, command) = match self.next {
                Next::Open(id) => (id, cell.command),
                // The other client takes RELAY_EARLY for an attack, since it can't be extended to.
                Next::Joined | Next::Visitor => (0, Command::RELAY),
                _ => return Err(Misbehaviour::CellForNobody.into()),
            };
            Cell { circuit, command, body: &body }.encode(&mut self.output);
            return Ok(());
        };
        match self.end.deliver(cell.command, &body, tag, now)? {
            Delivered::Message(message) => self.obey(message, now),
            Delivered::NewStream(key, purpose) => {
                self.events.push_back(RelayEvent::Stream(key, purpose));
                Ok(())
            }
            Delivered::Consumed | Delivered::Padding if self.upgrade.is_some() => {
                Err(Misbehaviour::MessageDuringUpgrade.into())
            }
            Delivered::Consumed | Delivered::Padding | Delivered::Fragment { .. } => Ok(()),
        }
    }

    fn obey(&mut self, message: CircuitMessage, now: Instant) -> Result<(), Fault> {
        let CircuitMessage { carrier, command, data } = message;
        match (self.upgrade.take(), command) {
            (Some(pending), RelayCommand::UPGRADE_ANSWER) => {
                let OfferedUpgrade { upgrade: Upgrade { offer, onion_keys }, classical } = *pending;
                let (tag, seed) = offer.confirm(&classical, &onion_keys, &data)?;
                self.end.onion.upgrade(Party::Relay, &seed);
                self.end.onion.send(RelayCommand::UPGRADE_DONE, 0, &tag);
                self.end.streams.admit();
                Ok(())
            }
            (Some(_), _) => Err(Misbehaviour::UpgradeNotAnswered.into()),
            (None, RelayCommand::EXTEND2 | RelayCommand::EXTEND_WIDE) => {
                let Extend { next, create } = Extend::parse(&data)?;
                if carrier != Command::RELAY_EARLY {
                    return Err(Misbehaviour::ExtendOutsideRelayEarly.into());
                }
                let is_wide = command == RelayCommand::EXTEND_WIDE;
                self.extend(
                    next,
                    create,
                    if is_wide { Report::ExtendedWide } else { Report::Extended2 },
                )
            }
            (
                None,
                RelayCommand::ESTABLISH_INTRO
                | RelayCommand::INTRODUCE1
                | RelayCommand::ESTABLISH_RENDEZVOUS
                | RelayCommand::RENDEZVOUS1,
            ) => self.request(command, data, now),
            // Tor drops what it does not know under tor1, and refuses padding machines quietly.
            (None, RelayCommand::PADDING_NEGOTIATE) => Ok(()),
            (None, _)
                if self.end.onion.format() == Format::V0 && command != RelayCommand::TRUNCATE =>
            {
                Ok(())
            }
            (None, _) => Err(Misbehaviour::UnexpectedMessage.into()),
        }
    }

    /// Reserves the circuit for what the message asks, since more cells may follow it at once.
    fn request(&mut self, command: RelayCommand, data: Vec<u8>, now: Instant) -> Result<(), Fault> {
        if mem::replace(&mut self.has_made_onion_request, true) || !matches!(self.next, Next::None)
        {
            return Err(Misbehaviour::OnionRequestOutOfPlace.into());
        }
        self.next = match command {
            RelayCommand::ESTABLISH_INTRO => Next::Introductions,
            RelayCommand::ESTABLISH_RENDEZVOUS => Next::Service(now + RENDEZVOUS_PATIENCE),
            RelayCommand::RENDEZVOUS1 => Next::Visitor,
            // A stock client whose introduction is refused extends to the next introduction point.
            _ => Next::None,
        };
        let binding = self.end.binding().ok_or(Misuse::OutOfTurn)?;
        self.events.push_back(RelayEvent::Onion(OnionRequest { command, data, binding }));
        Ok(())
    }

    /// Passes back what the other circuit's client has sent ahead of the join.
    fn take_held_cells(&mut self, other: &mut Self) -> Result<(), Fault> {
        let held = drain(&mut other.output);
        let mut rest = &held[..];
        while let Some((cell, len)) = Cell::parse(rest) {
            self.end.onion.pass_back(relay_body(cell)?);
            rest = &rest[len..];
        }
        Ok(())
    }

    fn extend(&mut self, next: NextHop, create: Create, report: Report) -> Result<(), Fault> {
        if !matches!(self.next, Next::None) {
            return Err(Misbehaviour::SecondExtend.into());
        }
        self.next = Next::Connecting { create, report };
        self.events.push_back(RelayEvent::Extend(next));
        Ok(())
    }

    /// Passes the next hop's reply back to the client.
    fn report(&mut self, id: u32, reply: &[u8]) -> Result<(), Fault> {
        let Next::Creating { report, .. } = mem::replace(&mut self.next, Next::Open(id)) else {
            return Ok(());
        };
        let (data, narrow) = (encode_reply(reply), RelayCommand::EXTENDED2);
        match report {
            Report::Extended2 if data.len() <= self.end.onion.format().capacity(narrow) => {
                self.end.onion.send(narrow, 0, &data);
            }
            Report::ExtendedWide if data.len() <= fragments::MAX_LEN => {
                self.end.onion.send_fragmented(RelayCommand::EXTENDED_WIDE, &data);
            }
            Report::OnePass(sealer, features) => self.seal(*sealer, features, reply)?,
            _ => return Err(Misbehaviour::ReplyTooLong.into()),
        }
        Ok(())
    }

    /// Completes a one-pass reply with those from `behind` it.
    fn seal(
        &mut self,
        sealer: Sealer,
        features: NegotiatedFeatures,
        behind: &[u8],
    ) -> Result<(), Fault> {
        let (reply, seed) = sealer.reply.seal(&sealer.message, behind)?;
        self.start(Command::CREATED_WIDE, &encode_reply(&reply), features, &seed);
        self.end.streams.admit();
        Ok(())
    }

    /// Sends the reply to the CREATE, and takes up the keys that it establishes.
    fn start(
        &mut self,
        command: Command,
        body: &[u8],
        features: NegotiatedFeatures,
        seed: &KeySeed,
    ) {
        self.end.onion.send_cell(command, body);
        self.end.onion.add_layer(Party::Relay, features.cipher, seed);
        self.end.streams.start(Party::Relay, features);
    }

    fn offer(&mut self, upgrade: Upgrade, classical: KeySeed) {
        self.end.onion.send_fragmented(RelayCommand::UPGRADE_OFFER, upgrade.offer.message());
        self.upgrade = Some(Box::new(OfferedUpgrade { upgrade, classical }));
    }
}
