//! `pqntor dashboard`: a web page over a deployed network and saved runs.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use pqntor_clients::Host;
use pqntor_dashboard::{Dashboard, Subject};
use pqntor_deploy::Inventory;
use tokio::net::TcpListener;

use crate::exit::bad_input;
use crate::{address, output, signals};

#[derive(clap::Args)]
#[command(after_help = "To watch a network on this host, use `pqntor up --dashboard ADDR`.")]
pub struct Args {
    /// Where to serve the page; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8088", value_parser = address::parse)]
    listen: SocketAddr,
    /// Watch the network that this inventory describes
    #[arg(long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// Compare the runs in this folder
    #[arg(long, value_name = "DIR")]
    runs: Option<PathBuf>,
    /// Print the page's address as JSON
    #[arg(long)]
    json: bool,
}

/// A dashboard's port and folder, claimed before there is a network to show.
pub struct Reserved {
    listener: TcpListener,
    runs: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_request()?;
    let inventory =
        args.inventory.as_deref().map(Inventory::load).transpose().map_err(bad_input)?;
    let subject = inventory.as_ref().map(Subject::deployed).unwrap_or_default();
    let dashboard = Reserved::new(args.listen, args.runs)?.start(subject)?;
    if args.json {
        output::json(&serde_json::json!({ "dashboard": dashboard.url() }))?;
    } else {
        output::line(format_args!("The dashboard is at {}\nCtrl-C stops it.", dashboard.url()))?;
    }
    stop.await;
    Ok(())
}

impl Reserved {
    pub fn new(address: SocketAddr, runs: Option<PathBuf>) -> anyhow::Result<Self> {
        if let Some(folder) = &runs {
            let complaint = || format!("cannot read {}, the folder of --runs", folder.display());
            fs::read_dir(folder).with_context(complaint).map_err(bad_input)?;
        }
        let listener = Host::loopback().listen(address)?;
        if !address.ip().is_loopback() {
            output::note(format_args!(
                "warning: whoever reaches {address} sees the client's circuits and traffic; \
                 an SSH tunnel to loopback is safer"
            ));
        }
        Ok(Self { listener, runs })
    }

    pub fn start(self, mut subject: Subject) -> anyhow::Result<Dashboard> {
        subject.runs = self.runs;
        Dashboard::start(self.listener, subject).context("cannot start the dashboard")
    }
}
