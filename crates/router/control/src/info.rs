//! GETINFO.

use std::sync::Arc;

use pqntor_directory::Relay;
use pqntor_onion::visitor::VisitError;
use pqntor_service::{Added, Services};
use strum::VariantNames;

use crate::VERSION;
use crate::bootstrap::Phase;
use crate::circuits::{circuit_line, stream_line};
use crate::control::Control;
use crate::control::Kind;
use crate::report::{CircuitReport, HealthReport, ServiceReport, VisitReport};
use crate::services;
use crate::signal::{STOPPING, Signal};
use crate::wire::{Answer, Reply};
use pqntor_client::Client;

const VISIT: &str = "pq/onion/";

/// `own` are the onion services of the connection that asks.
pub(crate) fn get(control: &Control, own: &[Added], arguments: &str) -> Answer {
    let mut keys: Vec<&str> = Vec::new();
    let mut values = Vec::new();
    // A key that is repeated is answered once, so a short command can't ask for a huge reply.
    for key in arguments.split_whitespace() {
        if !keys.contains(&key) {
            let unknown = || Reply::unknown("Unrecognized key", key);
            values.push(value(control, own, key)?.ok_or_else(unknown)?);
            keys.push(key);
        }
    }
    Ok(Reply::values(keys.into_iter().zip(values)))
}

fn value(control: &Control, own: &[Added], key: &str) -> Result<Option<String>, Reply> {
    let node = &control.node;
    let circuits = || node.client.as_ref().map(Client::circuits).unwrap_or_default();
    let streams = || node.client.as_ref().map(Client::streams).unwrap_or_default();
    let config = || node.config.get();
    Ok(Some(match key {
        "version" => VERSION.into(),
        "process/pid" => std::process::id().to_string(),
        "uptime" => (node.env.clock.instant() - control.started).as_secs().to_string(),
        "config-file" => config().file().map(|file| file.display().to_string()).unwrap_or_default(),
        "config-text" => config().text(),
        "events/names" => Kind::VARIANTS.join(" "),
        "signal/names" => [Signal::VARIANTS, &STOPPING].concat().join(" "),
        "fingerprint" => {
            node.ids.ok_or_else(|| Reply::new(551, "Not running in server mode"))?.rsa.to_string()
        }
        "circuit-status" => circuits().iter().map(circuit_line).collect::<Vec<_>>().join("\n"),
        "stream-status" => streams().iter().map(stream_line).collect::<Vec<_>>().join("\n"),
        "status/bootstrap-phase" => Phase::of(node).status(),
        "status/circuit-established" => {
            u8::from(node.client.as_ref().is_some_and(|it| it.health().is_ok())).to_string()
        }
        "status/enough-dir-info" => u8::from(node.directory.usable().is_ok()).to_string(),
        "traffic/read" => node.env.counters.bytes_read.get().to_string(),
        "traffic/written" => node.env.counters.bytes_written.get().to_string(),
        "pq/circuits" => json(&circuits().iter().map(CircuitReport::from).collect::<Vec<_>>())?,
        "onions/current" => services::list(own),
        "onions/detached" => services::list(&control.detached.lock()),
        "pq/services" => {
            let statuses = node.services.iter().flat_map(Services::statuses);
            json(&statuses.map(ServiceReport::from).collect::<Vec<_>>())?
        }
        "pq/health" => json(&HealthReport::from(node.health()))?,
        "pq/counters" => json(&*node.env.counters)?,
        _ if key.starts_with(VISIT) => json(&last_visit(control, &key[VISIT.len()..]))?,
        _ => {
            return Ok(match key.split_once('/') {
                Some(("ns", which)) => documents(control, which, |relay| &relay.status_text),
                Some(("md", which)) => {
                    documents(control, which, |relay| &relay.microdescriptor_text)
                }
                _ => key.strip_prefix("net/listeners/").and_then(|kind| listeners(control, kind)),
            });
        }
    }))
}

fn last_visit(control: &Control, host: &str) -> VisitReport {
    let outcome = match host.parse() {
        Ok(host) => control.node.client.as_ref().and_then(|client| client.last_visit(&host)),
        Err(cause) => Some(Err(VisitError::Address(cause))),
    };
    outcome.map(VisitReport::from).unwrap_or_default()
}

/// The text of `all` relays, or of the one that `id/FINGERPRINT` or `name/NICKNAME` means.
fn documents(control: &Control, which: &str, text: fn(&Arc<Relay>) -> &str) -> Option<String> {
    let netdir = control.node.directory.usable().ok();
    match which.split_once('/') {
        Some(("id", id)) => netdir?.by_rsa_id(&id.parse().ok()?).map(|relay| text(relay).into()),
        Some(("name", name)) => netdir?.by_name(name).map(|relay| text(relay).into()),
        _ => {
            (which == "all").then(|| netdir.iter().flat_map(|dir| dir.relays()).map(text).collect())
        }
    }
}

fn listeners(control: &Control, kind: &str) -> Option<String> {
    let mut all = control.listeners().into_iter();
    let (_, addresses) = all.find(|(name, _)| name.eq_ignore_ascii_case(kind))?;
    Some(addresses.iter().map(|address| format!("\"{address}\"")).collect::<Vec<_>>().join(" "))
}

fn json(value: &impl serde::Serialize) -> Result<String, Reply> {
    serde_json::to_string(value).map_err(|error| Reply::new(551, error))
}
