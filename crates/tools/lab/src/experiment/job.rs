//! One network's share of an experiment: the rows that it still owes, phase by phase.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use sha2::{Digest, Sha256};

use super::session::Session;
use super::testbed::Testbed;
use super::{Contender, Experiment, Failure, Phase, Progress, Subject, Variant, manifest};
use crate::record::{Direction, EmulatorError, Run, ScenarioRecord};
use crate::{Emulation, Error, Journal};

pub struct Context {
    pub experiment: Experiment,
    pub journal: Journal,
    /// Holds a folder for each network's nodes.
    pub folder: PathBuf,
    pub progress: Box<dyn Fn(Progress) + Send + Sync>,
}

pub struct Job {
    context: Arc<Context>,
    index: usize,
    seed: u64,
    cold_starts: Vec<Contender>,
    trials: Vec<(Variant, u32)>,
    bulk: Vec<(Variant, Direction)>,
    session: Option<Session>,
    /// The emulator's error before the present phase.
    accuracy: Option<EmulatorError>,
    error: Option<Error>,
}

impl Job {
    pub fn new(context: Arc<Context>, index: usize, run: &Run) -> Self {
        let experiment = &context.experiment;
        let subject = &experiment.subjects[index];
        let id = subject.id();
        let rows = run.trials.iter().filter(|row| row.topo_id == id);
        let done: HashSet<_> = rows.map(|r| (r.suite.clone(), r.build.clone(), r.trial)).collect();
        // Each scenario has its own luck, and a resumed run does not replay the first part's.
        let digest = Sha256::digest(format!("{} {id} {}", experiment.seed, done.len()));
        let seed = digest[..8].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte));

        let (mut order, mut random) =
            (experiment.variants.clone(), ChaCha8Rng::seed_from_u64(seed));
        let mut trials = Vec::new();
        for number in 1..=experiment.trials {
            order.shuffle(&mut random);
            trials.extend(order.iter().map(|&variant| (variant, number)));
        }
        trials.retain(|(v, n)| !done.contains(&(v.contender.to_string(), v.build.to_string(), *n)));

        let is_for =
            |topo_id: &str, suite: &str, c: Contender| topo_id == id && suite == c.to_string();
        let mut cold_starts = experiment.contenders();
        cold_starts.retain(|&c| {
            matches!(subject, Subject::Emulated(_))
                && !run.cold_starts.iter().any(|row| is_for(&row.topo_id, &row.suite, c))
        });

        let mut suites = experiment.variants.clone();
        suites.dedup_by_key(|variant| variant.contender);
        let both_ways = suites.into_iter().flat_map(|v| [(v, Direction::Down), (v, Direction::Up)]);
        let bulk = both_ways.filter(|&(variant, direction)| {
            let mut rows = run.bulk.iter().filter(|row| row.direction == direction);
            experiment.bulk_time.is_some()
                && !rows.any(|row| is_for(&row.topo_id, &row.suite, variant.contender))
        });
        let bulk = bulk.collect();

        let record = run.manifest.scenarios.iter().find(|record| record.id == id);
        let accuracy = record.and_then(|record| record.emulator.clone());
        Self {
            context,
            index,
            seed,
            cold_starts,
            trials,
            bulk,
            session: None,
            accuracy,
            error: None,
        }
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn has_work(&self) -> bool {
        self.cold_starts.len() + self.trials.len() + self.bulk.len() > 0
    }

    pub fn steps(&self, phase: Phase) -> u64 {
        let steps = match phase {
            _ if self.error.is_some() => 0,
            Phase::Start | Phase::WarmUp => 1,
            Phase::ColdStart => self.cold_starts.len(),
            Phase::Trials => self.trials.len(),
            Phase::Bulk => self.bulk.len(),
        };
        steps as u64
    }

    pub async fn run(&mut self, phase: Phase) {
        if self.error.is_none() {
            self.error = self.try_run(phase).await.err();
        }
    }

    /// The nodes' files stay only if their logs may explain a failure.
    pub async fn end(mut self) -> Option<Failure> {
        match self.session.take() {
            Some(session) if self.error.is_none() || session.testbed.is_none() => {
                self.error = self.error.take().or(session.end().await.err());
            }
            None if self.error.is_none() => drop(std::fs::remove_dir_all(self.folder())),
            _ => {}
        }
        let logs = Some(self.folder()).filter(|folder| folder.exists());
        Some(Failure { id: self.subject().id().to_owned(), error: self.error?, logs })
    }

    async fn try_run(&mut self, phase: Phase) -> Result<(), Error> {
        let context = self.context.clone();
        let Context { experiment, journal, .. } = &*context;
        if let Some(emulation) = self.emulation() {
            emulation.network.reset_accuracy();
        }
        let mut accuracy = self.accuracy.clone();
        for step in 0..self.steps(phase) as usize {
            let Some(session) = &mut self.session else {
                self.session = Some(self.start().await?);
                (context.progress)(Progress::Step);
                continue;
            };
            match (phase, &mut session.testbed, experiment.bulk_time) {
                (Phase::WarmUp, ..) => {
                    session.warm_up(&experiment.variants, experiment.warm_up_bytes).await?
                }
                (Phase::ColdStart, Some(testbed), _) => {
                    journal.append(&testbed.cold_start(self.cold_starts[step]).await?)?;
                }
                (Phase::Trials, ..) => {
                    let (variant, number) = self.trials[step];
                    journal.append(&session.trial(variant, number).await?)?;
                }
                (Phase::Bulk, _, Some(time)) => {
                    let (variant, direction) = self.bulk[step];
                    journal.append(&session.bulk(variant, direction, time).await?)?;
                }
                _ => {}
            }
            (context.progress)(Progress::Step);
            if let Some(emulation) =
                self.emulation().filter(|_| matches!(phase, Phase::Trials | Phase::Bulk))
            {
                accuracy = Some(manifest::add_accuracy(
                    self.accuracy.as_ref(),
                    emulation.network.accuracy(),
                ));
                self.edit_record(|record| record.emulator = accuracy.clone())?;
            }
        }
        self.accuracy = accuracy;
        Ok(())
    }

    async fn start(&self) -> Result<Session, Error> {
        let experiment = &self.context.experiment;
        let (contenders, get_bytes) = (experiment.contenders(), experiment.get_bytes);
        let scenario = match self.subject() {
            Subject::Emulated(scenario) if experiment.no_loss => scenario.clone().without_loss(),
            Subject::Emulated(scenario) => *scenario.clone(),
            Subject::Deployed(deployment) => {
                let stock = contenders == [Contender::StockTor];
                return Session::deployed(deployment, stock, get_bytes).await;
            }
        };
        let emulation = Emulation::start(scenario, self.seed)?;
        let testbed = Testbed::start(emulation, experiment, &self.folder()).await?;
        Session::emulated(testbed, &contenders, get_bytes).await
    }

    fn edit_record(&self, edit: impl FnOnce(&mut ScenarioRecord)) -> Result<(), Error> {
        self.context.journal.update(|manifest| {
            manifest.scenarios.iter_mut().find(|record| record.id == self.subject().id()).map(edit);
        })
    }

    fn subject(&self) -> &Subject {
        &self.context.experiment.subjects[self.index]
    }

    fn emulation(&self) -> Option<&Emulation> {
        Some(&self.session.as_ref()?.testbed.as_ref()?.emulation)
    }

    fn folder(&self) -> PathBuf {
        self.context.folder.join(self.subject().id())
    }
}
