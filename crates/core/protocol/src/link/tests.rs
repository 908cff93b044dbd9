//! Both ends of the handshake, with a wire between them that a test may change.

use std::net::Ipv6Addr;
use std::sync::{Arc, LazyLock};

use pqntor_cell::{Cell, Command};
use pqntor_identity::{HybridKeyPair, RsaKeyPair, RsaSize, SigningKey};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::StdRng;
use sha2::{Digest, Sha256};

use super::transcript::Transcript;
use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const EXPIRES: Timestamp = Timestamp::constant(1_800_003_600, 0);
const ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

static ALICE: LazyLock<Credentials> = LazyLock::new(|| relay(1, 1));
static BOB: LazyLock<Credentials> = LazyLock::new(|| relay(2, 2));
/// What a quantum computer gives an attacker: all of Bob's keys but the ML-DSA one.
static FALSE_BOB: LazyLock<Credentials> = LazyLock::new(|| relay(2, 3));

fn relay(classical: u8, ml_dsa: u8) -> Credentials {
    let rng = &mut StdRng::seed_from_u64(classical.into());
    let rsa = RsaKeyPair::generate(RsaSize::Bits1024, rng);
    let identity = HybridKeyPair::from_seeds(&[ml_dsa; 32], &[classical; 32]);
    let signing = SigningKey::generate(identity.ed25519(), EXPIRES, rng);
    Credentials::new(&rsa, identity.into(), Arc::new(signing), NOW, EXPIRES, rng)
}

/// Stands for a TLS session's secret.
impl Exporter for u8 {
    fn export(&self, label: &[u8], context: &[u8]) -> [u8; 32] {
        Sha256::digest([&[*self], label, context].concat()).into()
    }
}

fn session(secret: u8, extended: bool) -> Session {
    let (exporter, local) = (Box::new(secret), Some(ADDRESS));
    Session { exporter, certificate_digest: [5; 32], extended, local, remote: ADDRESS }
}

struct Story {
    initiator: Option<&'static Credentials>,
    responder: &'static Credentials,
    expected: Expected,
    sessions: [Session; 2],
    clocks: [Timestamp; 2],
    /// The size of the pieces in which bytes arrive.
    piece: usize,
}

impl Story {
    /// Alice calls Bob.
    fn new(extended: bool) -> Self {
        let pq = BOB.names.ids.pq.filter(|_| extended);
        Self {
            initiator: Some(&ALICE),
            responder: &BOB,
            expected: Expected { pq, ..BOB.names.ids.into() },
            sessions: [session(0, extended), session(0, extended)],
            clocks: [NOW; 2],
            piece: usize::MAX,
        }
    }

    fn run(self) -> Result<[Outcome; 2], Error> {
        self.run_with(|_, _| {})
    }

    /// `wire` sees each flight and its sender. The outcomes are the initiator's, then the other.
    fn run_with(self, mut wire: impl FnMut(Role, &mut Vec<u8>)) -> Result<[Outcome; 2], Error> {
        let rng = &mut StdRng::seed_from_u64(0);
        let ([near, far], mut out) = (self.sessions, [Vec::new(), Vec::new()]);
        let mut sides: [Box<dyn Handshake>; 2] = [
            Box::new(Initiator::start(near, self.expected, self.initiator, rng, &mut out[0])),
            Box::new(Responder::start(far, self.responder, self.clocks[1], rng, &mut out[1])),
        ];
        let (mut input, mut outcomes) = ([BytesMut::new(), BytesMut::new()], [None; 2]);
        for (from, to) in [(0, 1), (1, 0), (0, 1)] {
            let mut flight = std::mem::take(&mut out[from]);
            wire([Role::Initiator, Role::Responder][from], &mut flight);
            for piece in flight.chunks(self.piece) {
                input[to].extend(piece);
                if outcomes[to].is_none() {
                    outcomes[to] =
                        sides[to].receive(&mut input[to], self.clocks[to], &mut out[to])?;
                }
            }
        }
        match outcomes {
            [Some(near), Some(far)] => Ok([near, far]),
            _ => Err(STALLED),
        }
    }
}

const STALLED: Error = Error::Incompatible("finishing");

/// A wire that passes the body of one cell through `change`, and drops the cell on `None`.
fn changing(
    sender: Role,
    target: Command,
    change: impl Fn(Vec<u8>) -> Option<Vec<u8>>,
) -> impl FnMut(Role, &mut Vec<u8>) {
    let mut reader = Transcript::default();
    move |from, flight| {
        if from != sender {
            return;
        }
        let mut input = BytesMut::from(&std::mem::take(flight)[..]);
        while let Some(cell) = reader.next(&mut input).unwrap() {
            let body = if cell.command == target { change(cell.body) } else { Some(cell.body) };
            if let Some(body) = body {
                Transcript::default().send(cell.command, &body, flight);
            }
        }
    }
}

#[test]
fn two_of_our_relays_learn_all_of_each_others_identities() {
    let [near, far] = Story::new(true).run().unwrap();
    assert_eq!((near.peer, far.peer), (Some(BOB.names.ids), Some(ALICE.names.ids)));
    assert!(far.peer.unwrap().pq.is_some());
    assert_eq!(near.observed_address, Some(ADDRESS));
}

#[test]
fn tors_handshake_proves_no_post_quantum_identity() {
    let [near, far] = Story::new(false).run().unwrap();
    assert_eq!(near.peer, Some(Peer { pq: None, ..BOB.names.ids }));
    assert_eq!(far.peer, Some(Peer { pq: None, ..ALICE.names.ids }));
    assert!(!Expected::from(BOB.names.ids).matches(&near.peer.unwrap()));
}

#[test]
fn a_client_tells_nothing_about_itself() {
    let mut sent: Vec<u8> = Vec::new();
    let story = Story { initiator: None, ..Story::new(true) };
    let [near, far] = story
        .run_with(|from, flight| sent.extend(flight.iter().filter(|_| from == Role::Initiator)))
        .unwrap();
    assert_eq!(near.peer, Some(BOB.names.ids));
    assert_eq!(far, Outcome { peer: None, clock_skew: None, observed_address: None });

    let mut plain = vec![0, 0, 7, 0, 4, 0, 4, 0, 5];
    let body = &[&[0, 0, 0, 0, 6, 16][..], &Ipv6Addr::LOCALHOST.octets()].concat();
    Cell { circuit: 0, command: Command::NETINFO, body }.encode(&mut plain);
    assert_eq!(sent, plain);
}

#[test]
fn each_expected_identity_is_checked() {
    let (right, wrong) = (Expected::from(BOB.names.ids), Expected::from(ALICE.names.ids));
    for expected in [
        Expected { rsa: wrong.rsa, ..right },
        Expected { ed25519: wrong.ed25519, ..right },
        Expected { pq: wrong.pq, ..right },
    ] {
        let result = Story { expected, ..Story::new(true) }.run();
        assert!(matches!(result, Err(Error::WrongIdentity { .. })), "{result:?}");
    }
}

#[test]
fn breaking_rsa_and_ed25519_is_not_enough_to_pose_as_a_relay() {
    let impostor = |extended| Story { responder: &FALSE_BOB, ..Story::new(extended) };
    assert!(impostor(false).run().is_ok(), "Tor's own handshake cannot tell");
    assert!(matches!(impostor(true).run(), Err(Error::WrongIdentity { .. })));

    let as_stock_tor = Story { expected: BOB.names.ids.into(), ..impostor(false) };
    assert_eq!(as_stock_tor.run(), Err(Error::NoPqProof));

    let from_another_session = proof::sign_pq(&session(1, true), Role::Responder, &BOB);
    let from_the_other_role = proof::sign_pq(&session(0, true), Role::Initiator, &BOB);
    for proof in [from_another_session, from_the_other_role] {
        let replay = changing(Role::Responder, Command::PQ_AUTH, |_| Some(proof.clone()));
        assert_eq!(impostor(true).run_with(replay), Err(Error::BadProof(Command::PQ_AUTH)));
    }
}

#[test]
fn the_post_quantum_key_must_belong_to_the_certified_identity() {
    let session = session(0, true);
    let proof = proof::sign_pq(&session, Role::Initiator, &ALICE);
    let (alice, bob) = (ALICE.names.ids, BOB.names.ids);
    for peer in [Peer { ed25519: bob.ed25519, ..alice }, Peer { rsa: bob.rsa, ..alice }] {
        assert!(proof::verify_pq(&session, Role::Initiator, &peer, &proof).is_err());
    }
}

#[test]
fn a_stripped_proof_ends_the_handshake() {
    for sender in [Role::Initiator, Role::Responder] {
        let strip = changing(sender, Command::PQ_AUTH, |_| None);
        assert_eq!(Story::new(true).run_with(strip), Err(Error::NoPqProof));
    }
    let strip = changing(Role::Initiator, Command::AUTHENTICATE, |_| None);
    assert_eq!(Story::new(false).run_with(strip), Err(Error::Unexpected(Command::NETINFO)));
}

#[test]
fn cells_relayed_between_two_tls_sessions_prove_nothing() {
    let mut other_certificate = Story::new(false);
    other_certificate.sessions[0].certificate_digest = [6; 32];
    assert_eq!(other_certificate.run(), Err(Error::BadProof(Command::CERTS)));

    for (extended, cell) in [(false, Command::AUTHENTICATE), (true, Command::PQ_AUTH)] {
        let sessions = [session(0, extended), session(1, extended)];
        assert_eq!(Story { sessions, ..Story::new(extended) }.run(), Err(Error::BadProof(cell)));
    }
}

#[test]
fn wrong_clocks_show_as_skew_or_as_expiry() {
    let boot = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(30);
    let [near, far] = Story { clocks: [boot, NOW], ..Story::new(true) }.run().unwrap();
    assert_eq!(near.clock_skew, Some(boot.duration_since(NOW)));
    assert_eq!(far.clock_skew, Some(NOW.duration_since(boot)));

    let late = EXPIRES + SignedDuration::from_secs(1);
    for clocks in [[late, NOW], [NOW, late]] {
        assert!(Story { clocks, ..Story::new(true) }.run().unwrap_err().is_expiry());
    }
}

#[test]
fn versions_must_be_well_formed_and_shared() {
    let offering = |versions: &[u8]| {
        let wire = changing(Role::Initiator, Command::VERSIONS, |_| Some(versions.to_vec()));
        Story { initiator: None, ..Story::new(false) }.run_with(wire)
    };
    assert!(offering(&[0, 3, 0, 4, 9, 9]).is_ok());
    assert_eq!(offering(&[0, 3]), Err(Error::Incompatible("link protocol 4 or 5")));
    assert_eq!(offering(&[0, 4, 0]), Err(Error::Malformed(Command::VERSIONS)));
}

#[test]
fn padding_is_skipped_up_to_the_limit() {
    let padded = |len: usize| {
        Story { initiator: None, ..Story::new(false) }.run_with(|from, flight| {
            if from == Role::Responder {
                let (mut padding, body) = (Vec::new(), &vec![0; len]);
                Cell { circuit: 0, command: Command::VPADDING, body }.encode_narrow(&mut padding);
                flight.splice(..0, padding);
            }
        })
    };
    assert!(padded(MAX_HANDSHAKE_BYTES / 2).is_ok());
    assert_eq!(padded(MAX_HANDSHAKE_BYTES - 100), Err(Error::TooLong));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bytes_may_arrive_in_any_pieces(piece in 1..700usize, extended: bool) {
        let [_, far] = Story { piece, ..Story::new(extended) }.run().unwrap();
        prop_assert_eq!(far.peer.map(|peer| peer.rsa), Some(ALICE.names.ids.rsa));
    }

    #[test]
    fn between_relays_a_changed_cell_ends_the_handshake(
        (sender, command) in prop::sample::select(vec![
            (Role::Responder, Command::VERSIONS),
            (Role::Responder, Command::CERTS),
            (Role::Responder, Command::PQ_AUTH),
            (Role::Responder, Command::AUTH_CHALLENGE),
            (Role::Initiator, Command::VERSIONS),
            (Role::Initiator, Command::CERTS),
            (Role::Initiator, Command::PQ_AUTH),
            (Role::Initiator, Command::AUTHENTICATE),
        ]),
        place: Index,
        truncate: bool,
    ) {
        let wire = changing(sender, command, |mut body| {
            let bit = place.index(body.len() * 8);
            body[bit / 8] ^= 1 << (bit % 8);
            body.truncate(if truncate { bit / 8 } else { usize::MAX });
            Some(body)
        });
        let result = Story::new(true).run_with(wire);
        prop_assert!(result.is_err_and(|error| error != STALLED));
    }

    #[test]
    fn arbitrary_cells_authenticate_nobody(
        cells in prop::collection::vec(
            (
                prop::sample::select(vec![0, 7, 8, 128, 129, 130, 131, 202]),
                prop::collection::vec(prop_oneof![0..8u8, any::<u8>()], 0..80),
            ),
            1..6,
        ),
        extended: bool,
    ) {
        let mut bytes = vec![0, 0, 7, 0, 2, 0, 5];
        for (command, body) in &cells {
            Cell { circuit: 0, command: Command(*command), body }.encode(&mut bytes);
        }
        let (rng, out) = (&mut StdRng::seed_from_u64(0), &mut Vec::new());
        let Story { sessions: [near, far], expected, .. } = Story::new(extended);
        let sides: [&mut dyn Handshake; 2] = [
            &mut Initiator::start(near, expected, None, rng, out),
            &mut Responder::start(far, &BOB, NOW, rng, out),
        ];
        for side in sides {
            let outcome = side.receive(&mut bytes[..].into(), NOW, out);
            prop_assert_eq!(outcome.ok().flatten().and_then(|outcome| outcome.peer), None);
        }
    }
}
