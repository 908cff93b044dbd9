//! Says what was run, where and how, and what a reader should beware of.

use pqntor_report::{Column, Page, Table, row};

use super::drift;
use super::groups::Groups;
use super::prose::listed;
use crate::record::{Manifest, Run, ScenarioRecord, Trial};

pub fn lead(run: &Run, groups: &Groups) -> String {
    let arms: Vec<_> = groups.arms.iter().map(|arm| arm.label()).collect();
    let suites = if arms.is_empty() { String::new() } else { format!(" of {}", listed(&arms)) };
    format!(
        "{}{suites} on {}, run on {}.",
        count(run.trials.len(), "trial", "trials"),
        count(groups.by_topology().count(), "topology", "topologies"),
        run.manifest.started.strftime("%F at %R UTC"),
    )
}

/// What would make a figure of this run mean less, or something else, than it seems to.
pub fn cautions(run: &Run, groups: &Groups) -> Vec<String> {
    let Manifest { finished, settings, versions, scenarios, .. } = &run.manifest;
    let mut cautions = Vec::new();
    if finished.is_none() {
        cautions.push("This run is unfinished; --resume continues it.".into());
    }
    if versions.debug_build {
        cautions.push("An unoptimised build made this run. Don't publish its times.".into());
    }
    let flagged = scenarios.iter().filter(|one| one.emulator.as_ref().is_some_and(|e| e.flagged));
    let flagged: Vec<&str> = flagged.map(|scenario| scenario.id.as_str()).collect();
    if !flagged.is_empty() {
        cautions.push(format!(
            "The host could not keep up with the emulator on {}. Don't trust those figures: run \
             them again on an idle machine, or fewer at a time.",
            flagged.join(", ")
        ));
    }
    let early = run.trials.iter().filter(|trial| is_early(trial)).count();
    if early > 0 {
        cautions.push(format!(
            "{} took less time than the links' delays allow, so the emulation or the timing is off.",
            count(early, "build", "builds")
        ));
    }
    cautions.extend(drift::caution(groups));
    if settings.no_loss {
        cautions.push("Loss was turned off: these figures leave out the cost of recovery.".into());
    }
    if versions.tor.is_some() {
        cautions
            .push("A stock tor took part. Its handshake time and cells are not counted.".into());
    }
    cautions
}

/// What a reader must know about the scenarios, each note once, with those that it is about.
pub fn notes(run: &Run) -> Vec<(String, &str)> {
    let mut notes: Vec<(String, &str)> = Vec::new();
    for ScenarioRecord { id, note, .. } in &run.manifest.scenarios {
        match notes.iter_mut().find(|(_, known)| known == note) {
            Some((ids, _)) => ids.extend([", ", id]),
            None if note.is_empty() => {}
            None => notes.push((id.clone(), note)),
        }
    }
    notes
}

pub fn add_remarks(page: &mut Page, run: &Run, groups: &Groups) {
    cautions(run, groups).iter().for_each(|caution| page.warning(caution));
    notes(run).iter().for_each(|(ids, note)| page.aside(ids, note));
}

pub fn add_to(page: &mut Page, run: &Run) {
    let scenarios = &run.manifest.scenarios;
    page.section("Method");
    page.facts(&facts(run));
    page.table(&topologies(scenarios));
    page.table(&emulator_errors(scenarios));
    page.subheading("The scenarios as run");
    for scenario in scenarios.iter().filter(|scenario| !scenario.toml.is_empty()) {
        page.listing(&scenario.id, &scenario.toml);
    }
}

fn facts(run: &Run) -> Vec<(&'static str, String)> {
    let Manifest { settings, host, versions, seed, scenarios, .. } = &run.manifest;
    let mut facts = Vec::new();
    if scenarios.iter().any(|scenario| scenario.emulator.is_some()) {
        let network = "Each node is a process in a network namespace of its own. A userspace \
             switch delays, paces and drops every IP packet between them as the scenario says, so \
             the kernel's TCP really recovers from loss. The links are a model, and the times over \
             them are measured. All nodes share one host's processor.";
        facts.push(("Network", network.into()));
    }
    let warm_up = match settings.warm_up_bytes {
        0 => String::new(),
        bytes => format!(" Before the first, {bytes} bytes were sent each way over the links."),
    };
    facts.push((
        "Trials",
        format!(
            "{} for each suite and topology, with the suites interleaved. Each builds a fresh \
             circuit and fetches {} bytes through it.{warm_up} Failures stay in the data, and no \
             outlier is removed.",
            settings.trials, settings.get_bytes
        ),
    ));
    let statistics = "Intervals are two-sided at 95%. Overheads use the percentile bootstrap, with \
         2,000 resamples of each suite's builds; medians use order statistics; proportions use \
         Clopper-Pearson. Quantiles interpolate linearly. All treat trials as independent, although \
         those on one topology share TCP connections, whose state outlasts a trial.";
    facts.push(("Statistics", statistics.into()));
    let checked = run.trials.iter().filter(|one| one.cbt_ms.and(one.propagation_ms).is_some());
    let (early, checked) = (checked.clone().filter(|one| is_early(one)).count(), checked.count());
    if checked > 0 {
        let check = format!("{early} of {checked} builds were faster than propagation allows.");
        facts.push(("Check", check));
    }
    let cores = count(host.cores, "core", "cores");
    facts.push(("Host", format!("{}, {cores}, {}, kernel {}", host.cpu, host.arch, host.kernel)));
    let tor =
        versions.tor.as_ref().map(|tor| format!(", with stock tor {tor}")).unwrap_or_default();
    facts.push(("Software", format!("pqntor {}{tor}", versions.pqntor)));
    facts.push(("Seed", seed.to_string()));
    facts
}

fn topologies(scenarios: &[ScenarioRecord]) -> Table {
    let columns = [
        Column::text("Topology"),
        Column::prose("Name"),
        Column::number("Round trip (ms)", 1),
        Column::number("Narrowest link (Mbit/s)", 1),
        Column::number("One-way loss (%)", 2),
        Column::text("TCP"),
    ];
    let caption = "The path from client to exit, as each scenario sets it.";
    let mut table = Table::new("topologies", caption, columns);
    for one in scenarios {
        let (delay, rate, loss) = (one.path_rtt_ms, one.bottleneck_mbit, one.path_loss_percent);
        table.push(row![&one.id, &one.title, delay, rate, loss, &one.congestion_control]);
    }
    table
}

fn emulator_errors(scenarios: &[ScenarioRecord]) -> Table {
    let columns = [
        Column::text("Topology"),
        Column::number("Packets", 0),
        Column::number("Late: median (µs)", 0),
        Column::number("99th percentile (µs)", 0),
        Column::number("Greatest (µs)", 0),
        Column::number("Unintended drops", 0),
        Column::text("Kept up"),
    ];
    let caption = "The emulator's own error: how long after their due time it delivered packets, \
         and how many the host lost.";
    let mut table = Table::new("emulator", caption, columns);
    for (id, error) in scenarios.iter().filter_map(|one| Some((&one.id, one.emulator.as_ref()?))) {
        table.push(row![
            id,
            error.packets,
            error.late_median_us,
            error.late_p99_us,
            error.late_max_us,
            error.unintended_drops,
            if error.flagged { "no" } else { "yes" },
        ]);
    }
    table
}

fn is_early(trial: &Trial) -> bool {
    trial.cbt_ms.zip(trial.propagation_ms).is_some_and(|(took, least)| took < least)
}

fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
