//! Finds build times that changed in the course of a run, which the intervals don't allow for.

use pqntor_report::{Axis, Curves, Page, Sample};

use super::groups::{Group, Groups};
use super::prose::listed;

/// A half with fewer builds has no quartiles to speak of.
const FEWEST_IN_HALF: usize = 5;
const NOTABLE_RATIO: f64 = 1.05;

pub fn caution(groups: &Groups) -> Option<String> {
    let shifted = groups.by_topology().filter(|own| own.iter().any(|one| shift(one).is_some()));
    let names: Vec<String> = shifted.map(|own| own[0].topology.into()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "Build times shifted during the run on {}, as they do when TCP's state changes on a \
             link that the trials share. The intervals there are too narrow: repeat the run with \
             other seeds.",
            listed(&names)
        )
    })
}

/// Draws the topology that shifted most, if any did.
pub fn add_to(page: &mut Page, groups: &Groups) {
    let shifts = groups.all.iter().filter_map(|group| Some((shift(group)?, group.topology)));
    let Some((_, topology)) = shifts.max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
    let mut curves = Curves::new(Axis::linear("Trial"), Axis::linear("Circuit build time (ms)"));
    for &arm in &groups.arms {
        let own = groups.of_arm(arm).filter(|group| group.topology == topology);
        curves.add(&arm.label(), own.flat_map(in_order));
    }
    let caption = format!(
        "Build times on {topology} in the order of its trials. Of all topologies, it changed most \
         between the first half of the run and the second."
    );
    page.figure("drift", &caption, &curves.to_svg());
}

/// The slower half's median over the faster's, if that is notable and their boxes don't overlap.
fn shift(group: &Group) -> Option<f64> {
    let builds = in_order(group);
    let (first, second) = builds.split_at(builds.len() / 2);
    let half = |builds: &[[f64; 2]]| {
        Sample::new(builds.iter().map(|&[_, ms]| ms)).filter(|all| all.count() >= FEWEST_IN_HALF)
    };
    let mut halves = [half(first)?, half(second)?];
    halves.sort_by(|a, b| a.median().total_cmp(&b.median()));
    let [faster, slower] = halves;
    let ratio = slower.median() / faster.median();
    (ratio > NOTABLE_RATIO && slower.quantile(0.25) > faster.quantile(0.75)).then_some(ratio)
}

/// Each build's trial number and time.
fn in_order(group: &Group) -> Vec<[f64; 2]> {
    let builds = group.trials.iter().filter_map(|one| Some([one.trial.into(), one.cbt_ms?]));
    let mut builds: Vec<[f64; 2]> = builds.collect();
    builds.sort_by(|a, b| a[0].total_cmp(&b[0]));
    builds
}
