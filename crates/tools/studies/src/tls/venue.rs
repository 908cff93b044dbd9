//! Where the client and the server meet: on loopback, or on two hosts of an emulated network.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use pqntor_emulator::{Channel, Loss, Network, Series, Topology, preferred_congestion_control};
use pqntor_lab::Scenario;
use pqntor_lab::scenario::host_of;
use pqntor_launch::Role;

use super::Args;
use crate::exit::bad_input;
use crate::output;

pub struct Venue {
    pub description: String,
    emulated: Option<Emulated>,
}

struct Emulated {
    network: Network,
    client: usize,
    server: usize,
}

impl Venue {
    pub fn loopback() -> Self {
        Self { description: "loopback".into(), emulated: None }
    }

    /// For an emulated network, the process must still have a single thread.
    pub fn open(args: &Args) -> anyhow::Result<Self> {
        let (about, topology, [client, server], control) = if let Some(name) = &args.scenario {
            let scenario = Scenario::find(name).map_err(bad_input)?;
            scenario.warnings.iter().for_each(|text| output::note(format_args!("warning: {text}")));
            let about = format!("scenario {}, from its client to its exit", scenario.id);
            let ends = [Role::Client, Role::Exit].map(host_of);
            (about, scenario.topology, ends, scenario.congestion_control)
        } else if args.delay.or(args.loss).is_some() {
            let (ms, percent) = (args.delay.unwrap_or(0.0), args.loss.unwrap_or(0.0));
            let loss = Series::constant(Loss { probability: percent / 100.0, burst: None });
            let link = Channel { loss, ..Channel::with_delay(Duration::from_secs_f64(ms / 1e3)) };
            let about =
                format!("an emulated link with {ms} ms of delay and {percent}% loss each way");
            (about, Topology::pair(link), [0, 1], None)
        } else {
            return Ok(Self::loopback());
        };
        pqntor_emulator::isolate()?;
        let control = control.as_deref().unwrap_or_else(|| preferred_congestion_control());
        let network = Network::start(topology, args.seed, control)?;
        let emulated = Some(Emulated { network, client, server });
        Ok(Self { description: format!("{about}, under {control}"), emulated })
    }

    pub fn listen(&self) -> io::Result<TcpListener> {
        let Some(Emulated { network, server, .. }) = &self.emulated else {
            return TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        };
        let host = &network.hosts()[*server];
        host.enter(|| TcpListener::bind((host.address(), 0)))?
    }

    pub fn as_client<T: Send>(&self, job: impl FnOnce() -> T + Send) -> io::Result<T> {
        match &self.emulated {
            Some(Emulated { network, client, .. }) => network.hosts()[*client].enter(job),
            None => Ok(job()),
        }
    }

    /// All IP bytes so far, both ways, on an emulated network.
    pub fn wire_bytes(&self) -> Option<u64> {
        let &Emulated { ref network, client, server } = self.emulated.as_ref()?;
        let flows = network.flows();
        Some(flows[client][server].bytes + flows[server][client].bytes)
    }

    /// Whether the emulator, if there is one, delivered its packets on time.
    pub fn kept_up(&self) -> Option<bool> {
        self.emulated.as_ref().map(|emulated| emulated.network.accuracy().kept_up())
    }
}
