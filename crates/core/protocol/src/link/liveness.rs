//! Finds out whether the neighbour on an open link is still running.
//!
//! TCP can't tell, since the kernel of a frozen process goes on acknowledging. Nor can silence,
//! since an idle neighbour owes nothing. So when a link that has circuits falls quiet, the node
//! sends a cell that this neighbour is bound to answer, and only that answer is timed. The cell goes
//! no further than the neighbour, and any cell from the neighbour will do as the answer.

use std::time::{Duration, Instant};

use pqntor_cell::{Cell, Command};

use crate::patience::Patience;

/// A link counts as quiet after the stall time-out divided by this.
const QUIET_DIVISOR: u32 = 6;
/// The first byte of a KEEPALIVE.
const ANSWER: u8 = 0;
const QUESTION: u8 = 1;

/// What one end of a link knows of the other's health.
pub struct Liveness {
    /// `None` for a neighbour that is bound to answer nothing.
    probe: Option<Probe>,
    /// When to find out whether a pqntor neighbour knows KEEPALIVE. Older ones ignore it.
    greeting: Option<Instant>,
    quiet_time: Duration,
    patience: Patience,
    last_heard: Instant,
    /// When the link was last found to have no circuit, and so no need of a probe.
    last_unused: Instant,
    /// When a probe left, if nothing has come since.
    asked: Option<Instant>,
}

/// What the link's handshake showed of the neighbour.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub is_pqntor: bool,
    pub is_relay: bool,
}

/// A way to get an answer from a neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Send [`Liveness::QUESTION`].
    Keepalive,
    /// Ask for a one-hop circuit, and close it again. A refusal is an answer too.
    CreateFast,
}

/// The neighbour has not answered a probe, and the link must be closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the neighbour's keep-alive did not come in time")]
pub struct Unresponsive;

impl Liveness {
    pub const QUESTION: Cell<'static> = keepalive(&[QUESTION]);

    /// For a link that has opened just now.
    pub fn new(neighbour: Neighbour, stall_timeout: Duration, now: Instant) -> Self {
        let quiet_time = stall_timeout / QUIET_DIVISOR;
        // Our own clients refuse a CREATE_FAST. Others may take it for an attack.
        let answers_creates = neighbour.is_relay || neighbour.is_pqntor;
        Self {
            probe: answers_creates.then_some(Probe::CreateFast),
            greeting: neighbour.is_pqntor.then(|| now + quiet_time / 2),
            quiet_time,
            patience: Patience::new(stall_timeout),
            last_heard: now,
            last_unused: now,
            asked: None,
        }
    }

    pub fn last_heard(&self) -> Instant {
        self.last_heard
    }

    /// Notes that something has come from the neighbour.
    pub fn heard(&mut self, now: Instant) {
        (self.last_heard, self.asked) = (now, None);
    }

    /// Takes the body of a KEEPALIVE, and gives the cell to send back.
    pub fn receive_keepalive(&mut self, body: &[u8]) -> Option<Cell<'static>> {
        (self.probe, self.greeting) = (Some(Probe::Keepalive), None);
        (body.first() == Some(&QUESTION)).then_some(keepalive(&[ANSWER]))
    }

    /// When [`Self::handle_timeout`] must next be called. Nothing that arrives brings this forward
    /// to less than a quiet time from now, so the caller need not be woken by cells.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let deadline = match self.asked {
            Some(asked) => self.patience.deadline(asked).min(now + self.quiet_time),
            None => self.greeting.unwrap_or_else(|| self.quiet_at()),
        };
        self.probe.and(Some(deadline))
    }

    /// Gives the probe to send, if it is time for one.
    pub fn handle_timeout(
        &mut self,
        has_circuits: bool,
        now: Instant,
    ) -> Result<Option<Probe>, Unresponsive> {
        if let Some(asked) = self.asked {
            let is_overdue = self.patience.has_run_out(asked, now);
            return if is_overdue { Err(Unresponsive) } else { Ok(None) };
        }
        if self.greeting.take_if(|due| now >= *due).is_some() {
            return Ok(Some(Probe::Keepalive));
        }
        if now < self.quiet_at() {
            return Ok(None);
        }
        if !has_circuits {
            self.last_unused = now;
            return Ok(None);
        }
        self.asked = self.probe.and(Some(now));
        Ok(self.probe)
    }

    fn quiet_at(&self) -> Instant {
        self.last_heard.max(self.last_unused) + self.quiet_time
    }
}

const fn keepalive(body: &'static [u8]) -> Cell<'static> {
    Cell { circuit: 0, command: Command::KEEPALIVE, body }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DEFAULT_STALL_TIMEOUT, epoch};

    const PQNTOR: Neighbour = Neighbour { is_pqntor: true, is_relay: true };
    const STOCK_RELAY: Neighbour = Neighbour { is_pqntor: false, is_relay: true };
    const STOCK_CLIENT: Neighbour = Neighbour { is_pqntor: false, is_relay: false };

    /// One end of a link, and the probes that it has sent, by the second.
    struct End {
        liveness: Liveness,
        opened: Instant,
        now: Instant,
        has_circuits: bool,
        sent: Vec<(u64, Probe)>,
    }

    impl End {
        fn facing(neighbour: Neighbour) -> Self {
            let now = epoch();
            let liveness = Liveness::new(neighbour, DEFAULT_STALL_TIMEOUT, now);
            Self { liveness, opened: now, now, has_circuits: true, sent: Vec::new() }
        }

        /// Runs up to this second, beside a neighbour that answers these probes. Gives the second
        /// at which it gave the neighbour up.
        fn run(&mut self, until: u64, answered: &[Probe]) -> Option<u64> {
            let end = self.opened + Duration::from_secs(until);
            while let Some(now) = self.liveness.next_deadline(self.now).filter(|it| *it <= end) {
                self.now = now;
                let second = (now - self.opened).as_secs();
                let Ok(probe) = self.liveness.handle_timeout(self.has_circuits, now) else {
                    return Some(second);
                };
                self.sent.extend(probe.map(|probe| (second, probe)));
                if probe.is_some_and(|probe| answered.contains(&probe)) {
                    self.liveness.heard(now);
                    if probe == Some(Probe::Keepalive) {
                        assert_eq!(self.liveness.receive_keepalive(&[ANSWER]), None);
                    }
                }
            }
            None
        }
    }

    #[test]
    fn our_own_nodes_need_only_keepalives() {
        let mut end = End::facing(PQNTOR);
        assert_eq!(end.run(50, &[Probe::Keepalive]), None);
        assert_eq!(end.sent, [10, 30, 50].map(|second| (second, Probe::Keepalive)));
        assert_eq!(end.run(1000, &[]), Some(70 + 120));
        assert_eq!(end.sent.len(), 4, "one question is enough on a reliable link");
    }

    #[test]
    fn a_relay_that_knows_no_keepalive_is_asked_for_a_circuit() {
        for (neighbour, greetings) in [(PQNTOR, 1), (STOCK_RELAY, 0)] {
            let mut end = End::facing(neighbour);
            assert_eq!(end.run(3600, &[Probe::CreateFast]), None);
            let keepalives = end.sent.iter().filter(|(_, probe)| *probe == Probe::Keepalive);
            assert_eq!(keepalives.count(), greetings);
            assert_eq!(end.run(9000, &[]), Some(3620 + 120));
        }
    }

    #[test]
    fn a_stock_client_is_never_asked_or_given_up() {
        let mut end = End::facing(STOCK_CLIENT);
        assert_eq!((end.run(100_000, &[]), end.sent.len()), (None, 0));
    }

    #[test]
    fn a_link_is_probed_only_once_it_has_a_circuit() {
        let mut end = End { has_circuits: false, ..End::facing(STOCK_RELAY) };
        assert_eq!((end.run(1000, &[]), end.sent.len()), (None, 0));
        end.has_circuits = true;
        assert_eq!(end.run(9000, &[]), Some(1020 + 120));
    }

    #[test]
    fn a_node_that_was_frozen_reads_the_answer_before_it_judges() {
        let mut end = End::facing(STOCK_RELAY);
        end.run(20, &[]);
        end.now += Duration::from_secs(3600);
        assert_eq!(end.liveness.handle_timeout(true, end.now), Ok(None));
        end.liveness.heard(end.now);
        assert_eq!(end.run(9000, &[Probe::CreateFast]), None);
    }

    #[test]
    fn a_question_gets_an_answer_and_an_answer_gets_none() {
        let mut liveness = End::facing(PQNTOR).liveness;
        let answer = liveness.receive_keepalive(Liveness::QUESTION.body).unwrap();
        assert_eq!(liveness.receive_keepalive(answer.body), None);
    }
}
