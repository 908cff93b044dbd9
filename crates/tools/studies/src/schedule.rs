//! Gives the contenders of a study turns, so that a drift in the machine's speed reaches them all.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use crate::output;

const PASSES: u32 = 50;
/// How often progress gets a line where there is no terminal to draw on.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// How long to measure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Full,
}

/// What each contender gets: at least this much time, and at least this many rounds.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    pub rounds: u32,
}

pub trait Contender {
    fn name(&self) -> String;

    /// Takes one measurement of each kind, and checks the answers.
    fn round(&mut self) -> anyhow::Result<()>;
}

/// A bar on a terminal, and otherwise a line now and then.
pub struct Progress {
    title: String,
    bar: ProgressBar,
    last_line: Instant,
}

impl Effort {
    pub fn pick<T>(self, quick: T, full: T) -> T {
        if self == Self::Quick { quick } else { full }
    }
}

impl Budget {
    pub const fn millis(time: u64, rounds: u32) -> Self {
        Self { time: Duration::from_millis(time), rounds }
    }
}

pub fn interleave(title: &str, all: &mut [impl Contender], budget: Budget) -> anyhow::Result<()> {
    let mut progress = Progress::new(title, PASSES as usize * all.len());
    let mut used = vec![Budget::millis(0, 0); all.len()];
    let count = all.len() as u32;
    for pass in 1..=PASSES {
        for (index, (contender, used)) in (0..).zip(all.iter_mut().zip(&mut used)) {
            let name = contender.name();
            progress.step(&name);
            // The offset spreads the slow contenders' few rounds over the passes.
            let offset = u64::from(index * PASSES / count);
            let due = (u64::from(budget.rounds) * u64::from(pass) + offset) / u64::from(PASSES);
            while used.time < budget.time * pass / PASSES || u64::from(used.rounds) < due {
                let start = Instant::now();
                contender.round().with_context(|| format!("{name} failed"))?;
                *used = Budget { time: used.time + start.elapsed(), rounds: used.rounds + 1 };
            }
        }
    }
    Ok(())
}

impl Progress {
    pub fn new(title: &str, steps: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix} {bar:30} {percent:>3}% {elapsed} {msg}");
        let bar = ProgressBar::new(steps as u64).with_prefix(title.to_owned());
        if !stderr().is_terminal() {
            output::note(format_args!("{title}: 0%"));
        }
        let bar = bar.with_style(style.expect("the template is valid"));
        Self { title: title.to_owned(), bar, last_line: Instant::now() }
    }

    pub fn step(&mut self, name: &str) {
        self.bar.set_message(name.to_owned());
        if self.last_line.elapsed() >= LINE_EVERY && !stderr().is_terminal() {
            let percent = 100 * self.bar.position() / self.bar.length().unwrap_or(1);
            output::note(format_args!("{}: {percent}%", self.title));
            self.last_line = Instant::now();
        }
        self.bar.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    struct Logger<'a>(char, &'a RefCell<String>);

    impl Contender for Logger<'_> {
        fn name(&self) -> String {
            self.0.into()
        }

        fn round(&mut self) -> anyhow::Result<()> {
            self.1.borrow_mut().push(self.0);
            anyhow::ensure!(self.0 != 'x', "wrong answer");
            Ok(())
        }
    }

    #[test]
    fn contenders_take_turns_until_one_fails() {
        let log = RefCell::default();
        let run = |names: [char; 2]| {
            interleave("test", &mut names.map(|name| Logger(name, &log)), Budget::millis(0, 3))
        };
        run(['a', 'b']).unwrap();
        assert_eq!(log.take(), "bababa");
        assert_eq!(format!("{:#}", run(['a', 'x']).unwrap_err()), "x failed: wrong answer");
    }
}
