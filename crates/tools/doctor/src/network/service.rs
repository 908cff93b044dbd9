//! Examines the onion services of a torrc, by visiting each and by trying the servers behind it.

use std::fs;
use std::io::ErrorKind;

use pqntor_clients::onion::Server;
use pqntor_clients::{Error, OnionFailure};
use pqntor_onion::service::Port;
use pqntor_onion::{Address, Host};
use pqntor_service::Configured;

use super::onion::{Destination, PORT};
use super::trial_client::TrialClient;
use super::{Cause, Finding};

pub(super) async fn examine(service: &Configured, client: &TrialClient) -> Vec<Finding> {
    let ports = &service.options.ports;
    let mut findings = match (address_of(service), ports.first()) {
        (Ok(address), Some(port)) => visit(address, port, client).await,
        (Ok(_), None) => Vec::new(),
        (Err(finding), _) => vec![finding],
    };
    let mut local = Vec::new();
    for port in ports {
        local.push(try_server(port).await);
    }
    // These say more than a visitor can know, unless the node fails where this program did not.
    let is_explained = local.iter().any(Finding::is_fault);
    findings.retain(|finding| finding.subject != PORT || (finding.is_fault() && !is_explained));
    findings.extend(local);
    findings
}

/// The node writes its address when it starts.
fn address_of(service: &Configured) -> Result<Address, Finding> {
    let file = service.folder.join("hostname");
    let detail = match fs::read_to_string(&file).map(|text| text.trim().parse()) {
        Ok(Ok(address)) => return Ok(address),
        Ok(Err(damage)) => format!("{damage}; restart the node, which writes it again"),
        Err(error) if error.kind() == ErrorKind::NotFound => "it is missing; start the node".into(),
        Err(error) => format!("{error}; run this as the node's user"),
    };
    Err(Finding::faulty("service", Cause::Unreachable, format!("{}: {detail}", file.display())))
}

async fn visit(address: Address, port: &Port, client: &TrialClient) -> Vec<Finding> {
    let destination = Destination { host: Host { address, demands_pq: false }, port: port.number };
    let (outcome, report) = client.visit(&destination).await;
    let findings = destination.judge(&outcome, report);
    match outcome {
        // The descriptor is there, and rightly keeps a stranger out.
        Err(Error::Onion(OnionFailure::NoClientKey)) => {
            findings.into_iter().map(Finding::softened).collect()
        }
        _ => findings,
    }
}

async fn try_server(Port { number, target }: &Port) -> Finding {
    let server = Server::from(target.clone());
    match server.probe().await {
        Ok(()) => Finding::sound(PORT, format!("{number}: {server} takes connections")),
        Err(error) => Finding::faulty(
            PORT,
            Cause::Unreachable,
            format!("{number}: {error}; start that server, or mend HiddenServicePort"),
        ),
    }
}
