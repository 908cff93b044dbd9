//! `pqntor serve`: offers a local port as an onion service through a running node, until stopped.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use pqntor_clients::onion::{self, KeyFile, Server};
use pqntor_clients::{Controller, Error, ServiceReport};
use pqntor_onion::{Address, IdentityKey, ServiceKeys};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::control::{self, plain};
use crate::exit::bad_input;
use crate::{address, output, signals};

/// For how long the first publication is awaited.
const PATIENCE: Duration = Duration::from_secs(120);
/// A service that is only starting may report a problem too, which passes by itself.
const QUIET_START: Duration = Duration::from_secs(10);
const STARTING_POLL: Duration = Duration::from_millis(25);
const SERVING_POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = control::PASSWORD_HELP)]
pub struct Args {
    /// The server to offer: PORT, HOST:PORT or unix:PATH
    target: Server,
    /// The port that visitors ask for
    #[arg(long, default_value_t = 80, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The client's control port
    #[arg(long, value_name = "ADDR", default_value = control::USUAL, value_parser = address::parse)]
    control: SocketAddr,
    /// Keep the address's key in this file, which is made if it is missing [default: a new address]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Print one line of JSON once visitors can find the address
    #[arg(long)]
    json: bool,
}

/// A service that lasts as long as this control connection.
struct Offer {
    controller: Controller,
    address: Address,
    /// The last one that the user was told of.
    problem: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_request()?;
    tokio::select! {
        outcome = serve(&args) => outcome,
        () = stop => Ok(()),
    }
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let mut controller = control::connect_for_onions(args.control).await?;
    let key = key(args)?;
    let server = server(args).await;
    onion::add(&mut controller, &key, args.port, &server).await?;

    let mut offer = Offer { controller, address: key.address(), problem: None };
    offer.until_published().await?;
    if args.json {
        output::json(&json!({ "onion": offer.address.to_string() }))?;
    } else {
        output::line(describe(args, &server, &key))?;
    }
    offer.watch().await
}

fn key(args: &Args) -> anyhow::Result<IdentityKey> {
    let Some(path) = &args.key else { return Ok(onion::new_key()) };
    let file = KeyFile::open(path).map_err(bad_input)?;
    let path = path.display();
    if file.is_exposed {
        warn(format!("other users can read {path}, and so take the address; run chmod 600 on it"));
    }
    if ServiceKeys::committed(&file.key).is_none() {
        warn(format!(
            "the key in {path} is tor's, or damaged: its address vouches for no post-quantum key, \
             so visitors who ask for pq.{} will be refused",
            file.key.address()
        ));
    }
    Ok(file.key)
}

/// The server may well be started later, so its absence is only a warning.
async fn server(args: &Args) -> Server {
    // A node on another host has other ports than these.
    if !args.control.ip().is_loopback() {
        return args.target.clone();
    }
    args.target.locate().await.unwrap_or_else(|error| {
        warn(format!("{error}; visitors are refused until a server listens there"));
        args.target.clone()
    })
}

fn describe(args: &Args, server: &Server, key: &IdentityKey) -> String {
    let (address, is_committed) = (key.address(), ServiceKeys::committed(key).is_some());
    let port = if args.port == 80 { String::new() } else { format!(":{}", args.port) };
    let mut text = format!("Serving {server} at\n\n  http://{address}{port}/\n");
    if is_committed {
        text += &format!("  http://pq.{address}{port}/  (post-quantum or nothing, under pqntor)\n");
    }
    text + match args.key {
        Some(_) => "\nCtrl-C stops it.",
        None => "\nCtrl-C stops it, and the address is gone; --key FILE would keep it.",
    }
}

fn warn(text: String) {
    output::note(format_args!("warning: {text}"));
}

impl Offer {
    async fn until_published(&mut self) -> anyhow::Result<()> {
        let started = Instant::now();
        loop {
            let report = self.report().await?;
            if report.published {
                return Ok(());
            }
            if started.elapsed() > PATIENCE {
                let problem = report.reason.as_deref().map_or("its log says why".into(), plain);
                bail!("the node has not published the address in {PATIENCE:?}: {problem}");
            }
            if started.elapsed() > QUIET_START {
                self.tell_of(report.reason);
            }
            sleep(STARTING_POLL).await;
        }
    }

    /// Passes on the service's troubles, until the node goes away.
    async fn watch(&mut self) -> anyhow::Result<()> {
        loop {
            // No event is asked for, so only the end of the connection cuts this wait short.
            let _ = timeout(SERVING_POLL, self.controller.event()).await;
            let report = self.report().await?;
            let refusal = report.ports.into_iter().find_map(|port| {
                Some(format!("the latest connection to {} failed: {}", port.target, port.problem?))
            });
            self.tell_of(report.reason.or(refusal));
        }
    }

    async fn report(&mut self) -> anyhow::Result<ServiceReport> {
        let services = self.controller.services().await.map_err(|error| match error {
            Error::Io { .. } | Error::Peer(_) => {
                anyhow!("the node has gone away, and the service with it; start both again")
            }
            _ => error.into(),
        })?;
        let address = self.address.to_string();
        let ours = services.into_iter().find(|service| service.address == address);
        ours.ok_or_else(|| anyhow!("the node no longer hosts {address}; its log says why"))
    }

    fn tell_of(&mut self, problem: Option<String>) {
        match &problem {
            _ if problem == self.problem => {}
            Some(problem) => warn(format!("visitors cannot reach the service: {}", plain(problem))),
            None => output::note("Visitors can reach the service now."),
        }
        self.problem = problem;
    }
}
