//! What an onion service decides: where to wait, what to publish, and whom to meet.
//!
//! A [`Service`] is told what has become of its circuits and uploads, and [`Service::poll`] then
//! says what to do next. It keeps nothing on disk but its keys, which are the caller's business.

mod backoff;
mod gate;
mod options;
mod points;
mod publisher;
mod revision;
mod settings;
#[cfg(test)]
mod tests;
mod visits;

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use pqntor_directory::{NetDir, Relay};
use pqntor_protocol::Parameters;
use rand::CryptoRng;

pub use self::gate::{Gate, Verdict};
pub use self::options::{Options, Port, Target};
use self::points::Points;
pub use self::points::{Establish, Place, PointId};
use self::publisher::Publisher;
pub use self::publisher::{Upload, UploadId};
pub use self::settings::{Mode, Settings};
use self::visits::Visits;
pub use self::visits::{Refusal, Visit};
use crate::calendar::Calendar;
use crate::keys::ServiceKeys;
use crate::messages::Introduce;

/// One onion service.
pub struct Service {
    keys: Arc<ServiceKeys>,
    settings: Arc<Settings>,
    has_directory: bool,
    /// What the descriptor offers for congestion control.
    sendme_increment: Option<u8>,
    points: Points,
    publisher: Publisher,
    visits: Visits,
}

/// Something for the caller to do.
#[derive(Debug)]
pub enum Action {
    /// Then report [`Service::point_established`], and sooner or later [`Service::point_lost`].
    Establish(Establish),
    /// Close this point's circuit, and report no more of it.
    Close(PointId),
    /// Then report [`Service::upload_finished`].
    Upload(Upload),
}

/// How a service fares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Why a visitor would not find it now. `None` if one would.
    pub obstacle: Option<String>,
    /// The introduction points at which it waits, without those that are on their way out.
    pub points: usize,
    /// The directories that visitors ask, and whose descriptor leads to it.
    pub directories: usize,
    /// The circuits that are joined to a visitor's.
    pub visitors: usize,
}

impl Service {
    pub fn new(keys: Arc<ServiceKeys>, settings: Settings) -> Self {
        Self {
            publisher: Publisher::new(keys.clone()),
            keys,
            settings: settings.into(),
            has_directory: false,
            sendme_increment: None,
            points: Points::default(),
            visits: Visits::default(),
        }
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Returns whether somebody has lost the right to visit. The caller must then close every
    /// visitor's circuit, since nothing tells whose is whose.
    #[must_use]
    pub fn reconfigure(&mut self, settings: Settings, now: Instant) -> bool {
        let old = std::mem::replace(&mut self.settings, settings.into());
        let shuts_out = self.settings.shuts_out_any_of(&old);
        if shuts_out {
            // Whoever has read an earlier descriptor knows these, and needs nothing more.
            self.points.abandon_all();
        } else if self.settings.options.rate_limit() != old.options.rate_limit() {
            self.points.retire_all(now);
        }
        if self.settings.clients != old.clients {
            self.publisher.outdate();
        }
        shuts_out
    }

    /// `None` means that there is no usable consensus. The points that are established stay.
    pub fn set_directory(&mut self, netdir: Option<&NetDir>) {
        self.has_directory = netdir.is_some();
        let Some(netdir) = netdir else { return };
        self.points.set_directory(netdir);
        self.publisher.set_directory(netdir, Calendar::of(netdir, self.settings.is_test_network));
        let increment = Parameters::of(netdir).own_increment();
        if std::mem::replace(&mut self.sendme_increment, increment) != increment {
            self.publisher.outdate();
        }
    }

    /// All that is due. Call it after each report, and at [`Self::next_deadline`].
    pub fn poll(&mut self, now: Instant, wall: Timestamp, rng: &mut impl CryptoRng) -> Vec<Action> {
        let mut actions = Vec::new();
        self.points.expire(now);
        if self.has_directory {
            let orders = self.points.fill(&self.settings, now, rng);
            actions.extend(orders.into_iter().map(Action::Establish));
        }
        actions.extend(self.points.take_closed().into_iter().map(Action::Close));
        if self.points.take_news(now) {
            self.publisher.outdate();
        }
        if self.may_publish() {
            let contents =
                self.settings.descriptor(&self.keys, self.points.listed(), self.sendme_increment);
            let uploads = self.publisher.due(&contents, &self.settings.clients, now, wall, rng);
            actions.extend(uploads.into_iter().map(Action::Upload));
        }
        actions
    }

    /// When to poll again, if it was last polled at `now`.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let uploads = self.publisher.next_deadline(now).filter(|_| self.may_publish());
        self.points.next_deadline(now).into_iter().chain(uploads).min()
    }

    pub fn point_established(&mut self, id: PointId, relay: Arc<Relay>) {
        self.points.established(id, relay);
    }

    /// Its circuit has closed, or could not be had.
    pub fn point_lost(&mut self, id: PointId, cause: String, now: Instant) {
        self.points.lost(id, cause, now);
    }

    /// A relay on its circuit is no longer listed or allowed.
    pub fn point_unfit(&mut self, id: PointId) {
        self.points.abandon(id);
    }

    pub fn upload_finished(&mut self, id: UploadId, outcome: Result<(), String>, now: Instant) {
        self.publisher.finished(id, outcome, now);
    }

    /// Judges an INTRODUCE2. After a success, report [`Self::visit_arrived`].
    ///
    /// The checks come in the order of their cost, so what is dropped in a flood costs no
    /// public-key work, and only what is answered takes room in a replay set.
    pub fn introduce(&mut self, id: PointId, body: &[u8], now: Instant) -> Result<Visit, Refusal> {
        if !self.visits.has_room(now) {
            return Err(Refusal::Busy);
        }
        let point = self.points.get_mut(id).ok_or(Refusal::Invalid)?;
        let tag = Introduce::parse(body).map_err(|_| Refusal::Invalid)?.replay_tag();
        point.check_fresh(&tag)?;
        if !self.visits.take_turn_to_decrypt(now) {
            return Err(Refusal::Busy);
        }
        let opened = point.keys.open(&self.keys.address(), self.publisher.subcredentials(), body);
        let introduction = opened.map_err(|_| Refusal::Invalid)?;
        let request = &introduction.request;
        let sendme_increment = self.sendme_increment.filter(|_| request.congestion_control);
        if !request.upgrade && self.settings.options.is_pq_only {
            return Err(Refusal::Classical);
        }
        if !request.upgrade && request.congestion_control && sendme_increment.is_none() {
            return Err(Refusal::Invalid);
        }
        point.remember(&tag);
        self.visits.begin(now);
        Ok(Visit { introduction, sendme_increment, began: now, wears_out_point: point.is_worn() })
    }

    /// Whether a first attempt to reach a rendezvous point, which has failed, gets a second.
    pub fn may_retry(&mut self, visit: &Visit, now: Instant) -> bool {
        self.visits.take_turn_to_retry(visit, now)
    }

    /// The way to a rendezvous point has ended. If it is joined, report [`Self::visit_ended`].
    pub fn visit_arrived(&mut self, is_joined: bool) {
        self.visits.arrive(is_joined);
    }

    pub fn visit_ended(&mut self) {
        self.visits.end();
    }

    pub fn progress(&self) -> Progress {
        let points = self.points.listed().len();
        let coverage = self.publisher.coverage(|key| self.points.is_waiting_under(key));
        let obstacle = match coverage.obstacle {
            Some(_) if !self.has_directory => Some("there is no usable consensus".into()),
            Some(_) if points == 0 => Some(self.points.problem()),
            obstacle => obstacle,
        };
        Progress { obstacle, points, directories: coverage.holders, visitors: self.visits.joined() }
    }

    fn may_publish(&self) -> bool {
        self.has_directory && self.points.is_settled()
    }
}
