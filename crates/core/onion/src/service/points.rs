//! A service's introduction points, from their choice to their replacement.
//!
//! Visitors keep a descriptor for hours. So a point whose circuit closes is first sought again at
//! the same relay under the same keys, and one that has had its time serves on for a while unlisted.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pqntor_directory::{NetDir, Relay};
use pqntor_identity::{Ed25519Id, RsaId};
use rand::{CryptoRng, RngExt};

use super::backoff::Backoff;
use super::settings::{Mode, Settings};
use super::visits::Refusal;
use crate::contact::{Contact, IntroPoint};
use crate::hs_ntor::IntroKeys;
use crate::messages::RateLimit;

/// A relay learns how popular the service is for no longer than this.
const LIFETIME: Range<Duration> = Duration::from_hours(18)..Duration::from_hours(24);
/// A point is replaced after so many answered introductions. Chance hides the exact count.
const INTRODUCTIONS: Range<usize> = 16_384..24_576;
/// The size of a full replay set. Its point answers no more.
const MAX_REMEMBERED: usize = 28_000;
/// How long a replaced point serves those who hold an older descriptor.
pub(super) const GRACE: Duration = Duration::from_mins(30);
/// A relay is given up when so many of its circuits have closed or failed.
const MAX_SETBACKS: u8 = 3;
/// How long a new descriptor waits for the points that are still missing.
pub(super) const SETTLING: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Names a point for as long as it has the same keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PointId(u64);

/// An order to build a circuit, and to send ESTABLISH_INTRO on it.
#[derive(Debug)]
pub struct Establish {
    pub point: PointId,
    pub place: Place,
    /// The circuit is to have this one hop.
    pub is_direct: bool,
    pub keys: IntroKeys,
    pub limit: Option<RateLimit>,
}

/// Where a point is to be.
#[derive(Debug)]
pub enum Place {
    AnyBut(Vec<RsaId>),
    At(Arc<Relay>),
}

pub(super) struct Points {
    all: BTreeMap<PointId, Point>,
    last_id: u64,
    /// Those that are gone, and whose circuits the caller has yet to close.
    closed: Vec<PointId>,
    /// A relay can close circuits at will, and must not keep the service building.
    backoff: Backoff,
    /// The descriptor no longer says what it should.
    has_news: bool,
    /// Until then that news waits for the points that are missing.
    settles_at: Option<Instant>,
    wanted: usize,
    /// The relay that was given up last, which is not to be drawn again at once.
    shunned: Option<RsaId>,
    /// A single onion service may be behind a firewall that lets it reach only some relays.
    has_failed_lately: bool,
    problem: Option<String>,
}

pub(super) struct Point {
    pub(super) keys: IntroKeys,
    /// Known once it has been established.
    relay: Option<Arc<Relay>>,
    state: State,
    setbacks: u8,
    /// When it moves on to being retired, or from that to being closed.
    ends: Instant,
    introductions: usize,
    /// The start of each answered introduction's replay tag.
    seen: HashSet<[u8; 16]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It has no circuit, and waits for the end of a pause.
    Lost,
    Establishing,
    Listed,
    Retired,
}

impl Default for Points {
    fn default() -> Self {
        Self {
            all: BTreeMap::new(),
            last_id: 0,
            closed: Vec::new(),
            backoff: Backoff::up_to(LONGEST_PAUSE),
            has_news: false,
            settles_at: None,
            wanted: 0,
            shunned: None,
            has_failed_lately: false,
            problem: None,
        }
    }
}

impl Points {
    pub(super) fn set_directory(&mut self, netdir: &NetDir) {
        for id in self.ids_where(|point| point.relay.is_some()) {
            let Some(relay) = self.all.get_mut(&id).and_then(|it| it.relay.as_mut()) else {
                continue;
            };
            match netdir.by_rsa_id(&relay.rsa_id) {
                Some(new) => {
                    self.has_news |= Contact::from(&**relay) != Contact::from(&**new);
                    *relay = new.clone();
                }
                None => self.abandon(id),
            }
        }
    }

    /// Retires the points that have had their time, and closes those that have had their grace.
    pub(super) fn expire(&mut self, now: Instant) {
        for id in self.ids_where(|it| it.ends <= now || it.is_worn()) {
            self.retire(id, now);
        }
        let retired = self.ids_where(|point| point.state == State::Retired);
        retired.into_iter().rev().skip(self.wanted).for_each(|oldest| self.abandon(oldest));
    }

    /// Brings the number of points to what the settings ask for.
    pub(super) fn fill(
        &mut self,
        settings: &Settings,
        now: Instant,
        rng: &mut impl CryptoRng,
    ) -> Vec<Establish> {
        self.wanted = settings.options.points.into();
        let current = self.ids_where(|point| point.state != State::Retired);
        current.iter().skip(self.wanted).for_each(|surplus| self.retire(*surplus, now));
        if self.backoff.end(now).is_some() {
            return Vec::new();
        }
        for _ in current.len()..self.wanted {
            self.last_id += 1;
            self.all.insert(PointId(self.last_id), Point::new(now, rng));
        }
        let taken: Vec<_> = self.relays().chain(self.shunned.take()).collect();
        let is_direct = settings.mode == Mode::SingleOnion && !self.has_failed_lately;
        let lost = self.all.iter_mut().filter(|(_, point)| point.state == State::Lost);
        lost.map(|(id, point)| {
            point.state = State::Establishing;
            let place = point.relay.clone().map_or_else(|| Place::AnyBut(taken.clone()), Place::At);
            let (keys, limit) = (point.keys.clone(), settings.options.rate_limit());
            Establish { point: *id, place, is_direct, keys, limit }
        })
        .collect()
    }

    pub(super) fn established(&mut self, id: PointId, relay: Arc<Relay>) {
        let is_taken = self.relays().any(|other| other == relay.rsa_id);
        let Some(point) = self.all.get_mut(&id) else { return };
        // Points that are sought at the same time may draw the same relay.
        if is_taken && point.relay.is_none() {
            return self.abandon(id);
        }
        (point.relay, point.state) = (Some(relay), State::Listed);
        // Even if it is as before: a closed circuit hints that directories have restarted too.
        self.has_news = true;
        self.has_failed_lately = false;
    }

    pub(super) fn lost(&mut self, id: PointId, cause: String, now: Instant) {
        let Some(point) = self.all.get_mut(&id) else { return };
        match mem::replace(&mut point.state, State::Lost) {
            State::Retired => {
                point.state = State::Retired;
                return self.abandon(id);
            }
            State::Establishing => self.has_failed_lately = true,
            State::Listed | State::Lost => {}
        }
        point.setbacks += 1;
        if point.relay.is_none() || point.setbacks >= MAX_SETBACKS {
            self.shunned = point.relay.as_ref().map(|relay| relay.rsa_id).or(self.shunned);
            self.abandon(id);
        }
        self.backoff.pause(now);
        self.problem = Some(cause);
    }

    pub(super) fn abandon(&mut self, id: PointId) {
        let Some(point) = self.all.remove(&id) else { return };
        self.has_news |= point.relay.is_some() && point.state != State::Retired;
        self.closed.push(id);
    }

    pub(super) fn abandon_all(&mut self) {
        self.ids_where(|_| true).into_iter().for_each(|id| self.abandon(id));
    }

    pub(super) fn retire_all(&mut self, now: Instant) {
        let current = self.ids_where(|point| point.state != State::Retired);
        current.into_iter().for_each(|id| self.retire(id, now));
    }

    pub(super) fn take_closed(&mut self) -> Vec<PointId> {
        mem::take(&mut self.closed)
    }

    /// Whether the list has changed, and has since become complete or waited long enough for that.
    pub(super) fn take_news(&mut self, now: Instant) -> bool {
        let listed = self.count_listed();
        if !self.has_news || listed == 0 {
            self.settles_at = None;
            return false;
        }
        if listed < self.wanted && now < *self.settles_at.get_or_insert(now + SETTLING) {
            return false;
        }
        (self.has_news, self.settles_at) = (false, None);
        true
    }

    /// Whether the list is fit to be published.
    pub(super) fn is_settled(&self) -> bool {
        !self.has_news && self.count_listed() > 0
    }

    pub(super) fn listed(&self) -> Vec<IntroPoint> {
        let listed = self.all.values().filter(|point| point.state == State::Listed);
        listed.filter_map(|it| Some(it.keys.intro_point(it.relay.as_deref()?.into()))).collect()
    }

    /// Whether an introduction for this key would arrive.
    pub(super) fn is_waiting_under(&self, auth_key: &Ed25519Id) -> bool {
        let mut open =
            self.all.values().filter(|it| matches!(it.state, State::Listed | State::Retired));
        open.any(|point| point.keys.auth_key() == *auth_key)
    }

    pub(super) fn get_mut(&mut self, id: PointId) -> Option<&mut Point> {
        self.all.get_mut(&id)
    }

    /// Why there is no point.
    pub(super) fn problem(&self) -> String {
        match &self.problem {
            Some(cause) => format!("it has no introduction point: {cause}"),
            None => "it has no introduction point yet".into(),
        }
    }

    pub(super) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let ends = self.all.values().map(|point| point.ends);
        ends.chain(self.backoff.end(now)).chain(self.settles_at).min()
    }

    /// Takes a listed point off the list, and closes any other.
    fn retire(&mut self, id: PointId, now: Instant) {
        match self.all.get_mut(&id) {
            Some(point) if point.state == State::Listed => {
                (point.state, point.ends) = (State::Retired, now + GRACE);
                self.has_news = true;
            }
            _ => self.abandon(id),
        }
    }

    fn count_listed(&self) -> usize {
        self.all.values().filter(|point| point.state == State::Listed).count()
    }

    /// Those of retired points are left out: a small network may have no others.
    fn relays(&self) -> impl Iterator<Item = RsaId> + use<> {
        let current = self.all.values().filter(|point| point.state != State::Retired);
        current.filter_map(|it| Some(it.relay.as_ref()?.rsa_id)).collect::<Vec<_>>().into_iter()
    }

    fn ids_where(&self, holds: impl Fn(&Point) -> bool) -> Vec<PointId> {
        self.all.iter().filter(|(_, point)| holds(point)).map(|(id, _)| *id).collect()
    }
}

impl Point {
    pub(super) fn check_fresh(&self, tag: &[u8; 32]) -> Result<(), Refusal> {
        match self.seen.contains(&shorten(tag)) {
            true => Err(Refusal::Replayed),
            false if self.seen.len() >= MAX_REMEMBERED => Err(Refusal::Busy),
            false => Ok(()),
        }
    }

    pub(super) fn remember(&mut self, tag: &[u8; 32]) {
        self.seen.insert(shorten(tag));
    }

    /// Whether it has answered as many introductions as it should while it is listed.
    pub(super) fn is_worn(&self) -> bool {
        self.state == State::Listed && self.seen.len() >= self.introductions
    }

    fn new(now: Instant, rng: &mut impl CryptoRng) -> Self {
        Self {
            keys: IntroKeys::generate(rng),
            relay: None,
            state: State::Lost,
            setbacks: 0,
            ends: now + rng.random_range(LIFETIME),
            introductions: rng.random_range(INTRODUCTIONS),
            seen: HashSet::new(),
        }
    }
}

fn shorten(tag: &[u8; 32]) -> [u8; 16] {
    *tag.first_chunk().expect("16 of 32")
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::super::tests::{relay, start};
    use super::*;

    #[test]
    fn a_point_is_replaced_before_its_replay_set_is_full_and_never_forgets() {
        let (mut points, now, rng) = (Points::default(), start(), &mut StdRng::seed_from_u64(1));
        let id = points.fill(&Settings::default(), now, rng)[0].point;
        points.established(id, relay(1).into());
        let tag = |count: usize| std::array::from_fn(|index| count.to_le_bytes()[index % 4]);
        for count in 0..MAX_REMEMBERED {
            let point = points.get_mut(id).unwrap();
            assert_eq!(point.check_fresh(&tag(count)), Ok(()));
            point.remember(&tag(count));
            if point.is_worn() {
                assert!(INTRODUCTIONS.contains(&(count + 1)));
                points.expire(now);
            }
        }
        assert_eq!(points.listed(), []);
        let point = points.get_mut(id).unwrap();
        assert_eq!(point.check_fresh(&tag(0)), Err(Refusal::Replayed));
        assert_eq!(point.check_fresh(&tag(MAX_REMEMBERED)), Err(Refusal::Busy));
    }
}
