//! What an exit's answer says of its circuit, and whether the stream tries another.

use std::time::Duration;

use pqntor_cell::stream::EndReason;

use super::Pool;
use super::interface::{Answer, CircuitId, StreamId};
use super::requests::Stage;

/// The most exits that get to refuse, or to ignore, one stream.
pub(super) const MAX_ATTEMPTS: usize = 3;
/// With circuits that closed under it, which cost no time.
const MAX_CIRCUITS_TRIED: usize = 6;
/// A circuit that has served nobody is kept this long, so that a burst of hopeless requests shares
/// a few circuits and later ones get others.
const MIN_TRIAL: Duration = Duration::from_secs(10);

impl Pool {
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
            Answer::Missing => request.refusals.disliked.extend(exit),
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
    pub(super) fn give_up(&mut self, stream: StreamId) -> EndReason {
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
            self.wake_by(now);
        }
        self.note_refusal(reason);
        reason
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
