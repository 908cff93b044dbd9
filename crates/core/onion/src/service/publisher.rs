//! Keeps a service's descriptor at the directories of two periods (rend-spec-v3, [SERVICEUPLOAD]).
//!
//! Whenever the contents change they become a new *edition*, and a directory is owed an upload
//! until it has taken the latest. Each attempt has a higher revision counter than all before it, so
//! a directory that took one and whose answer was lost does not refuse the next.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use pqntor_directory::{NetDir, Relay};
use pqntor_identity::Ed25519Id;
use rand::{CryptoRng, RngExt};

use super::backoff::Backoff;
use super::revision::Revisions;
use crate::blinding::{BlindedKey, Subcredential};
use crate::calendar::{Calendar, Period};
use crate::client_auth::ClientPublicKey;
use crate::descriptor::{Descriptor, Publication};
use crate::keys::ServiceKeys;
use crate::ring::Ring;

/// Directories keep a descriptor for three hours.
const REFRESH: Range<Duration> = Duration::from_mins(60)..Duration::from_mins(120);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// The two periods in hand, and the one before, whose descriptor a slow visitor may hold.
const SUBCREDENTIALS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UploadId(u64);

/// An order to give a descriptor to a directory.
#[derive(Debug)]
pub struct Upload {
    pub id: UploadId,
    pub directory: Arc<Relay>,
    pub text: Arc<str>,
    pub blinded_key: BlindedKey,
    pub revision: u64,
    /// Visitors look for this period's descriptor now.
    pub is_current: bool,
}

pub(super) struct Publisher {
    keys: Arc<ServiceKeys>,
    /// The one that visitors use comes first.
    terms: Vec<Term>,
    /// The newest comes first.
    subcredentials: Vec<Subcredential>,
    edition: u64,
    refresh_at: Option<Instant>,
    last_id: u64,
    problem: Option<String>,
}

/// How well the directories that visitors ask would serve them.
pub(super) struct Coverage {
    pub(super) holders: usize,
    pub(super) obstacle: Option<String>,
}

/// What belongs to one period.
struct Term {
    period: Period,
    blinded_key: BlindedKey,
    /// Revision counters count from then.
    origin: Timestamp,
    revisions: Revisions,
    directories: Vec<Directory>,
}

struct Directory {
    relay: Arc<Relay>,
    /// Visitors ask only the first few.
    is_asked: bool,
    holds: Option<Deposit>,
    sending: Option<(UploadId, Deposit)>,
    has_failed: bool,
    backoff: Backoff,
}

/// A descriptor at a directory, or on its way there.
struct Deposit {
    edition: u64,
    auth_keys: Vec<Ed25519Id>,
}

impl Publisher {
    pub(super) fn new(keys: Arc<ServiceKeys>) -> Self {
        let (terms, subcredentials) = (Vec::new(), Vec::new());
        Self {
            keys,
            terms,
            subcredentials,
            edition: 0,
            refresh_at: None,
            last_id: 0,
            problem: None,
        }
    }

    /// Every directory is owed a new descriptor.
    pub(super) fn outdate(&mut self) {
        self.edition += 1;
        self.refresh_at = None;
        self.directories_mut().for_each(|directory| directory.backoff.reset());
    }

    pub(super) fn set_directory(&mut self, netdir: &NetDir, calendar: Calendar) {
        let mut old = mem::take(&mut self.terms);
        for epoch in calendar.service() {
            let known = old.extract_if(.., |term| term.period == epoch.period).next();
            let mut term = known.unwrap_or_else(|| self.begin_term(epoch.period, calendar));
            term.origin = calendar.origin_of_revisions(epoch.period);
            term.set_ring(&Ring::new(netdir, epoch));
            self.terms.push(term);
        }
        self.terms.sort_by_key(|term| term.period != calendar.visitor().period);
    }

    pub(super) fn subcredentials(&self) -> &[Subcredential] {
        &self.subcredentials
    }

    /// The uploads to start now.
    pub(super) fn due(
        &mut self,
        contents: &Descriptor,
        clients: &BTreeSet<ClientPublicKey>,
        now: Instant,
        wall: Timestamp,
        rng: &mut impl CryptoRng,
    ) -> Vec<Upload> {
        if self.refresh_at.is_some_and(|due| due <= now) {
            self.outdate();
        }
        self.refresh_at.get_or_insert_with(|| now + rng.random_range(REFRESH));
        let (edition, mut uploads) = (self.edition, Vec::new());
        let is_due = |it: &Directory| it.is_owed(edition) && it.backoff.end(now).is_none();
        for (index, term) in self.terms.iter_mut().enumerate() {
            if !term.directories.iter().any(is_due) {
                continue;
            }
            let age = wall.duration_since(term.origin).try_into().unwrap_or_default();
            let revision = term.revisions.next(age);
            let (identity, clients) =
                (self.keys.identity(), &Vec::from_iter(clients.iter().copied()));
            let publication =
                Publication { identity, period: term.period, revision, clients, now: wall };
            let text: Arc<str> = match contents.seal(&publication, rng) {
                Ok(text) => text.into(),
                Err(cause) => {
                    self.problem = Some(cause.to_string());
                    continue;
                }
            };
            for directory in term.directories.iter_mut().filter(|it| is_due(it)) {
                self.last_id += 1;
                let id = UploadId(self.last_id);
                let auth_keys = contents.intro_points.iter().map(|it| it.auth_key).collect();
                directory.sending = Some((id, Deposit { edition, auth_keys }));
                uploads.push(Upload {
                    id,
                    directory: directory.relay.clone(),
                    text: text.clone(),
                    blinded_key: term.blinded_key,
                    revision,
                    is_current: index == 0,
                });
            }
        }
        uploads
    }

    pub(super) fn finished(&mut self, id: UploadId, outcome: Result<(), String>, now: Instant) {
        for directory in self.directories_mut() {
            let Some((_, deposit)) = directory.sending.take_if(|(sent, _)| *sent == id) else {
                continue;
            };
            directory.has_failed = outcome.is_err();
            match outcome {
                Ok(()) => directory.holds = Some(deposit),
                Err(_) => directory.backoff.pause(now),
            }
        }
        if let Err(cause) = outcome {
            self.problem = Some(cause);
        }
    }

    /// A visitor tries one directory after another. So one will do, but not while most are merely
    /// still to be reached: those may hold a descriptor from before a restart.
    pub(super) fn coverage(&self, is_waiting_under: impl Fn(&Ed25519Id) -> bool) -> Coverage {
        let all = self.terms.first().map_or(&[][..], |term| &term.directories);
        let asked: Vec<_> = all.iter().filter(|directory| directory.is_asked).collect();
        let leads_here =
            |it: &Directory| it.holds.iter().flat_map(|it| &it.auth_keys).any(&is_waiting_under);
        let holders = asked.iter().filter(|it| leads_here(it)).count();
        let tried = asked.iter().filter(|it| leads_here(it) || it.has_failed).count();
        let obstacle = match &self.problem {
            _ if holders > 0 && 2 * tried > asked.len() => None,
            _ if asked.is_empty() => Some("no relay in the consensus has the HSDir flag".into()),
            Some(cause)
                if holders == 0 && (tried > 0 || all.iter().all(|it| it.sending.is_none())) =>
            {
                Some(format!("no directory has its descriptor: {cause}"))
            }
            _ => Some("its descriptor has yet to reach the directories".into()),
        };
        Coverage { holders, obstacle }
    }

    pub(super) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let directories = self.terms.iter().flat_map(|term| &term.directories);
        let owed = directories.filter(|directory| directory.is_owed(self.edition));
        owed.filter_map(|directory| directory.backoff.end(now)).chain(self.refresh_at).min()
    }

    fn begin_term(&mut self, period: Period, calendar: Calendar) -> Term {
        let subcredential = self.keys.address().subcredential(period);
        self.subcredentials.retain(|other| *other != subcredential);
        self.subcredentials.insert(0, subcredential);
        self.subcredentials.truncate(SUBCREDENTIALS);
        let blinded = self.keys.identity().blinded(period);
        Term {
            period,
            blinded_key: BlindedKey(blinded.id().0),
            origin: calendar.origin_of_revisions(period),
            revisions: Revisions::new(blinded.secret()),
            directories: Vec::new(),
        }
    }

    fn directories_mut(&mut self) -> impl Iterator<Item = &mut Directory> {
        self.terms.iter_mut().flat_map(|term| &mut term.directories)
    }
}

impl Term {
    /// Forgets the directories that have left the ring. One that comes back is owed an upload.
    fn set_ring(&mut self, ring: &Ring) {
        let mut old = mem::take(&mut self.directories);
        let asked = ring.fetch_from(&self.blinded_key.0);
        for relay in ring.store_at(&self.blinded_key.0) {
            let is_asked = asked.iter().any(|other| other.rsa_id == relay.rsa_id);
            let known = old.extract_if(.., |it| it.relay.rsa_id == relay.rsa_id).next();
            self.directories.push(match known {
                Some(known) => Directory { relay, is_asked, ..known },
                None => Directory {
                    relay,
                    is_asked,
                    holds: None,
                    sending: None,
                    has_failed: false,
                    backoff: Backoff::up_to(LONGEST_PAUSE),
                },
            });
        }
    }
}

impl Directory {
    /// One upload at a time, so that none overtakes a later one.
    fn is_owed(&self, edition: u64) -> bool {
        self.sending.is_none()
            && self.holds.as_ref().is_none_or(|deposit| deposit.edition != edition)
    }
}
