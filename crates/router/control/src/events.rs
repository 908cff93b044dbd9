//! SETEVENTS, and the events that one controller has asked for.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::circuits::{circuit_line, stream_event};
use crate::control::{Control, Kind};
use crate::wire::{Answer, Reply};
use crate::{conf, services};
use pqntor_client::{Client, Event};
use pqntor_service::{Services, UploadEvent};
use pqntor_torrc::Config;

/// The sources of a controller's events. Each is there only while it is wanted.
pub(crate) struct Events {
    control: Arc<Control>,
    wanted: Vec<Kind>,
    client: Option<broadcast::Receiver<Event>>,
    uploads: Option<broadcast::Receiver<UploadEvent>>,
    notices: Option<broadcast::Receiver<(Kind, Reply)>>,
    /// With the configuration as last reported.
    config: Option<(watch::Receiver<Arc<Config>>, Arc<Config>)>,
    /// With the bytes read and written as last reported.
    seconds: Option<(Interval, [u64; 2])>,
}

/// The controller has fallen so far behind that events were lost.
pub(crate) struct Overrun;

impl Events {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            wanted: Vec::new(),
            client: None,
            uploads: None,
            notices: None,
            config: None,
            seconds: None,
        }
    }

    /// SETEVENTS. A kind that was wanted before loses no event to the change.
    pub fn set(&mut self, arguments: &str) -> Answer {
        let names =
            arguments.split_whitespace().filter(|name| !name.eq_ignore_ascii_case("EXTENDED"));
        let kind =
            |name: &str| name.parse().map_err(|_| Reply::unknown("Unrecognized event", name));
        self.wanted = names.map(kind).collect::<Result<_, _>>()?;

        let Self { control, wanted, .. } = self;
        let wants = |kinds: &[Kind]| kinds.iter().any(|kind| wanted.contains(kind));
        keep(&mut self.client, wants(&[Kind::Circuit, Kind::Stream]), || {
            control.node.client.as_ref().map(Client::subscribe)
        });
        keep(&mut self.uploads, wants(&[Kind::HsDesc]), || {
            control.node.services.as_ref().map(Services::subscribe)
        });
        keep(&mut self.notices, wants(&[Kind::Signal, Kind::StatusClient]), || {
            Some(control.notices.subscribe())
        });
        keep(&mut self.config, wants(&[Kind::ConfChanged]), || {
            let mut changes = control.node.config.subscribe();
            let now = changes.borrow_and_update().clone();
            Some((changes, now))
        });
        keep(&mut self.seconds, wants(&[Kind::Bandwidth]), || {
            let second = Duration::from_secs(1);
            let mut seconds = interval_at(Instant::now() + second, second);
            seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
            Some((seconds, traffic(control)))
        });
        Ok(Reply::ok())
    }

    /// The next event that is wanted. Cancelling loses none.
    pub async fn next(&mut self) -> Result<Reply, Overrun> {
        loop {
            let Self { control, client, uploads, notices, config, seconds, .. } = self;
            let (kind, event) = tokio::select! {
                biased;
                event = changed(config) => (Kind::ConfChanged, event),
                notice = receive(notices) => notice.map(|(kind, event)| (kind, Some(event)))?,
                [read, written] = tick(seconds, control) => {
                    (Kind::Bandwidth, Some(Reply::event(format!("BW {read} {written}"))))
                }
                upload = receive(uploads) => {
                    (Kind::HsDesc, Some(Kind::HsDesc.event(services::event(&upload?))))
                }
                event = receive(client) => {
                    let (kind, details) = match event? {
                        Event::Circuit(info) => (Kind::Circuit, circuit_line(&info)),
                        Event::Stream(info) => (Kind::Stream, stream_event(&info)),
                    };
                    (kind, Some(kind.event(details)))
                }
            };
            if let Some(event) = event.filter(|_| self.wanted.contains(&kind)) {
                return Ok(event);
            }
        }
    }
}

fn keep<T>(source: &mut Option<T>, is_wanted: bool, open: impl FnOnce() -> Option<T>) {
    *source = if is_wanted { source.take().or_else(open) } else { None };
}

async fn receive<T: Clone>(source: &mut Option<broadcast::Receiver<T>>) -> Result<T, Overrun> {
    let Some(source) = source else { return pending().await };
    source.recv().await.map_err(|_| Overrun)
}

async fn changed(
    source: &mut Option<(watch::Receiver<Arc<Config>>, Arc<Config>)>,
) -> Option<Reply> {
    let Some((changes, reported)) = source else { return pending().await };
    // The sender is the node's, which outlives its controllers.
    changes.changed().await.ok()?;
    let old = std::mem::replace(reported, changes.borrow_and_update().clone());
    conf::event(&old, reported)
}

async fn tick(source: &mut Option<(Interval, [u64; 2])>, control: &Control) -> [u64; 2] {
    let Some((seconds, reported)) = source else { return pending().await };
    seconds.tick().await;
    let [read, written] = std::mem::replace(reported, traffic(control));
    [reported[0] - read, reported[1] - written]
}

fn traffic(control: &Control) -> [u64; 2] {
    let counters = &control.node.env.counters;
    [counters.bytes_read.get(), counters.bytes_written.get()]
}
