//! Keeps a relay's own descriptor in step with its keys, its settings and the clock.

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Descriptor, DescriptorKeys, Profile};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::state::{State, TICK, off_thread};
use crate::config::Config;
use crate::keys::RelayKeys;

/// The relay's current descriptor, once it has one.
pub(super) type Own = watch::Receiver<Option<Arc<Descriptor>>>;

/// The DirPort to advertise, or 0. Tor's formats have room for an IPv4 one only.
pub(super) fn dir_port(config: &Config, mut bound: impl Iterator<Item = SocketAddr>) -> u16 {
    let advertised = config.dir_ports.iter().find(|port| port.advertise && port.address.is_ipv4());
    match advertised.map(|port| port.address.port()) {
        Some(0) => bound.find(SocketAddr::is_ipv4).map_or(0, |address| address.port()),
        port => port.unwrap_or(0),
    }
}

pub(super) async fn run(
    state: Arc<State>,
    keys: watch::Receiver<Arc<RelayKeys>>,
    addresses: Vec<SocketAddr>,
    dir_port: u16,
    described: watch::Sender<Option<Arc<Descriptor>>>,
) {
    let started = Instant::now();
    let mut last = None::<Edition>;
    loop {
        state.until_the_clock_is_set().await;
        let next = Edition {
            profile: profile(&state.config(), &addresses, dir_port),
            // An edition is kept for hours, and must not keep a retired key from being wiped.
            keys: RelayKeys { previous_onion: None, ..RelayKeys::clone(&keys.borrow()) },
            published: state.now(),
        };
        // After the clock has jumped, the key ring is about to replace an expired signing key.
        let can_sign = next.keys.signing.cert.expires() > next.published;
        if can_sign && last.as_ref().is_none_or(|last| next.supersedes(last)) {
            let uptime = started.elapsed().as_secs();
            let (signed, next) = off_thread(move || (next.sign(uptime), next)).await;
            match signed {
                Ok(descriptor) => drop(described.send_replace(Some(descriptor.into()))),
                Err(cause) => state.listing_problem.warn("This relay is not listed", cause.into()),
            }
            last = Some(next);
        }
        sleep(TICK).await;
    }
}

/// Authorities drop a descriptor after one or two days.
const RENEWAL: SignedDuration = SignedDuration::from_hours(12);

/// What a descriptor is made from.
struct Edition {
    profile: Profile,
    keys: RelayKeys,
    published: Timestamp,
}

impl Edition {
    /// Stock authorities ignore a second descriptor with the same time, so a change waits for the
    /// next second.
    fn supersedes(&self, last: &Self) -> bool {
        let age = self.published.duration_since(last.published);
        let is_changed = self.profile != last.profile
            || !Arc::ptr_eq(&self.keys.onion, &last.keys.onion)
            || !Arc::ptr_eq(&self.keys.signing, &last.keys.signing);
        is_changed && self.published.as_second() != last.published.as_second()
            || age >= RENEWAL
            || age < -pqntor_directory::CLOCK_TOLERANCE
    }

    fn sign(&self, uptime_seconds: u64) -> Result<Descriptor, pqntor_directory::Error> {
        let RelayKeys { identity, signing, onion, .. } = &self.keys;
        let keys = DescriptorKeys {
            rsa: &identity.rsa,
            hybrid: &identity.hybrid,
            tap: &identity.tap,
            signing: &signing.key,
            signing_cert: &signing.cert,
            onion: &onion.secret,
        };
        self.profile.sign(keys, self.published, uptime_seconds)
    }
}

fn profile(config: &Config, addresses: &[SocketAddr], dir_port: u16) -> Profile {
    Profile {
        nickname: config.nickname.clone(),
        addresses: addresses.into(),
        dir_port,
        bandwidth: config.advertised_bandwidth,
        contact: config.contact_info.clone(),
        family: config.family.clone(),
        policy: config.exit_policy.clone(),
    }
}
