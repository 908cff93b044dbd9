//! Examines the relay that the torrc describes: does it run, is it listed, does it take circuits?

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use pqntor_directory::Relay;
use pqntor_relay::keys::Ids;
use pqntor_torrc::Config;

use super::authority::{self, View};
use super::trial_client::{self, TrialClient};
use super::{Cause, Finding, link};
use crate::Error;

/// Stops at the first fault, since each step needs the one before. `view` is `None` if no authority
/// answered.
pub(super) async fn examine(config: &Config, view: Option<&View>) -> Result<Vec<Finding>, Error> {
    let name = &config.nickname;
    let Some(ids) = Ids::stored_in(&config.data_directory)? else {
        let folder = config.data_directory.display();
        let detail = format!("{folder} has no keys, so it has never run; start it");
        return Ok(vec![Finding::faulty(name, Cause::Unreachable, detail)]);
    };
    let listed = view.and_then(|view| view.netdir.by_rsa_id(&ids.rsa));
    let local = local_address(config).or(listed.map(|relay| relay.addresses[0]));

    let mut findings = Vec::new();
    if let Some(address) = local {
        findings.push(link::examine(name, address, ids.into()).await);
    }
    let Some(view) = view.filter(|_| !findings.iter().any(Finding::is_fault)) else {
        return Ok(findings);
    };
    let Some((listed, address)) = listed.zip(local) else {
        findings.push(why_unlisted(name, ids, view));
        return Ok(findings);
    };
    if listed.pq_id.is_some_and(|id| id != ids.pq) {
        let detail = "it is listed with another post-quantum identity; restore its keys";
        findings.push(Finding::faulty(name, Cause::WrongKey, detail));
        return Ok(findings);
    }
    findings
        .push(Finding::sound(name, format!("listed at {}: {}", listed.addresses[0], listed.flags)));
    if listed.is_pqntor() {
        let here = Arc::new(Relay { addresses: vec![address], ..Relay::clone(listed) });
        for circuit in TrialClient::start(config).await?.build(&[vec![here]]).await? {
            findings.extend(trial_client::judge(&circuit, 0).await);
        }
    } else {
        let detail = format!(
            "it is listed as a stock relay; add \"PQAllowRelay {}\" to the authority's torrc",
            ids.pq
        );
        findings.push(Finding::faulty(name, Cause::Policy, detail).softened());
    }
    if config.is_authority {
        findings.extend(view.absences.iter().map(|absence| authority::absent(absence).softened()));
    }
    Ok(findings)
}

/// Behind a router, the advertised address may be out of reach from the relay's own host.
fn local_address(config: &Config) -> Option<SocketAddr> {
    let bound = config.or_ports.iter().filter(|port| port.listen).map(|port| port.address);
    let mut address = bound.into_iter().find(|address| address.is_ipv4() && address.port() != 0)?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Some(address)
}

/// A running relay is unlisted if the authority cannot reach it, knows its name under other keys,
/// or has never been told to admit it.
fn why_unlisted(name: &str, ids: Ids, view: &View) -> Finding {
    let absence = |name: &str| {
        view.absences.iter().find(|absence| {
            [&absence.fingerprint, &absence.nickname].map(|it| &**it).contains(&name)
        })
    };
    if let Some(absence) = absence(&ids.rsa.to_string()) {
        return authority::absent(absence);
    }
    let admit = format!("add \"PQAllowRelay {}\" to the authority's torrc", ids.pq);
    let namesake = view.netdir.by_name(name).map(|relay| relay.rsa_id.to_string());
    let namesake = namesake.or(absence(name).map(|absence| absence.fingerprint.clone()));
    match namesake.filter(|_| name != "Unnamed") {
        Some(other) => Finding::faulty(
            name,
            Cause::WrongKey,
            format!(
                "the authority knows it as {other}, not {}; restore its keys, or {admit}",
                ids.rsa
            ),
        ),
        None => Finding::faulty(
            name,
            Cause::Policy,
            format!("it runs, but the authority has not admitted it; {admit}"),
        ),
    }
}
