//! The options of onion services. Each belongs to the `HiddenServiceDir` line above it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use pqntor_host::Readers;
use pqntor_service::{Configured, Options, Port};

use crate::error::Report;
use crate::syntax::Line;
use crate::values::{Parsed, path, switch};

/// The name under which a controller reads all of these lines, in their order.
pub const SERVICE_OPTIONS: &str = "HiddenServiceOptions";
/// The option that starts a service.
pub(super) const FOLDER: &str = "HiddenServiceDir";
const PORT: &str = "HiddenServicePort";
/// The most that an introduction point takes for a rate or a burst.
const MAX_RATE: u32 = i32::MAX.unsigned_abs();

/// Makes services of their lines, which come in the order of the torrc.
pub(super) fn read(lines: &[&Line], report: &mut Report) -> Vec<Configured> {
    let mut services: Vec<Configured> = Vec::new();
    for section in lines.chunk_by(|_, next| next.name != FOLDER) {
        let first = section[0];
        if first.name != FOLDER {
            if report.knows(FOLDER) {
                let cause = format!("{} needs a {FOLDER} line above it", first.name);
                report.refuse(first.complaint(cause));
            }
            continue;
        }
        let service = read_one(section, report);
        if let Some(fault) = fault_of(&service, section, &services).filter(|_| report.knows(PORT)) {
            report.refuse(first.complaint(format!("{FOLDER}: {fault}")));
        }
        services.push(service);
    }
    services
}

fn read_one(section: &[&Line], report: &mut Report) -> Configured {
    let mut service = Configured::default();
    for (index, line) in section.iter().enumerate() {
        let name = &line.name;
        if let Err(cause) = apply(&mut service, name, &line.value) {
            report.refuse_option(name, line.complaint(format!("{name}: {cause}")));
        } else if name != PORT && section[..index].iter().any(|earlier| earlier.name == *name) {
            let warning = format!("{name} is set more than once for a service; the last counts");
            report.warn(line.complaint(warning));
        } else if let Some(needed) = switch_for(name).filter(|needed| !is_on(section, needed)) {
            report.warn(line.complaint(format!("{name} has no effect without {needed}")));
        }
    }
    service
}

fn apply(service: &mut Configured, name: &str, value: &str) -> Parsed<()> {
    let options = &mut service.options;
    match name {
        FOLDER if value.is_empty() => return Err("it needs the path of a folder".into()),
        FOLDER => service.folder = path(value)?,
        PORT => options.ports.push(port(value)?),
        "HiddenServiceVersion" if value == "3" => {}
        "HiddenServiceVersion" => return Err(format!("only 3 exists today, not {value:?}")),
        "HiddenServiceDirGroupReadable" => {
            service.readers = if switch(value)? { Readers::Group } else { Readers::Owner };
        }
        "HiddenServiceAllowUnknownPorts" => options.allows_unknown_ports = switch(value)?,
        "HiddenServiceMaxStreams" => options.max_streams = within(value, 0..=u16::MAX)?,
        "HiddenServiceMaxStreamsCloseCircuit" => options.closes_at_max_streams = switch(value)?,
        "HiddenServiceNumIntroductionPoints" => options.points = within(value, Options::POINTS)?,
        "HiddenServiceEnableIntroDoSDefense" => options.limits_introductions = switch(value)?,
        "HiddenServiceEnableIntroDoSRatePerSec" => {
            options.introductions_per_second = within(value, 0..=MAX_RATE)?;
        }
        "HiddenServiceEnableIntroDoSBurstPerSec" => {
            options.introduction_burst = within(value, 0..=MAX_RATE)?;
        }
        "HiddenServicePQOnly" => options.is_pq_only = switch(value)?,
        _ => return Err("it can only be read, by a controller".into()),
    }
    Ok(())
}

fn fault_of(service: &Configured, section: &[&Line], others: &[Configured]) -> Option<String> {
    let options = &service.options;
    if !section.iter().any(|line| line.name == PORT) {
        Some(format!("this service has no port; add a line such as \"{PORT} 80 127.0.0.1:8080\""))
    } else if others.iter().any(|other| other.folder == service.folder) {
        Some("an earlier service has this folder; list all its ports under one line".into())
    } else if options.limits_introductions
        && options.introduction_burst < options.introductions_per_second
    {
        Some("HiddenServiceEnableIntroDoSBurstPerSec must not be below the RatePerSec".into())
    } else {
        None
    }
}

/// The option without which this one does nothing.
fn switch_for(name: &str) -> Option<&'static str> {
    name.ends_with("PerSec").then_some("HiddenServiceEnableIntroDoSDefense")
}

fn is_on(section: &[&Line], name: &str) -> bool {
    section.iter().rfind(|line| line.name == name).is_some_and(|line| line.value == "1")
}

fn port(text: &str) -> Parsed<Port> {
    match text.split_once([' ', '\t']) {
        Some((number, target)) => Port::parse(number, Some(target.trim())),
        None => Port::parse(text, None),
    }
}

fn within<T: FromStr + PartialOrd + Display>(text: &str, range: RangeInclusive<T>) -> Parsed<T> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected {} to {}, not {text:?}", range.start(), range.end()))
}
