//! The emulated network: its links over the last seconds, and the scenarios that it can take.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pqntor_emulator::{ChannelCounters, LinkState};
use pqntor_lab::record::Window;
use pqntor_lab::scenario::builtin_names;
use pqntor_lab::{Emulation, Scenario};
use serde::Serialize;

use crate::sky::{self, Sky};
use crate::subject::Target;
use crate::tick::LOSS_SAMPLES;
use crate::topology::{Layer, Link, Site, Topology, Way};

#[derive(Clone)]
pub struct Stage {
    pub emulation: Emulation,
    /// The one that the network started with, which may have come from a file.
    pub first: Arc<Scenario>,
    /// The links at the latest ticks, oldest first.
    samples: VecDeque<LinkSample>,
    passes: Arc<OnceLock<Vec<Window>>>,
}

/// Every link's counters at one moment of the emulator's time.
#[derive(Clone)]
struct LinkSample {
    at: Duration,
    links: Vec<LinkState>,
}

/// The one that is running, and those that can take its place.
#[derive(Serialize)]
pub struct Scenarios {
    id: String,
    title: String,
    note: String,
    has_orbit: bool,
    choices: Vec<String>,
}

impl Stage {
    pub fn new(emulation: Emulation) -> Self {
        let first = emulation.scenario.clone();
        Self { emulation, first, samples: VecDeque::new(), passes: Arc::default() }
    }

    /// Notes the links' counters, and forgets those that no figure needs any more.
    pub fn sample(&mut self) {
        if self.samples.len() > LOSS_SAMPLES {
            self.samples.pop_front();
        }
        let network = &self.emulation.network;
        self.samples.push_back(LinkSample { at: network.elapsed(), links: network.links() });
    }

    pub fn switch(&mut self, scenario: Scenario) -> Result<(), pqntor_lab::Error> {
        self.emulation.switch(scenario)?;
        (self.samples, self.passes) = Default::default();
        Ok(())
    }

    pub fn scenarios(&self) -> Scenarios {
        let Scenario { id, title, note, sky, .. } = &*self.emulation.scenario;
        let mut choices = builtin_names();
        if !choices.contains(&self.first.id) {
            choices.insert(0, self.first.id.clone());
        }
        let (id, title, note) = (id.clone(), title.clone(), note.clone());
        Scenarios { id, title, note, has_orbit: sky.is_some(), choices }
    }

    /// This blocks.
    pub fn sky(&self) -> Option<Sky> {
        let scenario = &self.emulation.scenario;
        let orbit = scenario.sky.as_ref()?;
        let passes = self.passes.get_or_init(|| orbit.windows());
        Some(sky::view(orbit, &scenario.sites, passes, self.emulation.network.elapsed()))
    }

    pub fn topology(&self, nodes: &[Target]) -> Topology {
        let Emulation { scenario, network, .. } = &self.emulation;
        let sites = scenario.sites.iter().map(|site| {
            let is_here = |node: &Target| scenario.site_of(node.role).name() == site.name();
            Site {
                name: Some(site.name().into()),
                layer: Layer::from(site.kind),
                altitude_km: None,
                nodes: (0..nodes.len()).filter(|&index| is_here(&nodes[index])).collect(),
            }
        });
        let links = network.links().into_iter().enumerate().map(|(index, link)| Link {
            ends: link.ends,
            up: link.channels.iter().all(|channel| channel.up),
            cut: link.cut,
            round_trip_ms: None,
            ways: [0, 1].map(|side| self.way(index, &link, side)),
        });
        Topology { emulated: true, sites: sites.collect(), links: links.collect() }
    }

    fn way(&self, index: usize, link: &LinkState, side: usize) -> Way {
        let at = |sample: &LinkSample| (sample.at, sample.links[index].channels[side].counters);
        let latest = self.samples.back().map(at);
        let mbit =
            latest.zip(self.samples.iter().nth_back(1).map(at)).map(|((now, new), (then, old))| {
                (new.bytes - old.bytes) as f64 * 8e-6 / (now - then).as_secs_f64()
            });
        let dropped = |of: ChannelCounters| of.lost + of.overflowed + of.blocked;
        let lost_percent =
            latest.zip(self.samples.front().map(at)).and_then(|((_, new), (_, old))| {
                let dropped = dropped(new) - dropped(old);
                let offered = dropped + new.packets - old.packets;
                (offered > 0).then(|| 100.0 * dropped as f64 / offered as f64)
            });
        let set = &link.channels[side];
        Way {
            mbit,
            lost_percent,
            delay_ms: Some(set.delay_ms),
            capacity_mbit: set.rate_mbit,
            set_loss_percent: Some(set.loss_percent),
        }
    }
}
