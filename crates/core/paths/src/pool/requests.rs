//! Which circuit a stream gets, and whether it tries another when that one doesn't serve it.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use pqntor_cell::stream::EndReason;

use super::Pool;
use super::choosing::Refusals;
use super::circuit::{Circuit, Claim};
use super::interface::{Action, Answer, CircuitId, CircuitPurpose, Error, Isolation, StreamId};
use crate::choice::Need;
use crate::rules::NoPath;

/// Beyond this many streams at once, another circuit is built.
const MAX_STREAMS: usize = 1000;
/// A stream gives up after this many failed builds, which take 5 s if each fails at once.
const MAX_FAILED_BUILDS: u32 = 10;
/// The most exits that get to refuse, or to ignore, one stream.
pub(super) const MAX_ATTEMPTS: usize = 3;
/// With circuits that closed under it, which cost no time.
const MAX_CIRCUITS_TRIED: usize = 6;
/// How long a stream waits for a first directory, and for a better one.
const DIRECTORY_WAIT: Duration = Duration::from_secs(30);
const BETTER_DIRECTORY_WAIT: Duration = Duration::from_secs(1);
/// A circuit that has served nobody is kept this long, so that a burst of hopeless requests shares
/// a few circuits and later ones get others.
const MIN_TRIAL: Duration = Duration::from_secs(10);

/// A stream, from its arrival to its end.
pub(super) struct Request {
    isolation: Isolation,
    need: Need,
    pub(super) stage: Stage,
    refusals: Refusals,
    /// The circuits that have not served it.
    tried: Vec<CircuitId>,
    /// Those of them that refused or ignored it.
    pub(super) attempts: usize,
    failed_builds: u32,
    /// What the user is told if nothing else is left to try.
    last_reason: EndReason,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The caller has yet to ask for a circuit.
    Idle,
    /// There is no path. It gives up at this time, unless the directory changes first.
    Blocked(Instant),
    /// A build has failed, and it looks again at this time.
    Pausing(Instant),
    /// It counts on this build.
    Awaiting(CircuitId),
    Sent(Sent),
    Open(CircuitId),
}

/// A request that is on its way to an exit.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sent {
    pub(super) circuit: CircuitId,
    pub(super) at: Instant,
    /// A controller chose the circuit.
    pub(super) is_manual: bool,
    pub(super) is_doubted: bool,
    pub(super) is_abandoned: bool,
}

impl Pool {
    /// Takes note of a new stream. It gets no circuit until [`Self::attach`].
    pub fn add_stream(&mut self, stream: StreamId, isolation: Isolation, need: Need) {
        let request = Request {
            isolation,
            need,
            stage: Stage::Idle,
            refusals: Refusals::default(),
            tried: Vec::new(),
            attempts: 0,
            failed_builds: 0,
            last_reason: EndReason::MISC,
        };
        self.requests.insert(stream, request);
    }

    /// Asks for a circuit for a stream that has none: this one, or else any that suits it. An
    /// [`Action::Attach`] or an [`Action::Refuse`] follows.
    pub fn attach(&mut self, stream: StreamId, circuit: Option<CircuitId>) -> Result<(), Error> {
        let stage = self.requests.get(&stream).ok_or(Error::UnknownStream)?.stage;
        if let Some(id) = circuit {
            let circuit = self.circuits.get(&id).ok_or(Error::UnknownCircuit)?;
            if !circuit.is_built() || circuit.info.path.len() < 2 {
                return Err(Error::CircuitUnfit);
            }
        }
        match circuit {
            _ if stage != Stage::Idle => return Err(Error::StreamUnfit),
            Some(id) => self.assign(stream, id, true),
            None => self.dispatch(stream),
        }
        Ok(())
    }

    /// Reports what became of a stream on its circuit. If it was not served, `Ok` means that it
    /// may be attached again, and `Err` gives the reason to fail it with.
    pub fn answered(&mut self, stream: StreamId, answer: Answer) -> Result<(), EndReason> {
        let Some(Stage::Sent(sent)) = self.requests.get(&stream).map(|request| request.stage)
        else {
            return Err(EndReason::INTERNAL);
        };
        self.learn_from(sent.circuit, answer);
        if answer == Answer::Served {
            self.requests.entry(stream).and_modify(|it| it.stage = Stage::Open(sent.circuit));
            return Ok(());
        }
        self.set_stage(stream, Stage::Idle);
        let exit = self.circuits.get(&sent.circuit).map(|circuit| circuit.exit().rsa_id);
        let request = self.requests.get_mut(&stream).ok_or(EndReason::INTERNAL)?;
        request.tried.push(sent.circuit);
        request.attempts += usize::from(matches!(answer, Answer::Refused(_) | Answer::Missing));
        request.last_reason = answer.reason();
        match answer {
            // So an exit answers when it doesn't know the middle relay.
            Answer::Refused(EndReason::MISC) => request.refusals.disliked.extend(exit),
            Answer::Refused(reason) if is_about_the_exit(reason) => {
                request.refusals.barred.extend(exit)
            }
            // The server may have acted on the data, so it must not get it twice.
            Answer::Refused(_) | Answer::Cut { has_sent_data: true } => return Err(answer.reason()),
            _ => {}
        }
        if request.attempts < MAX_ATTEMPTS && request.tried.len() < MAX_CIRCUITS_TRIED {
            return Ok(());
        }
        Err(self.give_up(stream))
    }

    /// Forgets a stream, at whatever stage.
    pub fn remove_stream(&mut self, stream: StreamId) {
        self.set_stage(stream, Stage::Idle);
        self.requests.remove(&stream);
    }

    /// Finds or starts a circuit for a stream, or else has it wait or fail.
    pub(super) fn dispatch(&mut self, stream: StreamId) {
        let earlier = self.set_stage(stream, Stage::Idle);
        let patience = match self.find_or_start(stream) {
            Ok(circuit) => return self.assign(stream, circuit, false),
            Err(Error::NoPath(NoPath::Policy)) => {
                return self.refuse(stream, EndReason::EXITPOLICY);
            }
            Err(Error::NoPath(_)) if !self.requests[&stream].refusals.barred.is_empty() => {
                let reason = self.give_up(stream);
                return self.refuse(stream, reason);
            }
            Err(error) => {
                self.actions.push_back(Action::RefreshDirectory);
                if matches!(earlier, Stage::Blocked(limit) if limit <= self.now.steady) {
                    self.report_problem(error.to_string());
                    return self.refuse(stream, EndReason::MISC);
                }
                if matches!(error, Error::NoDirectory(_)) {
                    DIRECTORY_WAIT
                } else {
                    BETTER_DIRECTORY_WAIT
                }
            }
        };
        self.set_stage(stream, Stage::Blocked(self.now.steady + patience));
        self.wake_by(self.now.steady + patience);
    }

    /// Has every stream that waits for a path look again.
    pub(super) fn dispatch_all(&mut self) {
        for stream in self.streams_where(|stage| matches!(stage, Stage::Blocked(_))) {
            self.dispatch(stream);
        }
    }

    /// A circuit on which the stream could be now or soon, which is started if there is none.
    pub(super) fn find_or_start(&mut self, stream: StreamId) -> Result<CircuitId, Error> {
        let request = self.requests.get(&stream).ok_or(Error::UnknownStream)?;
        // Built ones first, then those that its like already use, and of them the last that served.
        let rank = |circuit: &&Circuit| {
            let is_disliked = request.refusals.disliked.contains(&circuit.exit().rsa_id);
            (!circuit.is_built(), is_disliked, circuit.claim.is_none(), Reverse(circuit.served))
        };
        let fitting = self.circuits.values().filter(|circuit| self.fits(circuit, request));
        if let Some(circuit) = fitting.min_by_key(rank) {
            return Ok(circuit.info.id);
        }
        let plan = self.choose(request.need, &request.refusals.clone())?;
        self.start(plan, CircuitPurpose::General, false)
    }

    pub(super) fn note_finished_build(&mut self, id: CircuitId, was_late: bool) {
        let is_waiting = |stage| matches!(stage, Stage::Awaiting(_) | Stage::Pausing(_));
        for stream in self.streams_where(is_waiting) {
            let request = &self.requests[&stream];
            let may_change = was_late || matches!(request.stage, Stage::Pausing(_));
            if request.stage == Stage::Awaiting(id)
                || may_change && self.fits(&self.circuits[&id], request)
            {
                self.dispatch(stream);
            }
        }
        // A stream that gets no answer may have been waiting for somewhere else to go.
        if self.requests.values().any(|it| matches!(it.stage, Stage::Sent(sent) if sent.is_doubted))
        {
            self.wake_by(self.now.steady);
        }
    }

    /// The streams that counted on this build pause, each time for longer.
    pub(super) fn note_failed_build(&mut self, id: CircuitId) {
        for stream in self.streams_where(|stage| stage == Stage::Awaiting(id)) {
            let Some(request) = self.requests.get_mut(&stream) else { continue };
            let until = self.now.steady + Duration::from_millis(5 << request.failed_builds);
            request.failed_builds += 1;
            if request.failed_builds > MAX_FAILED_BUILDS {
                self.refuse(stream, EndReason::MISC);
            } else {
                self.set_stage(stream, Stage::Pausing(until));
                self.wake_by(until);
            }
        }
    }

    pub(super) fn streams_where(&self, is_meant: impl Fn(Stage) -> bool) -> Vec<StreamId> {
        self.requests.iter().filter(|(_, it)| is_meant(it.stage)).map(|(id, _)| *id).collect()
    }

    fn fits(&self, circuit: &Circuit, request: &Request) -> bool {
        let is_in_use =
            matches!(request.stage, Stage::Sent(sent) if sent.circuit == circuit.info.id);
        circuit.takes_streams(&self.settings, self.now.steady)
            && circuit.claim.as_ref().is_none_or(|claim| claim.isolation == request.isolation)
            && circuit.info.streams < MAX_STREAMS
            && request.need.is_met_by(circuit.exit())
            && !request.refusals.barred.contains(&circuit.exit().rsa_id)
            && !request.tried.contains(&circuit.info.id)
            && !is_in_use
            && self.is_sound(circuit)
    }

    fn assign(&mut self, stream: StreamId, id: CircuitId, is_manual: bool) {
        let (now, isolation) = (self.now.steady, &self.requests[&stream].isolation);
        let Some(circuit) = self.circuits.get_mut(&id) else { return };
        let was_spare = circuit.claim.is_none();
        let claim =
            circuit.claim.get_or_insert_with(|| Claim { isolation: isolation.clone(), since: now });
        // A controller may mix users on a circuit, but the client then adds none.
        circuit.is_retired |= claim.isolation != *isolation;
        if circuit.is_built() {
            let sent =
                Sent { circuit: id, at: now, is_manual, is_doubted: false, is_abandoned: false };
            self.set_stage(stream, Stage::Sent(sent));
            self.actions.push_back(Action::Attach { stream, circuit: id });
            self.wake_by(now + self.timing.quiet_time());
        } else {
            self.set_stage(stream, Stage::Awaiting(id));
        }
        if was_spare {
            self.want_spares();
        }
    }

    /// Moves a stream on, keeps each circuit's count of streams true, and gives the earlier stage.
    fn set_stage(&mut self, stream: StreamId, stage: Stage) -> Stage {
        let Some(request) = self.requests.get_mut(&stream) else { return Stage::Idle };
        let earlier = std::mem::replace(&mut request.stage, stage);
        if let Some(circuit) = stage.circuit().and_then(|id| self.circuits.get_mut(&id)) {
            circuit.info.streams += 1;
        }
        if let Some(circuit) = earlier.circuit().and_then(|id| self.circuits.get_mut(&id)) {
            circuit.info.streams -= 1;
            if circuit.is_built() {
                circuit.changed = self.now.steady;
            }
            circuit.end_of_use(&self.settings).into_iter().for_each(|end| self.wake_by(end));
        }
        earlier
    }

    /// Any answer from an exit shows that its whole circuit works.
    fn learn_from(&mut self, id: CircuitId, answer: Answer) {
        let now = self.now.steady;
        let Some(circuit) = self.circuits.get_mut(&id) else { return };
        if !matches!(answer, Answer::Served | Answer::Refused(_)) {
            circuit.is_retired = true;
            return;
        }
        circuit.answered = Some(now);
        if answer == Answer::Served {
            circuit.served = Some(now);
            self.evidence.exit_trouble = None;
        }
        self.evidence.problem = None;
        self.suspects.clear(circuit.beyond_guard());
        circuit.guard.into_iter().for_each(|guard| self.note_guard_answer(guard));
    }

    /// Draws the conclusions from a stream that no exit has served, and gives the last reason.
    fn give_up(&mut self, stream: StreamId) -> EndReason {
        let (request, now) = (&self.requests[&stream], self.now.steady);
        let reason = request.last_reason;
        // With other exits untried, the next such stream should get to try them.
        if request.attempts >= MAX_ATTEMPTS {
            for id in &request.tried {
                self.circuits.entry(*id).and_modify(|circuit| {
                    circuit.is_retired |=
                        circuit.served.is_none() && now >= circuit.launched + MIN_TRIAL;
                });
            }
        }
        self.note_refusal(reason);
        reason
    }

    fn refuse(&mut self, stream: StreamId, reason: EndReason) {
        self.set_stage(stream, Stage::Idle);
        self.actions.push_back(Action::Refuse { stream, reason });
    }
}

impl Stage {
    /// The circuit on which the stream has a place.
    fn circuit(self) -> Option<CircuitId> {
        match self {
            Self::Awaiting(id) | Self::Open(id) | Self::Sent(Sent { circuit: id, .. }) => Some(id),
            Self::Idle | Self::Blocked(_) | Self::Pausing(_) => None,
        }
    }
}

impl Answer {
    /// The reason that controllers and the user are given.
    pub fn reason(self) -> EndReason {
        match self {
            Self::Served => EndReason::DONE,
            Self::Refused(reason) => reason,
            Self::NoRoom => EndReason::RESOURCELIMIT,
            Self::Cut { .. } => EndReason::DESTROY,
            Self::Missing => EndReason::TIMEOUT,
        }
    }
}

/// Whether another exit might answer otherwise. A server's own refusal is the same from anywhere.
fn is_about_the_exit(reason: EndReason) -> bool {
    matches!(
        reason,
        EndReason::EXITPOLICY
            | EndReason::RESOLVEFAILED
            | EndReason::NOROUTE
            | EndReason::TIMEOUT
            | EndReason::RESOURCELIMIT
            | EndReason::HIBERNATING
            | EndReason::INTERNAL
    )
}
