//! Keeps a relay's own descriptor in step with its keys, its settings and the clock.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{CLOCK_TOLERANCE, Capacity, Descriptor, DescriptorKeys, Profile};
use pqntor_dirsync::Directory;
use pqntor_host::{Environment, JumpDetector};
use tokio::sync::watch;

use crate::keys::RelayKeys;
use crate::settings::Settings;

/// The signed document in which a relay states its keys, addresses and policy, once it has one.
pub type OwnDescriptor = watch::Receiver<Option<Arc<Descriptor>>>;

/// Whether the usable consensus has the relay at this descriptor's address and with its keys.
pub(crate) fn is_listed(directory: &Directory, own: &Descriptor) -> bool {
    let Ok(netdir) = directory.usable() else { return false };
    netdir.by_rsa_id(&own.rsa_id).is_some_and(|listed| {
        listed.addresses.first() == own.addresses.first()
            && listed.onion_keys.ntor() == own.onion_keys.ntor()
    })
}

/// What goes into a descriptor.
pub(crate) struct Describer {
    pub(crate) env: Environment,
    pub(crate) directory: Directory,
    pub(crate) settings: watch::Receiver<Settings>,
    pub(crate) keys: watch::Receiver<Arc<RelayKeys>>,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) dir_port: u16,
}

impl Describer {
    pub(crate) fn start(self) -> OwnDescriptor {
        let (described, own) = watch::channel(None);
        self.env.tasks.clone().spawn(self.run(described));
        own
    }

    async fn run(mut self, described: watch::Sender<Option<Arc<Descriptor>>>) {
        let Environment { clock, tasks, .. } = self.env.clone();
        let (started, mut last) = (clock.instant(), None::<Edition>);
        let (mut jumps, mut is_misdated) = (JumpDetector::new(clock.clone()), false);
        let mut capacity = self.settings.borrow().states_capacity.then(|| Capacity::new(started));
        loop {
            self.directory.until_the_clock_is_set().await;
            is_misdated |= jumps.has_jumped();
            let mut next = self.edition(capacity.as_mut());
            let is_wanting = is_misdated
                || last.as_ref().is_some_and(|last| self.is_passed_over(last, &described));
            // After the clock has jumped, the key ring is about to replace an expired signing key.
            let can_sign = next.keys.signing.cert.expires() > next.published;
            let mut pause = if capacity.is_some() { Capacity::SPAN } else { CLOCK_CHECK };
            if can_sign && (is_wanting || last.as_ref().is_none_or(|last| next.supersedes(last))) {
                last.iter().for_each(|last| next.date_after(last));
                let uptime = (clock.instant() - started).as_secs();
                let (signed, next) = tasks.blocking(move || (next.sign(uptime), next)).await;
                match signed {
                    Ok(descriptor) => drop(described.send_replace(Some(descriptor.into()))),
                    Err(cause) => self
                        .directory
                        .listing_problem()
                        .warn("This relay is not listed", cause.into()),
                }
                (last, is_misdated) = (Some(next), false);
            } else if last.as_ref().is_some_and(|last| next.differs_from(last)) {
                pause = Duration::from_secs(1);
            }
            tokio::select! {
                () = clock.wait(pause) => {}
                Ok(()) = self.settings.changed() => {}
                Ok(()) = self.keys.changed() => {}
            }
        }
    }

    /// Whether the consensus still lacks a descriptor that is so old that stock authorities would
    /// count any successor as a change.
    fn is_passed_over(
        &self,
        last: &Edition,
        described: &watch::Sender<Option<Arc<Descriptor>>>,
    ) -> bool {
        self.env.clock.now().duration_since(last.published) > COSMETIC_PERIOD
            && described.borrow().as_ref().is_some_and(|own| !is_listed(&self.directory, own))
    }

    fn edition(&mut self, capacity: Option<&mut Capacity>) -> Edition {
        let observed_bandwidth = capacity.map(|capacity| {
            let Environment { counters, clock, .. } = &self.env;
            capacity
                .sample([counters.bytes_read.get(), counters.bytes_written.get()], clock.instant());
            capacity.stated()
        });
        let settings = self.settings.borrow_and_update();
        Edition {
            profile: Profile {
                nickname: settings.nickname.clone(),
                addresses: self.addresses.clone(),
                dir_port: self.dir_port,
                bandwidth: settings.bandwidth,
                observed_bandwidth,
                contact: settings.contact.clone(),
                family: settings.family.clone(),
                policy: settings.exit_policy.clone(),
            },
            // An edition is kept for hours, and must not keep a retired key from being wiped.
            keys: RelayKeys {
                previous_onion: None,
                ..RelayKeys::clone(&self.keys.borrow_and_update())
            },
            published: self.env.clock.now(),
        }
    }
}

const CLOCK_CHECK: Duration = Duration::from_mins(10);
/// Authorities drop a descriptor after one or two days.
const RENEWAL: SignedDuration = SignedDuration::from_hours(12);
/// For two hours, stock authorities drop a successor in which they see no change that matters.
const COSMETIC_PERIOD: SignedDuration = SignedDuration::from_mins(121);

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
        self.differs_from(last) && self.published.as_second() != last.published.as_second()
            || age >= RENEWAL
    }

    /// Authorities refuse a descriptor that is older than the one they hold, and they take one
    /// from a clock that is a little ahead.
    fn date_after(&mut self, last: &Self) {
        if last.published.duration_since(self.published) < CLOCK_TOLERANCE
            && last.published.as_second() >= self.published.as_second()
        {
            self.published = last.published + SignedDuration::from_secs(1);
        }
    }

    fn differs_from(&self, last: &Self) -> bool {
        self.profile != last.profile
            || !Arc::ptr_eq(&self.keys.onion, &last.keys.onion)
            || !Arc::ptr_eq(&self.keys.signing, &last.keys.signing)
    }

    fn sign(&self, uptime_seconds: u64) -> Result<Descriptor, pqntor_directory::Error> {
        let RelayKeys { identity, signing, onion, .. } = &self.keys;
        let keys = DescriptorKeys {
            rsa: &identity.rsa,
            hybrid: &identity.hybrid,
            tap: onion.tap.as_deref().unwrap_or(&identity.tap),
            signing: &signing.key,
            signing_cert: &signing.cert,
            onion: &onion.secret,
        };
        self.profile.sign(keys, self.published, uptime_seconds)
    }
}
