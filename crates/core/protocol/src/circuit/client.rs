//! The client's side of a circuit: adding hops, and upgrading them.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use pqntor_cell::create::{DestroyReason, Extend, parse_reply};
use pqntor_cell::{Cell, Cipher, Command, Party, RelayCommand};
use pqntor_handshake::KeySeed;
use pqntor_handshake::upgrade::{self, Confirmation};

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::request::{Agreed, Coins, Opening, Pending};
use super::{Control, End, Event, Fault, Request};
use crate::path::Hop;

#[derive(Default)]
pub(super) struct Client {
    stage: Stage,
    queue: VecDeque<Request>,
    /// Owed by the last hop, as its first message under the keys of an upgrade.
    confirmation: Option<Confirmation>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    /// A CREATE is out, and this cell must answer it.
    Creating(Command, Pending),
    /// An EXTEND is out, and this message must answer it.
    Extending(RelayCommand, Pending),
    /// The last hop has done ntor-v3, and its offer comes next.
    Upgrading(Hop, Box<KeySeed>, Coins),
}

impl Client {
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.stage, Stage::Idle)
    }

    pub(super) fn extend(&mut self, end: &mut End, request: Request) -> Result<(), Fault> {
        if end.streams.were_used() {
            return Err(Fault::Violation("a circuit that has carried streams can't be extended"));
        }
        self.queue.push_back(request);
        self.send_next(end);
        Ok(())
    }

    pub(super) fn receive(&mut self, end: &mut End, cell: Cell, now: Instant) -> Result<(), Fault> {
        if cell.command != Command::RELAY {
            return match mem::take(&mut self.stage) {
                Stage::Creating(expected, pending) if cell.command == expected => {
                    let is_fast = expected == Command::CREATED_FAST;
                    let reply = if is_fast { cell.body } else { parse_reply(cell.body)? };
                    self.add_hops(end, pending, reply)
                }
                _ => Err(Fault::Violation("an unexpected kind of cell")),
            };
        }
        let mut body = super::body(cell)?;
        let peeled = end.onion.peel(cell.command, &mut body);
        let (hop, tag) = peeled.ok_or(Fault::Violation("a cell that no hop sealed"))?;
        if hop + 1 != end.onion.depth() {
            return Err(Fault::Violation("a message from a hop that is not the last"));
        }
        let control = end.deliver(cell.command, &body, tag, now)?;
        match (self.confirmation.take(), control) {
            (Some(owed), Some(Control { command: RelayCommand::UPGRADE_DONE, data, .. })) => {
                Ok(owed.verify(&data)?)
            }
            (Some(_), _) => {
                end.streams.discard_all();
                Err(Fault::Violation("the relay did not confirm the upgrade"))
            }
            (None, Some(control)) => self.obey(end, control),
            (None, None) if matches!(self.stage, Stage::Upgrading(..)) => {
                end.fragments.check_busy()
            }
            (None, None) => Ok(()),
        }
    }

    fn obey(&mut self, end: &mut End, control: Control) -> Result<(), Fault> {
        match (mem::take(&mut self.stage), control.command) {
            (Stage::Extending(expected, pending), command) if command == expected => {
                self.add_hops(end, pending, parse_reply(&control.data)?)
            }
            (Stage::Upgrading(hop, old, coins), RelayCommand::UPGRADE_OFFER) => {
                self.upgrade(end, &hop, &old, &control.data, StdRng::from_seed(*coins))
            }
            (_, RelayCommand::TRUNCATED) => {
                Err(Fault::Destroyed(DestroyReason(control.data.first().copied().unwrap_or(0))))
            }
            _ => Err(Fault::Violation("an unexpected relay message")),
        }
    }

    fn add_hops(&mut self, end: &mut End, pending: Pending, reply: &[u8]) -> Result<(), Fault> {
        for Agreed { terms, seed, upgrade } in pending.finish(reply)? {
            end.onion.add_layer(Party::Client, terms.cipher, &seed);
            end.streams.start(Party::Client, terms);
            match upgrade {
                Some((hop, coins)) => self.stage = Stage::Upgrading(hop, seed.into(), coins),
                None => end.events.push_back(Event::HopAdded(terms.cipher)),
            }
        }
        self.send_next(end);
        Ok(())
    }

    fn upgrade(
        &mut self,
        end: &mut End,
        hop: &Hop,
        old: &KeySeed,
        offer: &[u8],
        mut rng: StdRng,
    ) -> Result<(), Fault> {
        let size = hop.suite.ml_kem().ok_or(Fault::Violation("an upgrade to a classical suite"))?;
        let answer = upgrade::answer(size, old, &hop.relay.onion_keys, offer, &mut rng)?;
        end.onion.send_fragmented(RelayCommand::UPGRADE_ANSWER, &answer.message);
        end.onion.upgrade(Party::Client, &answer.seed);
        self.confirmation = Some(answer.confirmation);
        end.events.push_back(Event::HopAdded(Cipher::Cgo256));
        self.send_next(end);
        Ok(())
    }

    fn send_next(&mut self, end: &mut End) {
        let is_idle = self.is_idle();
        let Some(Request { message, pending }) = self.queue.pop_front_if(|_| is_idle) else {
            return;
        };
        let onion = &mut end.onion;
        self.stage = match message {
            Opening::Fast(request) => {
                onion.send_cell(Command::CREATE_FAST, &request);
                Stage::Creating(Command::CREATED_FAST, pending)
            }
            Opening::Create(_, create) if onion.depth() == 0 => {
                let (command, reply) = super::relay::create_commands(&create);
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
