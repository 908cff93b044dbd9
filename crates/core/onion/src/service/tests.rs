//! A service among made-up relays, which do as each test says.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use pqntor_directory::{Flags, Lifetime};
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::points::{GRACE, SETTLING};
use super::visits::{CIRCUITS, DECRYPTIONS, MAX_PENDING, MAX_VISITS};
use super::*;
use crate::{
    ClientHandshake, ClientSecretKey, Contact, Cookie, Descriptor, DescriptorError, IntroPoint,
    IntroRequest, SealedDescriptor,
};

const SECOND: Duration = Duration::from_secs(1);

struct Bench {
    service: Service,
    rng: StdRng,
    now: Instant,
    wall: Timestamp,
    netdir: NetDir,
    /// Relays that fail whatever is asked of them.
    down: BTreeSet<u8>,
    open: BTreeMap<PointId, (u8, Ed25519Id)>,
    /// Every upload so far, taken or not.
    uploads: Vec<Upload>,
    /// How many circuits were ordered for points.
    orders: usize,
}

#[expect(clippy::disallowed_methods, reason = "an Instant has no other source")]
pub(super) fn start() -> Instant {
    Instant::now()
}

pub(super) fn relay(number: u8) -> Relay {
    let (address, keys) = (([192, 0, 2, number], 9001).into(), OnionPublicKeys::new([9; 32]));
    let relay = Relay::new("relay", RsaId([number; 20]), Ed25519Id([number; 32]), address, keys);
    Relay { flags: relay.flags | Flags::HS_DIR, ..relay }
}

impl Bench {
    fn new(settings: Settings) -> Self {
        let wall = "2026-03-01T13:00:00Z".parse().unwrap();
        let mut bench = Self {
            service: Service::new(ServiceKeys::from_seed(&[1; 32]).into(), settings),
            rng: StdRng::seed_from_u64(1),
            now: start(),
            wall,
            netdir: NetDir::new(Lifetime::starting(wall, SignedDuration::from_hours(1)), vec![]),
            down: BTreeSet::new(),
            open: BTreeMap::new(),
            uploads: Vec::new(),
            orders: 0,
        };
        bench.list(0..20);
        bench
    }

    fn published() -> Self {
        let mut bench = Self::new(Settings::default());
        bench.run(Duration::ZERO);
        assert_eq!(bench.service.progress().obstacle, None);
        bench
    }

    fn list(&mut self, numbers: impl IntoIterator<Item = u8>) {
        let lifetime = Lifetime::starting(self.wall, SignedDuration::from_hours(1));
        self.netdir = NetDir::new(lifetime, numbers.into_iter().map(relay).collect());
        self.service.set_directory(Some(&self.netdir));
    }

    /// Does at once all that the service asks for, until this much time has passed.
    fn run(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            let actions = self.service.poll(self.now, self.wall, &mut self.rng);
            if !actions.is_empty() {
                actions.into_iter().for_each(|action| self.obey(action));
            } else if self.now < end {
                let next = self.service.next_deadline(self.now).map_or(end, |it| it.min(end));
                assert!(next > self.now, "the service would spin");
                (self.wall, self.now) = (self.wall + (next - self.now), next);
            } else {
                return;
            }
        }
    }

    fn obey(&mut self, action: Action) {
        match action {
            Action::Establish(Establish { point, place, keys, .. }) => {
                self.orders += 1;
                let number = match place {
                    Place::At(relay) => relay.rsa_id.0[0],
                    Place::AnyBut(ids) => (0..).find(|n| !ids.contains(&RsaId([*n; 20]))).unwrap(),
                };
                if self.down.contains(&number) {
                    return self.service.point_lost(point, "it is down".into(), self.now);
                }
                self.open.insert(point, (number, keys.auth_key()));
                self.service.point_established(point, relay(number).into());
            }
            Action::Close(point) => _ = self.open.remove(&point),
            Action::Upload(upload) => {
                let is_up = !self.down.contains(&upload.directory.rsa_id.0[0]);
                let outcome = is_up.then_some(()).ok_or("it is down".into());
                self.service.upload_finished(upload.id, outcome, self.now);
                self.uploads.push(upload);
            }
        }
    }

    fn read(&self, key: Option<&ClientSecretKey>) -> Result<Descriptor, DescriptorError> {
        let upload = self.uploads.iter().rfind(|upload| upload.is_current).unwrap();
        let period = Calendar::of(&self.netdir, false).visitor().period;
        let sealed = SealedDescriptor::parse(upload.text.as_bytes(), self.wall)?;
        sealed.open(&self.service.keys.address(), period, key, self.wall)
    }

    fn points(&self) -> Vec<IntroPoint> {
        self.read(None).unwrap().intro_points
    }

    fn id_of(&self, point: &IntroPoint) -> PointId {
        *self.open.iter().find(|(_, (_, key))| *key == point.auth_key).unwrap().0
    }

    fn introduction(&mut self, point: &IntroPoint, upgrade: bool) -> Vec<u8> {
        let (cookie, rendezvous) = (Cookie([1; 20]), Contact::from(&relay(7)));
        let request = IntroRequest { cookie, rendezvous, congestion_control: true, upgrade };
        let address = self.service.keys.address();
        let subcredential =
            address.subcredential(Calendar::of(&self.netdir, false).visitor().period);
        ClientHandshake::start(&address, &subcredential, point, &request, &mut self.rng).unwrap().1
    }

    fn deliver(&mut self, point: &IntroPoint, body: &[u8]) -> Result<(), Refusal> {
        self.service.introduce(self.id_of(point), body, self.now).map(drop)
    }

    fn introduce(&mut self, point: &IntroPoint) -> Result<(), Refusal> {
        let body = self.introduction(point, true);
        self.deliver(point, &body)
    }
}

#[test]
fn it_publishes_three_distinct_points_once_for_each_of_two_periods() {
    let bench = Bench::published();
    let keys: BTreeSet<_> = bench.uploads.iter().map(|upload| upload.blinded_key).collect();
    assert_eq!((bench.uploads.len(), keys.len()), (16, 2));
    let descriptor = bench.read(None).unwrap();
    let relays = descriptor.intro_points.iter().map(|it| it.relay.links.next_hop().rsa_id[0]);
    assert_eq!(relays.collect::<Vec<_>>(), [0, 1, 2]);
    assert!(descriptor.pq_key.unwrap().is_committed() && !descriptor.single_onion);
    assert_eq!(descriptor.sendme_increment, Some(31));
}

#[test]
fn it_makes_do_with_fewer_points_and_does_not_keep_building() {
    let mut bench = Bench::new(Settings::default());
    bench.down.extend(2..20);
    bench.run(SETTLING - SECOND);
    assert!(bench.uploads.is_empty() && bench.service.progress().obstacle.is_some());
    bench.run(600 * SECOND);
    assert_eq!(bench.points().len(), 2);
    assert!(bench.orders < 50, "{}", bench.orders);
}

#[test]
fn a_lost_point_returns_under_its_keys_unless_its_relay_stays_down() {
    let mut bench = Bench::published();
    let before = bench.points();
    bench.service.point_lost(bench.id_of(&before[0]), "closed".into(), bench.now);
    bench.run(SECOND);
    assert_eq!(bench.points(), before);

    bench.down.insert(0);
    bench.service.point_lost(bench.id_of(&before[0]), "closed".into(), bench.now);
    bench.run(SECOND);
    let after = bench.points();
    assert!(after.len() == 3 && after[..2] == before[1..] && after[2].relay != before[0].relay);
}

#[test]
fn without_its_points_it_is_not_reported_as_published() {
    let mut bench = Bench::published();
    bench.down.extend(0..20);
    for id in bench.open.clone().into_keys() {
        bench.service.point_lost(id, "closed".into(), bench.now);
    }
    bench.run(60 * SECOND);
    let obstacle = bench.service.progress().obstacle;
    assert_eq!(obstacle.unwrap(), "it has no introduction point: it is down");
    bench.down.clear();
    bench.run(21 * SECOND);
    assert_eq!(bench.service.progress().obstacle, None);
}

#[test]
fn points_are_replaced_within_a_day_and_serve_on_for_a_while() {
    let mut bench = Bench::published();
    let first = bench.points();
    bench.run(Duration::from_hours(18) - SECOND);
    assert_eq!(bench.points(), first);
    assert!((10..=19).contains(&(bench.uploads.len() / 16)), "every one to two hours");
    while bench.points().contains(&first[0]) {
        bench.run(GRACE / 2);
    }
    assert_eq!(bench.introduce(&first[0]), Ok(()));
    bench.run(Duration::from_hours(6) + GRACE);
    assert!(bench.open.values().all(|(_, key)| first.iter().all(|old| old.auth_key != *key)));
    assert_eq!((bench.open.len(), bench.points().len()), (3, 3));
}

#[test]
fn only_a_directory_that_is_new_or_has_failed_is_sent_the_descriptor_again() {
    let mut bench = Bench::published();
    let number = |upload: &Upload| upload.directory.rsa_id.0[0];
    let gone = bench.uploads.iter().map(number).find(|number| *number > 2).unwrap();
    let first = std::mem::take(&mut bench.uploads);
    bench.list((0..20).filter(|number| *number != gone));
    bench.run(SECOND);
    let was_sent = |new: &Upload| {
        first.iter().any(|old| (number(old), old.blinded_key) == (number(new), new.blinded_key))
    };
    assert!(!bench.uploads.is_empty() && !bench.uploads.iter().any(was_sent));

    bench.uploads.clear();
    bench.down.insert(gone);
    bench.list(0..20);
    bench.run(600 * SECOND);
    let key = bench.uploads[0].blinded_key;
    let retries: Vec<_> = bench.uploads.iter().filter(|it| it.blinded_key == key).collect();
    assert!((10..20).contains(&retries.len()) && retries.iter().all(|it| number(it) == gone));
    assert!(retries.is_sorted_by(|a, b| a.revision < b.revision));
}

#[test]
fn a_restarted_service_outbids_its_earlier_descriptor() {
    let (earlier, mut later) = (Bench::published(), Bench::new(Settings::default()));
    later.wall += SECOND;
    later.run(Duration::ZERO);
    let mut pairs = earlier.uploads.iter().zip(&later.uploads);
    assert!(
        pairs.all(|(old, new)| old.blinded_key == new.blinded_key && old.revision < new.revision)
    );
}

#[test]
fn a_replayed_changed_or_misdirected_introduction_is_refused() {
    let mut bench = Bench::published();
    let points = bench.points();
    let body = bench.introduction(&points[0], true);
    assert_eq!(bench.deliver(&points[0], &body), Ok(()));
    assert_eq!(bench.deliver(&points[0], &body), Err(Refusal::Replayed));
    assert_eq!(bench.deliver(&points[1], &body), Err(Refusal::Invalid));
    for index in 0..body.len() {
        let mut changed = body.clone();
        changed[index] ^= 0x80;
        let outcome = bench.deliver(&points[0], &changed);
        assert!(matches!(outcome, Err(Refusal::Invalid | Refusal::Replayed)), "byte {index}");
    }
    // Its keys outlast its circuit, so what it remembers must too.
    bench.service.point_lost(bench.id_of(&points[0]), "closed".into(), bench.now);
    bench.run(SECOND);
    assert_eq!(bench.deliver(&points[0], &body), Err(Refusal::Replayed));
}

#[test]
fn a_descriptor_of_the_period_before_still_leads_to_it() {
    let mut bench = Bench::published();
    let point = bench.points().remove(0);
    let bodies = [(); 2].map(|()| bench.introduction(&point, true));
    for (body, outcome) in bodies.iter().zip([Ok(()), Err(Refusal::Invalid)]) {
        bench.wall += Duration::from_hours(36);
        bench.list(0..20);
        assert_eq!(bench.deliver(&point, body), outcome);
        bench.wall -= Duration::from_hours(12);
    }
}

#[test]
fn pq_only_drops_classical_visitors() {
    let mut bench = Bench::published();
    let point = bench.points().remove(0);
    let bodies = [(); 2].map(|()| bench.introduction(&point, false));
    assert_eq!(bench.deliver(&point, &bodies[0]), Ok(()));
    let options = Options { is_pq_only: true, ..Options::default() };
    assert!(!bench.service.reconfigure(Settings { options, ..Settings::default() }, bench.now));
    assert_eq!(bench.deliver(&point, &bodies[1]), Err(Refusal::Classical));
    assert_eq!(bench.introduce(&point), Ok(()));
}

#[test]
fn a_flood_is_answered_at_a_bounded_rate_and_with_bounded_circuits() {
    let mut bench = Bench::published();
    let point = bench.points().remove(0);
    let answered = |bench: &mut Bench| (0..).find(|_| bench.introduce(&point).is_err()).unwrap();
    assert_eq!(answered(&mut bench), MAX_PENDING);
    (0..MAX_PENDING).for_each(|_| bench.service.visit_arrived(false));
    assert_eq!(answered(&mut bench), CIRCUITS.burst as usize - MAX_PENDING);
    bench.run(10 * CIRCUITS.spacing);
    assert_eq!(answered(&mut bench), 10);

    bench.run(60 * SECOND);
    (0..MAX_VISITS).for_each(|_| bench.service.visit_arrived(true));
    assert_eq!(bench.introduce(&point), Err(Refusal::Busy));
    bench.service.visit_ended();
    assert_eq!(answered(&mut bench), 1);
}

#[test]
fn junk_is_decrypted_at_a_bounded_rate() {
    let mut bench = Bench::published();
    let point = bench.points().remove(0);
    let mut junk = bench.introduction(&point, true);
    *junk.last_mut().unwrap() ^= 1;
    let decrypted = (0..).find(|_| bench.deliver(&point, &junk) != Err(Refusal::Invalid));
    assert_eq!(decrypted, Some(DECRYPTIONS.burst));
    bench.run(DECRYPTIONS.spacing);
    assert_eq!(bench.introduce(&point), Ok(()));
}

#[test]
fn a_client_who_is_struck_off_knows_no_point_that_still_works() {
    let mut bench = Bench::published();
    let [alice, bob] = [(); 2].map(|()| ClientSecretKey::generate(&mut bench.rng));
    let mut admit = |clients: &[&ClientSecretKey]| {
        let before: Vec<_> = bench.open.keys().copied().collect();
        let clients = clients.iter().map(|key| key.public()).collect();
        let shuts_out =
            bench.service.reconfigure(Settings { clients, ..Settings::default() }, bench.now);
        bench.run(SECOND);
        assert_eq!(before.iter().any(|id| bench.open.contains_key(id)), !shuts_out);
        (shuts_out, [&alice, &bob].map(|key| bench.read(Some(key)).is_ok()))
    };
    assert_eq!(admit(&[&alice]), (true, [true, false]));
    assert_eq!(admit(&[&alice, &bob]), (false, [true, true]));
    assert_eq!(admit(&[&bob]), (true, [false, true]));
    assert_eq!(admit(&[]), (false, [true, true]));
}

#[test]
fn the_most_points_fit_a_descriptor_but_not_any_number_of_clients() {
    let options = Options { points: *Options::POINTS.end(), ..Options::default() };
    let mut bench = Bench::new(Settings { options, ..Settings::default() });
    bench.run(Duration::ZERO);
    assert_eq!(bench.points().len(), 20);

    let mut check = |count| {
        let clients =
            (0..count).map(|_| ClientSecretKey::generate(&mut bench.rng).public()).collect();
        Settings { clients, ..Settings::default() }.check_size(&bench.service.keys, &mut bench.rng)
    };
    assert_eq!([check(320), check(337)], [Ok(()), Err(DescriptorError::TooLarge)]);
}
