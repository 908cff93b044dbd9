//! The experiment: every variant on every network, with the networks side by side.
//!
//! All networks finish a phase before any begins the next, so that the CPU time of making keys or
//! of a bulk transfer never falls into another network's trial.

mod deployment;
mod job;
mod manifest;
mod request;
mod session;
mod testbed;
mod variant;

use std::panic;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pqntor_launch::Sweeper;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

pub use self::deployment::{Deployment, Overrides};
use self::job::{Context, Job};
pub use self::request::Request;
pub use self::variant::{Contender, Variant};
use crate::record::Run;
use crate::{Error, Journal, Scenario};

pub struct Experiment {
    pub subjects: Vec<Subject>,
    pub variants: Vec<Variant>,
    pub trials: u32,
    pub get_bytes: u64,
    pub warm_up_bytes: u64,
    pub bulk_time: Option<Duration>,
    pub no_loss: bool,
    pub seed: u64,
    /// How many networks run at once. A quarter as many make bulk transfers at once.
    pub parallel: usize,
    /// The programs `pqntor` and `tor`.
    pub binary: PathBuf,
    pub tor: PathBuf,
}

/// A network to be measured.
pub enum Subject {
    Emulated(Box<Scenario>),
    Deployed(Box<Deployment>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Start,
    WarmUp,
    ColdStart,
    Trials,
    Bulk,
}

pub enum Progress {
    /// A phase begins, with this many steps.
    Phase(Phase, u64),
    Step,
}

/// A network whose measurements could not be completed.
pub struct Failure {
    pub id: String,
    pub error: Error,
    /// Where its nodes' logs are kept, if it had any.
    pub logs: Option<PathBuf>,
}

impl Experiment {
    /// Makes the rows that `earlier` lacks. When `stop` turns true it cleans up and returns.
    pub async fn run(
        self,
        journal: Journal,
        earlier: Option<Run>,
        stop: watch::Receiver<bool>,
        progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Vec<Failure>, Error> {
        self.check()?;
        let manifest = manifest::describe(&self)?;
        let run = match earlier {
            Some(run) => Run { manifest: manifest::continue_from(run.manifest, manifest)?, ..run },
            None => Run { manifest, ..Run::default() },
        };
        journal.begin(&run)?;
        // A killed run's sweeper may still be at work when the run is resumed, so each has its own.
        let folder = journal.dir().join(format!("nodes-{}", std::process::id()));
        let _sweeper = Sweeper::watch(&folder);
        let context =
            Arc::new(Context { experiment: self, journal, folder, progress: Box::new(progress) });
        let jobs =
            (0..context.experiment.subjects.len()).map(|n| Job::new(context.clone(), n, &run));
        let mut waiting = jobs.filter(Job::has_work).collect::<Vec<_>>().into_iter();
        let mut failures = Vec::new();
        while waiting.len() > 0 && !*stop.borrow() {
            let mut jobs = waiting.by_ref().take(context.experiment.parallel.max(1)).collect();
            for phase in [Phase::Start, Phase::WarmUp, Phase::ColdStart, Phase::Trials, Phase::Bulk]
            {
                jobs = side_by_side(&context, phase, jobs, &stop).await;
            }
            for job in jobs {
                failures.extend(job.end().await);
            }
        }
        // This fails, as it should, while a failed network's logs are in it.
        let _ = std::fs::remove_dir(&context.folder);
        if failures.is_empty() && !*stop.borrow() {
            context.journal.update(|manifest| manifest.finished = Some(Timestamp::now()))?;
        }
        Ok(failures)
    }

    fn contenders(&self) -> Vec<Contender> {
        let mut contenders: Vec<_> =
            self.variants.iter().map(|variant| variant.contender).collect();
        contenders.dedup();
        contenders
    }

    /// Refuses what could only fail later.
    pub fn check(&self) -> Result<(), Error> {
        let one_pass = self.variants.iter().any(|v| v.build == pqntor_paths::Build::OnePass);
        for (index, subject) in self.subjects.iter().enumerate() {
            let id = subject.id();
            let fault = match subject {
                _ if self.subjects[..index].iter().any(|other| other.id() == id) => {
                    "is there twice: give each scenario its own id"
                }
                Subject::Emulated(scenario) if one_pass && !scenario.stock_tor.is_empty() => {
                    "has a stock relay, which one-pass circuits can't use"
                }
                Subject::Deployed(_) if self.no_loss => "is real, so --no-loss can't apply",
                _ => continue,
            };
            return Err(Error::Invalid(format!("{id} {fault}")));
        }
        Ok(())
    }
}

impl Subject {
    pub fn id(&self) -> &str {
        match self {
            Self::Emulated(scenario) => &scenario.id,
            Self::Deployed(deployment) => &deployment.id,
        }
    }
}

async fn side_by_side(
    context: &Context,
    phase: Phase,
    jobs: Vec<Job>,
    stop: &watch::Receiver<bool>,
) -> Vec<Job> {
    let steps = jobs.iter().map(|job| job.steps(phase)).sum();
    if steps == 0 || *stop.borrow() {
        return jobs;
    }
    (context.progress)(Progress::Phase(phase, steps));
    let parallel = context.experiment.parallel.max(1);
    let turns = Arc::new(Semaphore::new(if phase == Phase::Bulk {
        parallel.div_ceil(4)
    } else {
        parallel
    }));
    let mut running = JoinSet::new();
    for mut job in jobs {
        let (turns, mut stop) = (turns.clone(), stop.clone());
        running.spawn(async move {
            let work = async {
                let _turn = turns.acquire().await;
                job.run(phase).await;
            };
            tokio::select! {
                () = work => {}
                Ok(_) = stop.wait_for(|&stop| stop) => {}
            }
            job
        });
    }
    let mut jobs = Vec::new();
    while let Some(job) = running.join_next().await {
        jobs.push(job.unwrap_or_else(|error| panic::resume_unwind(error.into_panic())));
    }
    jobs.sort_by_key(Job::index);
    jobs
}
