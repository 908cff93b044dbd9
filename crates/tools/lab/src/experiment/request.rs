//! Turns what a user asks for into an experiment, by filling in what they left out.
//!
//! A resumed run supplies its own earlier settings. Otherwise the defaults here apply.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, thread};

use pqntor_paths::Build;

use super::{Contender, Deployment, Experiment, Subject, Variant};
use crate::record::{Manifest, Settings};
use crate::scenario::paper_names;
use crate::{Error, Scenario};

const SUITES: [&str; 4] = ["ntor", "unauth512", "pq512", "hybrid"];
/// An emulated network mostly waits for its links, so several share a core.
const NETWORKS_PER_CORE: usize = 8;

/// The parts of an [`Experiment`] that were asked for. An empty list counts as left out.
#[derive(Default)]
pub struct Request {
    /// Names of built-in scenarios, or files.
    pub scenarios: Vec<String>,
    /// Takes the place of the scenarios.
    pub deployment: Option<Deployment>,
    pub suites: Vec<Contender>,
    pub builds: Vec<Build>,
    pub trials: Option<u32>,
    pub get_bytes: Option<u64>,
    pub warm_up_bytes: Option<u64>,
    pub bulk_seconds: Option<f64>,
    pub no_loss: bool,
    pub seed: Option<u64>,
    pub parallel: Option<usize>,
    pub binary: PathBuf,
    pub tor: PathBuf,
}

impl Request {
    /// `earlier` describes the run to be resumed. `warn` hears each newly read scenario's warnings.
    pub fn complete(
        self,
        earlier: Option<&Manifest>,
        warn: impl Fn(&str),
    ) -> Result<Experiment, Error> {
        let usual = earlier.map_or_else(|| self.defaults(), |earlier| earlier.settings.clone());
        let variants = Variant::all(
            &given_or(&self.suites, &usual.suites)?,
            &given_or(&self.builds, &usual.builds)?,
        );
        let bulk_time = self.bulk_seconds.or(usual.bulk_seconds).map(Duration::try_from_secs_f64);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Ok(Experiment {
            subjects: match self.deployment {
                Some(deployment) => vec![Subject::Deployed(deployment.into())],
                None => emulated(&self.scenarios, earlier, warn)?,
            },
            variants: variants?,
            trials: self.trials.unwrap_or(usual.trials),
            get_bytes: self.get_bytes.unwrap_or(usual.get_bytes),
            warm_up_bytes: self.warm_up_bytes.unwrap_or(usual.warm_up_bytes),
            bulk_time: bulk_time.transpose().map_err(invalid)?,
            no_loss: self.no_loss || usual.no_loss,
            seed: self.seed.or(earlier.map(|earlier| earlier.seed)).unwrap_or(1),
            parallel: self.parallel.unwrap_or(NETWORKS_PER_CORE * cores),
            binary: self.binary,
            tor: self.tor,
        })
    }

    fn defaults(&self) -> Settings {
        let is_strict = self.deployment.as_ref().is_some_and(|it| it.refuses_unauthenticated);
        let suites = SUITES.into_iter().filter(|suite| !(is_strict && *suite == "unauth512"));
        Settings {
            suites: suites.map(String::from).collect(),
            builds: vec![Build::Telescoping.to_string()],
            trials: 20,
            get_bytes: 1000,
            warm_up_bytes: 0,
            bulk_seconds: None,
            no_loss: false,
        }
    }
}

/// The named scenarios, or else those of the earlier run, or else those of the paper.
fn emulated(
    names: &[String],
    earlier: Option<&Manifest>,
    warn: impl Fn(&str),
) -> Result<Vec<Subject>, Error> {
    let find = |name: &String| {
        Scenario::find(name).inspect(|found| found.warnings.iter().for_each(|text| warn(text)))
    };
    let scenarios: Result<Vec<_>, _> = match (names, earlier) {
        ([], Some(earlier)) if earlier.scenarios.iter().any(|s| s.toml.is_empty()) => {
            return Err(invalid("this run was on a deployed network; name that network again"));
        }
        ([], Some(earlier)) => {
            earlier.scenarios.iter().map(|s| Scenario::parse(&s.id, &s.toml, &s.folder)).collect()
        }
        ([], None) => paper_names().iter().map(find).collect(),
        (names, _) => names.iter().map(find).collect(),
    };
    Ok(scenarios?.into_iter().map(|scenario| Subject::Emulated(scenario.into())).collect())
}

fn given_or<T: Clone + FromStr<Err: fmt::Display>>(
    given: &[T],
    names: &[String],
) -> Result<Vec<T>, Error> {
    if !given.is_empty() {
        return Ok(given.to_vec());
    }
    names.iter().map(|name| name.parse().map_err(invalid)).collect()
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::Invalid(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_wins_over_the_earlier_run_and_that_over_the_default() {
        let request =
            || Request { scenarios: vec!["T01".into()], trials: Some(7), ..Request::default() };
        let settings = Settings { trials: 3, get_bytes: 5, ..request().defaults() };
        let earlier = Manifest { seed: 9, settings, ..Manifest::default() };
        let resumed = request().complete(Some(&earlier), |_| ()).unwrap();
        assert_eq!((resumed.trials, resumed.get_bytes, resumed.seed), (7, 5, 9));
        let fresh = request().complete(None, |_| ()).unwrap();
        assert_eq!((fresh.trials, fresh.get_bytes, fresh.seed), (7, 1000, 1));
    }
}
