//! A scenario in figures, as it starts.

use std::time::Duration;

use pqntor_emulator::{Channel, Link, Path};
use pqntor_launch::Role;
use serde::Serialize;

use super::{MEAN_OVER, Scenario, Site, host_of};
use crate::record::{megabits, millis};

#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    pub id: String,
    pub title: String,
    /// From the client through the three relays and back.
    pub path_rtt_ms: f64,
    /// The narrowest link on that way, in either direction.
    pub bottleneck_mbit: Option<f64>,
    /// From the client to the exit.
    pub path_loss_percent: f64,
    pub sites: Vec<Site>,
    pub links: Vec<LinkOutline>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LinkOutline {
    pub between: [String; 2],
    pub forward: ChannelOutline,
    pub backward: ChannelOutline,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChannelOutline {
    pub delay_ms: f64,
    pub jitter_ms: f64,
    /// The mean of the first two minutes; `None` where there is no limit.
    pub rate_mbit: Option<f64>,
    pub queue_kb: Option<f64>,
    pub loss_percent: f64,
}

/// Each pair of neighbours on a circuit, from the client's end.
const LEGS: [[Role; 2]; 3] =
    [[Role::Client, Role::Guard], [Role::Guard, Role::Middle], [Role::Middle, Role::Exit]];
const START: Duration = Duration::ZERO;

impl Scenario {
    pub fn outline(&self) -> Outline {
        let both_ways = || self.legs(false).chain(self.legs(true));
        let rates = both_ways().map(|leg| leg.bottleneck(START, MEAN_OVER));
        let arriving: f64 = self.legs(false).map(|leg| 1.0 - leg.loss(START)).product();
        let link = |Link { ends, channels: [forward, backward] }: &Link| LinkOutline {
            between: ends.map(|site| self.sites[site].name().to_owned()),
            forward: channel(forward),
            backward: channel(backward),
        };
        Outline {
            id: self.id.clone(),
            title: self.title.clone(),
            path_rtt_ms: millis(both_ways().map(|leg| leg.delay(START)).sum()),
            bottleneck_mbit: megabits(rates.fold(f64::INFINITY, f64::min)),
            path_loss_percent: percent(1.0 - arriving),
            sites: self.sites.clone(),
            links: self.topology.links.iter().map(link).collect(),
        }
    }

    /// The way out of each leg of a circuit, or with `back` its way back.
    pub(crate) fn legs(&self, back: bool) -> impl Iterator<Item = Path<'_>> {
        leg_ends(back).filter_map(|(from, to)| self.topology.path(from, to))
    }
}

/// The hosts that send and receive on each leg.
pub(crate) fn leg_ends(back: bool) -> impl Iterator<Item = (usize, usize)> {
    let hosts = LEGS.into_iter().map(|leg| leg.map(host_of));
    hosts.map(move |[near, far]| if back { (far, near) } else { (near, far) })
}

fn channel(channel: &Channel) -> ChannelOutline {
    let rate_mbit = megabits(channel.rate.mean(START, MEAN_OVER));
    ChannelOutline {
        delay_ms: millis(channel.delay.at(START)),
        jitter_ms: millis(channel.jitter.at(START)),
        rate_mbit,
        queue_kb: rate_mbit.map(|_| channel.queue.at(START) as f64 / 1e3),
        loss_percent: percent(channel.loss.at(START).probability),
    }
}

fn percent(share: f64) -> f64 {
    (share * 1e6).round() / 1e4
}
