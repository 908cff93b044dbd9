//! `pqntor init`: keys, torrcs, systemd units and a playbook for the hosts of an inventory.

use std::path::{Path, PathBuf};

use pqntor_deploy::{self as deploy, Error, Inventory, WrittenHost};
use pqntor_report::{Column, Table, row};
use serde::Serialize;

use crate::exit::bad_input;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The hosts and their roles
    #[arg(value_name = "INVENTORY.toml", required_unless_present = "example")]
    inventory: Option<PathBuf>,
    /// The folder to write; keys that are in it stay
    #[arg(long, value_name = "DIR", required_unless_present = "example")]
    out: Option<PathBuf>,
    /// Print an inventory of six relays and a control panel, to edit
    #[arg(long, exclusive = true)]
    example: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What `--json` prints.
#[derive(Serialize)]
struct Report {
    hosts: Vec<Host>,
}

#[derive(Serialize)]
struct Host {
    name: String,
    folder: String,
    units: Vec<String>,
    fingerprint: Option<String>,
    pq_id: Option<String>,
    /// The `ADDRESS.onion` of its onion service.
    #[serde(skip_serializing_if = "Option::is_none")]
    onion: Option<String>,
    new_keys: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (Some(inventory), Some(out)) = (args.inventory, args.out) else {
        return output::bytes(Inventory::EXAMPLE.as_bytes());
    };
    let written = Inventory::load(&inventory).and_then(|inventory| deploy::write(&inventory, &out));
    let written = written.map_err(|error| match error {
        Error::Invalid(_) => bad_input(error),
        _ => error.into(),
    })?;
    written.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    for folder in &written.retired {
        output::note(format_args!(
            "warning: the inventory has no host for {}; if that was renamed, move its keys \
             to the new folder and run init again",
            folder.display()
        ));
    }
    let report = Report { hosts: written.hosts.into_iter().map(Host::from).collect() };
    if args.json { output::json(&report) } else { output::line(report.describe(&out)) }
}

impl Report {
    fn describe(&self, out: &Path) -> String {
        let columns = ["host", "services", "fingerprint", "keys"].map(Column::text);
        let mut table = Table::new("hosts", format!("Written to {}", out.display()), columns);
        for Host { name, units, fingerprint, onion, new_keys, .. } in &self.hosts {
            let services = units.join(", ").replace("pqntor-", "").replace(".service", "");
            let identity = fingerprint.as_ref().or(onion.as_ref());
            let keys = identity.map_or("", |_| if *new_keys { "new" } else { "kept" });
            table.push(row![&**name, services, fingerprint.as_deref().unwrap_or_default(), keys]);
        }
        let mut text = table.to_string().trim_end().to_owned();
        for host in &self.hosts {
            text.extend(host.onion.iter().map(|onion| format!("\n\n{} serves {onion}", host.name)));
        }
        format!(
            "{text}\n\nThe folder holds the hosts' secret keys: keep it private, and back it up.\n\
             To deploy, run this in it:\n\n  \
             ansible-playbook playbook.yml -e release=FOLDER_WITH_THE_ARCHIVES"
        )
    }
}

impl From<WrittenHost> for Host {
    fn from(WrittenHost { name, folder, units, relay, onion }: WrittenHost) -> Self {
        Self {
            name,
            folder: folder.display().to_string(),
            units,
            fingerprint: relay.map(|relay| relay.ids.rsa.to_string()),
            pq_id: relay.map(|relay| relay.ids.pq.to_string()),
            onion: onion.map(|onion| onion.address.to_string()),
            new_keys: relay.is_some_and(|relay| relay.is_new) || onion.is_some_and(|it| it.is_new),
        }
    }
}
