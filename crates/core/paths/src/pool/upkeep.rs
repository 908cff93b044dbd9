//! What the pool does by the clock: notices silence, closes spent circuits, and builds spares.

use std::time::{Duration, Instant};

use pqntor_cell::create::DestroyReason;
use pqntor_identity::RsaId;
use pqntor_protocol::circuit::Closure;

use super::Pool;
use super::circuit::Circuit;
use super::interface::{Action, CircuitId, CircuitPurpose, Error, StreamId};
use super::requests::{MAX_ATTEMPTS, Sent, Stage};
use crate::choice::Need;

const SPARES: usize = 2;
/// The pause before spares are built lets a waiting stream go first, and grows while builds fail.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A guard that leaves a probe unanswered this long is down. It is guard-spec's time to connect.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
/// An exit that has been silent this long is left for one that is ready. By then it would have
/// given up on its first address.
const EXIT_PATIENCE: Duration = Duration::from_secs(12);
/// After this long it is left in any case.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(25);

/// When spare circuits may next be built.
pub(super) struct Spares {
    not_before: Instant,
    pause: Duration,
}

impl Spares {
    pub(super) fn new(now: Instant) -> Self {
        Self { not_before: now, pause: SHORTEST_PAUSE }
    }
}

impl Pool {
    /// Does all that is due. `last_heard` tells when anything last came over a link from a relay.
    pub fn handle_timeout(&mut self, last_heard: impl Fn(RsaId) -> Option<Instant>) {
        self.deadline = None;
        if self.settings.use_guards {
            self.tend_guards(&last_heard);
        }
        for id in self.circuits.keys().copied().collect::<Vec<_>>() {
            self.tend_circuit(id, &last_heard);
        }
        for stream in self.streams_where(|stage| !matches!(stage, Stage::Idle | Stage::Open(_))) {
            self.tend_request(stream, &last_heard);
        }
        self.top_up();
    }

    /// A spare was taken or lost.
    pub(super) fn want_spares(&mut self) {
        if self.settings.keep_spares {
            self.wake_by(self.spares.not_before.max(self.now.steady + SHORTEST_PAUSE));
        }
    }

    fn tend_guards(&mut self, last_heard: &impl Fn(RsaId) -> Option<Instant>) {
        let (now, probe_time) = (self.now.steady, self.timing.probe_time());
        while let Some(guard) = self.guards_mut().next_probe(now) {
            self.actions.push_back(Action::Probe { guard, patience: self.probe_timeout() });
        }
        let silence_due = self.guards_mut().judge_silence(probe_time, last_heard, now);
        for deadline in [silence_due, self.guards().next_deadline(now)].into_iter().flatten() {
            self.wake_by(deadline);
        }
    }

    fn tend_circuit(&mut self, id: CircuitId, last_heard: &impl Fn(RsaId) -> Option<Instant>) {
        let Some(circuit) = self.circuits.get(&id) else { return };
        let &Circuit { guard, launched, changed, is_late, is_manual, .. } = circuit;
        if circuit.is_built() {
            if circuit.end_of_use(&self.settings).is_some_and(|end| self.is_due(end)) {
                let _ =
                    self.close(id, Closure::local(DestroyReason::FINISHED, "it has had its use"));
            }
        } else if self.is_due(launched + self.settings.build_timeout) {
            let _ = self.close(id, Closure::local(DestroyReason::TIMEOUT, "no answer in time"));
        } else if !is_manual {
            guard.into_iter().for_each(|guard| self.listen_to(guard, changed, last_heard));
            if !is_late && self.is_due(launched + self.timing.build_time()) {
                self.note_late_build(id);
            }
        }
    }

    fn tend_request(&mut self, stream: StreamId, last_heard: &impl Fn(RsaId) -> Option<Instant>) {
        let stage = self.requests[&stream].stage;
        match stage {
            Stage::Blocked(until) | Stage::Pausing(until) if self.is_due(until) => {
                self.dispatch(stream)
            }
            // The build goes on, and may yet be first.
            Stage::Awaiting(id) if !self.is_sound(&self.circuits[&id]) => self.dispatch(stream),
            Stage::Sent(sent) if !sent.is_abandoned => self.tend_sent(stream, sent, last_heard),
            _ => {}
        }
    }

    fn tend_sent(
        &mut self,
        stream: StreamId,
        mut sent: Sent,
        last_heard: &impl Fn(RsaId) -> Option<Instant>,
    ) {
        // If its circuit has closed, the caller is about to say so.
        let Some(&Circuit { guard, answered, .. }) = self.circuits.get(&sent.circuit) else {
            return;
        };
        let answer_time = self.timing.answer_time();
        sent.is_abandoned = self.is_due(sent.at + ANSWER_TIMEOUT.max(answer_time));
        if !sent.is_manual {
            guard.into_iter().for_each(|guard| self.listen_to(guard, sent.at, last_heard));
            let is_guard_silent = guard.is_some_and(|guard| self.guards().is_failing(guard));
            let is_exit_silent = answered < Some(sent.at) && self.is_due(sent.at + answer_time);
            if is_exit_silent && !is_guard_silent && !sent.is_doubted {
                self.doubt(sent.circuit);
            }
            sent.is_doubted |= is_guard_silent || is_exit_silent;
            if sent.is_doubted && !self.guards().is_stranded() && self.has_alternative(stream) {
                sent.is_abandoned |=
                    is_guard_silent || self.is_due(sent.at + EXIT_PATIENCE.max(answer_time));
            }
        }
        if sent.is_abandoned {
            self.actions.push_back(Action::Abandon { stream });
        }
        self.requests.entry(stream).and_modify(|request| request.stage = Stage::Sent(sent));
    }

    /// Whether another circuit is ready for a stream. If not, one is started beside the first.
    fn has_alternative(&mut self, stream: StreamId) -> bool {
        let may_move = self.requests[&stream].attempts + 1 < MAX_ATTEMPTS;
        let before = self.last_id;
        if self.evidence.logged.is_some() && !self.is_due(self.spares.not_before) {
            return false;
        }
        let Ok(other) = self.find_or_start(stream) else { return false };
        if self.last_id != before {
            self.pause_building();
        }
        may_move && self.circuits[&other].is_built()
    }

    /// The guard answers and the exit doesn't. The server may be slow, or a relay may have stopped,
    /// and a new circuit will tell which.
    fn doubt(&mut self, id: CircuitId) {
        let circuit = &self.circuits[&id];
        circuit.beyond_guard().for_each(|relay| self.suspects.accuse(relay, self.now.steady));
        let exit = &circuit.exit().nickname;
        self.evidence.problem = Some(format!("a request to the exit {exit} has had no answer"));
    }

    /// Probes a guard whose link is silent while something has waited on it `since` then. While the
    /// guard answers, the probes come at doubling intervals.
    fn listen_to(
        &mut self,
        guard: RsaId,
        since: Instant,
        last_heard: &impl Fn(RsaId) -> Option<Instant>,
    ) {
        let (now, heard) = (self.now.steady, last_heard(guard).map_or(since, |it| it.max(since)));
        if self.is_due(heard + self.timing.quiet_time().max(heard - since))
            && let Some(guard) = self.guards_mut().question(guard, now)
        {
            self.actions.push_back(Action::Probe { guard, patience: self.probe_timeout() });
            self.wake_by(now + self.timing.probe_time());
        }
    }

    fn probe_timeout(&self) -> Duration {
        PROBE_TIMEOUT.max(2 * self.timing.probe_time())
    }

    fn top_up(&mut self) {
        if !self.settings.keep_spares || self.directory.is_err() {
            return;
        }
        let is_spare = |circuit: &&Circuit| {
            circuit.claim.is_none()
                && circuit.takes_streams(&self.settings, self.now.steady)
                && self.is_sound(circuit)
        };
        let missing = SPARES - self.circuits.values().filter(is_spare).take(SPARES).count();
        if missing == 0 || !self.is_due(self.spares.not_before) {
            return;
        }
        let outcome = (0..missing).try_for_each(|_| self.build_spare());
        if let Err(error) = &outcome {
            self.report_problem(error.to_string());
            self.actions.push_back(Action::RefreshDirectory);
        }
        self.pause_building();
        if outcome.is_err() {
            self.wake_by(self.spares.not_before);
        }
    }

    fn build_spare(&mut self) -> Result<(), Error> {
        let for_the_web = self.choose(Need::Name { port: 443 }, &Default::default());
        let plan = for_the_web.or_else(|_| self.choose(Need::AnyExit, &Default::default()))?;
        self.start(plan, CircuitPurpose::General, false).map(drop)
    }

    fn pause_building(&mut self) {
        let is_failing = self.evidence.problem.is_some();
        let pause =
            if is_failing { (2 * self.spares.pause).min(LONGEST_PAUSE) } else { SHORTEST_PAUSE };
        self.spares = Spares { not_before: self.now.steady + pause, pause };
    }
}
