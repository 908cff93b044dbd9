//! The few relays that serve as the second hop of every [errand](crate::errand).
//!
//! Were the second hop drawn afresh, an attacker who can cause circuits would soon be it, and see the
//! guard. This is Tor's *vanguards-lite* (proposal 333). The set is kept in memory only.

use std::time::{Duration, Instant};

use pqntor_directory::{Flags, NetDir, Position, Relay};
use pqntor_identity::RsaId;
use rand::{Rng, RngExt};

use crate::rules::Rules;

const DAY: i32 = 24 * 3600;

#[derive(Default)]
pub(crate) struct Vanguards(Vec<Vanguard>);

struct Vanguard {
    id: RsaId,
    expires: Instant,
}

impl Vanguards {
    pub(crate) fn contains(&self, id: RsaId) -> bool {
        self.0.iter().any(|vanguard| vanguard.id == id)
    }

    /// Replaces those whose time is up, or that the directory or the rules have dropped. One that
    /// merely fails stays, or an attacker could force a change. The guard is not drawn, since it
    /// could never serve.
    pub(crate) fn update(
        &mut self,
        directory: &NetDir,
        rules: &Rules,
        guard: RsaId,
        now: Instant,
        rng: &mut impl Rng,
    ) {
        let param = |name, default, most| directory.param(name).unwrap_or(default).clamp(1, most);
        let wanted = param("guard-hs-l2-number", 4, 19) as usize;
        let shortest = param("guard-hs-l2-lifetime-min", DAY, i32::MAX) as u64;
        let longest = shortest.max(param("guard-hs-l2-lifetime-max", 12 * DAY, i32::MAX) as u64);
        self.0.retain(|Vanguard { id, expires }| {
            let relay = directory.by_rsa_id(id);
            now < *expires && relay.is_some_and(|relay| rules.permits(relay, Position::Middle))
        });
        self.0.truncate(wanted);
        let is_steady = |relay: &Relay| relay.flags.contains(Flags::STABLE | Flags::FAST);
        while self.0.len() < wanted
            && let Some(relay) = rules.draw(
                directory,
                |it| it.rsa_id != guard && !self.contains(it.rsa_id),
                is_steady,
                rng,
            )
        {
            // The longer of two draws, which makes about a week on average.
            let mut draw = || rng.random_range(shortest..=longest);
            let lifetime = Duration::from_secs(draw().max(draw()));
            self.0.push(Vanguard { id: relay.rsa_id, expires: now + lifetime });
        }
    }
}
