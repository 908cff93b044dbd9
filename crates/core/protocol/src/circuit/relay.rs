//! A relay's side of a circuit: answering, extending and forwarding.

use std::mem;
use std::time::Instant;

use pqntor_cell::create::{Create, Extend, NextHop, encode_reply, parse_reply};
use pqntor_cell::{Cell, Command, Format, Party, RelayCommand};
use pqntor_handshake::KeySeed;

use super::answer::{Sealer, Step, Upgrade};
use super::terms::Terms;
use super::{Answer, Control, End, Event, Fault, Side, fragments};

/// Each EXTEND needs one, so this bounds a circuit's length.
const MAX_RELAY_EARLY: u8 = 8;

#[derive(Default)]
pub(super) struct Relay {
    next: Next,
    /// An offer that is out, and the ntor-v3 seed. Nothing but its answer may come.
    upgrade: Option<Box<(Upgrade, KeySeed)>>,
    relay_early: u8,
    output: Vec<u8>,
}

#[derive(Default)]
enum Next {
    #[default]
    None,
    Connecting(Create, Report),
    /// A CREATE is out under this id, and this cell must answer it.
    Creating(u32, Command, Report),
    Open(u32),
}

/// How the next hop's reply goes back to the client.
enum Report {
    Extended2,
    ExtendedWide,
    OnePass(Box<Sealer>, Terms),
}

/// The cell that carries this request, and the one that carries its reply.
pub(super) fn create_commands(create: &Create) -> (Command, Command) {
    match create.is_narrow() {
        true => (Command::CREATE2, Command::CREATED2),
        false => (Command::CREATE_WIDE, Command::CREATED_WIDE),
    }
}

impl Relay {
    pub(super) fn accept(&mut self, end: &mut End, answer: Answer) -> Result<(), Fault> {
        let Answer { terms, step, .. } = answer;
        match step {
            Step::Reply { command, reply, seed, upgrade } => {
                let is_fast = command == Command::CREATED_FAST;
                let body = if is_fast { reply } else { encode_reply(&reply) };
                start(end, command, &body, terms, &seed, upgrade.is_some());
                if let Some(upgrade) = upgrade {
                    end.onion.send_fragmented(RelayCommand::UPGRADE_OFFER, upgrade.offer.message());
                    self.upgrade = Some(Box::new((upgrade, seed)));
                }
                Ok(())
            }
            Step::OnePass { sealer, onward: Some((next, create)) } => {
                self.extend(end, next, create, Report::OnePass(sealer.into(), terms))
            }
            Step::OnePass { sealer, onward: None } => seal(end, sealer, terms, &[]),
        }
    }

    pub(super) fn attach(&mut self, id: u32) {
        self.next = match mem::take(&mut self.next) {
            Next::Connecting(create, report) => {
                let (command, reply) = create_commands(&create);
                Cell { circuit: id, command, body: &create.encode() }.encode(&mut self.output);
                Next::Creating(id, reply, report)
            }
            other => other,
        };
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.upgrade.is_some() || matches!(self.next, Next::Connecting(..) | Next::Creating(..))
    }

    pub(super) fn take_output(&mut self) -> Vec<u8> {
        super::drain(&mut self.output)
    }

    pub(super) fn receive(
        &mut self,
        end: &mut End,
        from: Side,
        cell: Cell,
        now: Instant,
    ) -> Result<(), Fault> {
        match (from, &self.next) {
            (Side::Near, _) if cell.command.is_relay() => self.forward(end, cell, now),
            (Side::Far, Next::Open(_)) if cell.command == Command::RELAY => {
                end.onion.pass_back(super::body(cell)?);
                Ok(())
            }
            (Side::Far, &Next::Creating(id, expected, _)) if cell.command == expected => {
                self.report(end, id, parse_reply(cell.body)?)
            }
            _ => Err(Fault::Violation("an unexpected kind of cell")),
        }
    }

    fn forward(&mut self, end: &mut End, cell: Cell, now: Instant) -> Result<(), Fault> {
        self.relay_early += u8::from(cell.command == Command::RELAY_EARLY);
        if self.relay_early > MAX_RELAY_EARLY {
            return Err(Fault::Violation("too many RELAY_EARLY cells"));
        }
        let mut body = super::body(cell)?;
        let Some((_, tag)) = end.onion.peel(cell.command, &mut body) else {
            let Next::Open(circuit) = self.next else {
                return Err(Fault::Violation("a cell that is not recognised, and has no next hop"));
            };
            Cell { circuit, command: cell.command, body: &body }.encode(&mut self.output);
            return Ok(());
        };
        match end.deliver(cell.command, &body, tag, now)? {
            Some(control) => self.obey(end, control),
            None if self.upgrade.is_some() => end.fragments.check_busy(),
            None => Ok(()),
        }
    }

    fn obey(&mut self, end: &mut End, control: Control) -> Result<(), Fault> {
        let Control { carrier, command, data } = control;
        match (self.upgrade.take(), command) {
            (Some(pending), RelayCommand::UPGRADE_ANSWER) => {
                let (Upgrade { offer, onion_keys }, old) = *pending;
                let (tag, seed) = offer.confirm(&old, &onion_keys, &data)?;
                end.onion.upgrade(Party::Relay, &seed);
                end.onion.send(RelayCommand::UPGRADE_DONE, 0, &tag);
                end.streams.admit();
                Ok(())
            }
            (Some(_), _) => Err(Fault::Violation("the client did not answer the upgrade")),
            (None, RelayCommand::EXTEND2 | RelayCommand::EXTEND_WIDE) => {
                let Extend { next, create } = Extend::parse(&data)?;
                if carrier != Command::RELAY_EARLY {
                    return Err(Fault::Violation("an EXTEND outside RELAY_EARLY"));
                }
                let is_wide = command == RelayCommand::EXTEND_WIDE;
                self.extend(
                    end,
                    next,
                    create,
                    if is_wide { Report::ExtendedWide } else { Report::Extended2 },
                )
            }
            // Tor drops what it does not know under tor1, and refuses padding machines quietly.
            (None, RelayCommand::PADDING_NEGOTIATE) => Ok(()),
            (None, _) if end.onion.format() == Format::V0 && command != RelayCommand::TRUNCATE => {
                Ok(())
            }
            (None, _) => Err(Fault::Violation("an unexpected relay message")),
        }
    }

    fn extend(
        &mut self,
        end: &mut End,
        next: NextHop,
        create: Create,
        report: Report,
    ) -> Result<(), Fault> {
        if !matches!(self.next, Next::None) {
            return Err(Fault::Violation("a second EXTEND"));
        }
        self.next = Next::Connecting(create, report);
        end.events.push_back(Event::Extend(next));
        Ok(())
    }

    fn report(&mut self, end: &mut End, id: u32, reply: &[u8]) -> Result<(), Fault> {
        let Next::Creating(_, _, report) = mem::replace(&mut self.next, Next::Open(id)) else {
            return Ok(());
        };
        let (data, narrow) = (encode_reply(reply), RelayCommand::EXTENDED2);
        match report {
            Report::Extended2 if data.len() <= end.onion.format().capacity(narrow) => {
                end.onion.send(narrow, 0, &data);
            }
            Report::ExtendedWide if data.len() <= fragments::MAX_LEN => {
                end.onion.send_fragmented(RelayCommand::EXTENDED_WIDE, &data);
            }
            Report::OnePass(sealer, terms) => seal(end, *sealer, terms, reply)?,
            _ => return Err(Fault::Violation("a reply too long to pass back")),
        }
        Ok(())
    }
}

fn seal(end: &mut End, sealer: Sealer, terms: Terms, behind: &[u8]) -> Result<(), Fault> {
    let (reply, seed) = sealer.reply.seal(&sealer.message, behind)?;
    start(end, Command::CREATED_WIDE, &encode_reply(&reply), terms, &seed, false);
    Ok(())
}

fn start(
    end: &mut End,
    command: Command,
    body: &[u8],
    terms: Terms,
    seed: &KeySeed,
    upgrading: bool,
) {
    end.onion.send_cell(command, body);
    end.onion.add_layer(Party::Relay, terms.cipher, seed);
    end.streams.start(Party::Relay, terms);
    if !upgrading {
        end.streams.admit();
    }
}
