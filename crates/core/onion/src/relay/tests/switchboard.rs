//! Whom an introduction point and a rendezvous point bring together. A circuit is a name here.

use std::time::{Duration, Instant};

use pqntor_cell::RelayCommand;
use pqntor_identity::{Ed25519Id, Ed25519KeyPair};

use super::epoch;
use crate::relay::{Origin, Policy, Refusal, Registration, Request, Step, Switchboard};
use crate::{Cookie, EstablishIntro, IntroduceAck, RateLimit, Rendezvous1};

const KEY: Ed25519Id = Ed25519Id([1; 32]);
const COOKIE: Cookie = Cookie([2; 20]);
const WAIT: Request = Request::EstablishRendezvous(COOKIE);
const ARRIVE: Request = Request::Rendezvous(Rendezvous1 { cookie: COOKIE, handshake: b"hello" });

type Decision = Result<Step<'static, &'static str>, Refusal>;

struct Relay {
    board: Switchboard<&'static str>,
    policy: Policy,
    origin: Origin,
    now: Instant,
}

impl Relay {
    fn new() -> Self {
        let (board, origin) = (Switchboard::default(), Origin::Relay);
        Self { board, policy: policy(&[], None), origin, now: epoch() }
    }

    fn ask(&mut self, circuit: &'static str, request: Request<'static>) -> Decision {
        self.board.decide(request, circuit, self.origin, &self.policy, self.now)
    }

    fn establish(&mut self, circuit: &'static str, limit: Option<RateLimit>) -> Decision {
        self.ask(circuit, Request::EstablishIntro(EstablishIntro { auth_key: KEY, limit }))
    }

    fn introduce(&mut self) -> Decision {
        self.ask("visitor", Request::Introduce(KEY))
    }

    /// How many of 1,000 introductions at one moment get through, after a pause.
    fn flood_after(&mut self, milliseconds: u64) -> usize {
        self.now += Duration::from_millis(milliseconds);
        (0..1000).filter(|_| self.introduce() != Err(Refusal::OverRate)).count()
    }
}

fn policy(params: &[(&str, i32)], refuses_one_hop: Option<bool>) -> Policy {
    Policy::read(|name| params.iter().find(|it| it.0 == name).map(|it| it.1), refuses_one_hop)
}

fn registration(decision: Decision) -> Registration {
    match decision {
        Ok(Step::AwaitIntroductions { registration, .. } | Step::AwaitService { registration }) => {
            registration
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn introductions_go_to_a_services_newest_circuit_until_that_closes() {
    let mut relay = Relay::new();
    assert_eq!(relay.introduce(), Err(Refusal::UnknownService));
    let old = registration(relay.establish("old", None));
    let new = relay.establish("new", None);
    assert!(matches!(new, Ok(Step::AwaitIntroductions { replaced: Some("old"), .. })));

    relay.board.cancel(&old);
    assert_eq!(relay.introduce(), Ok(Step::Introduce { service: "new" }));
    relay.board.cancel(&registration(new));
    assert_eq!(relay.introduce(), Err(Refusal::UnknownService));
}

#[test]
fn a_service_gets_its_burst_and_then_its_rate() {
    let mut relay = Relay::new();
    registration(relay.establish("service", Some(RateLimit { per_second: 10, burst: 30 })));
    let passed = [0, 99, 1, 1000, 3_600_000].map(|pause| relay.flood_after(pause));
    assert_eq!(passed, [30, 0, 1, 10, 30]);
    assert_eq!(Refusal::OverRate.acknowledgement(), Some(IntroduceAck::UNKNOWN_ID));
}

#[test]
fn the_latest_consensus_limits_a_service_that_has_said_nothing() {
    let on = ("HiddenServiceEnableIntroDoSDefense", 1);
    let (rate, burst) = (
        ("HiddenServiceEnableIntroDoSRatePerSec", 2),
        ("HiddenServiceEnableIntroDoSBurstPerSec", 5),
    );
    let mut relay = Relay::new();
    registration(relay.establish("service", None));
    assert_eq!(relay.flood_after(0), 1000);
    relay.policy = policy(&[on], None);
    assert_eq!([0, 1000].map(|pause| relay.flood_after(pause)), [200, 25]);
    relay.policy = policy(&[on, rate, burst], None);
    assert_eq!([1000, 9000].map(|pause| relay.flood_after(pause)), [2, 5]);

    for (per_second, burst, passed) in [(0, 0, 1000), (7, 7, 7)] {
        registration(relay.establish("service", Some(RateLimit { per_second, burst })));
        assert_eq!(relay.flood_after(0), passed, "its own word comes first");
    }
}

#[test]
fn a_cookie_serves_one_visitor_once() {
    let mut relay = Relay::new();
    let first = registration(relay.ask("first", WAIT));
    assert_eq!(relay.ask("thief", WAIT), Err(Refusal::CookieInUse));
    let join = |visitor| Ok(Step::Join { visitor, handshake: b"hello" });
    assert_eq!(relay.ask("service", ARRIVE), join("first"));
    assert_eq!(relay.ask("service", ARRIVE), Err(Refusal::UnknownCookie));

    registration(relay.ask("second", WAIT));
    relay.board.cancel(&first);
    assert_eq!(relay.ask("service", ARRIVE), join("second"));

    let gone = registration(relay.ask("gone", WAIT));
    relay.board.cancel(&gone);
    assert_eq!(relay.ask("service", ARRIVE), Err(Refusal::UnknownCookie));
}

#[test]
fn a_service_may_connect_directly_but_a_visitor_may_not() {
    let refusing = [("DoSRefuseSingleHopClientRendezvous", 1)];
    let mut relay = Relay { policy: policy(&refusing, None), ..Relay::new() };
    registration(relay.ask("hidden visitor", WAIT));
    relay.origin = Origin::Client;
    registration(relay.establish("single onion service", None));
    assert!(matches!(relay.ask("single onion service", ARRIVE), Ok(Step::Join { .. })));
    assert_eq!(relay.introduce(), Err(Refusal::OneHopIntroduction));

    for (params, option, is_refused) in [
        (&refusing[..], None, true),
        (&refusing, Some(false), false),
        (&[], None, false),
        (&[], Some(true), true),
    ] {
        relay.policy = policy(params, option);
        assert_eq!(relay.ask("visitor", WAIT) == Err(Refusal::OneHopRendezvous), is_refused);
    }
}

#[test]
fn an_establish_intro_is_good_on_its_own_circuit_only() {
    let key = Ed25519KeyPair::from_seed(&[3; 32]);
    let body = EstablishIntro::encode(&key, None, &[4; 20]);
    let on = |binding| Request::parse(RelayCommand::ESTABLISH_INTRO, &body, &[binding; 20]);
    let request = Request::EstablishIntro(EstablishIntro { auth_key: key.id(), limit: None });
    assert_eq!([on(4), on(5)], [Ok(request), Err(Refusal::Invalid)]);
}

#[test]
fn of_malformed_requests_only_an_introduction_is_answered() {
    use RelayCommand as C;
    let answers = [C::ESTABLISH_INTRO, C::INTRODUCE1, C::ESTABLISH_RENDEZVOUS, C::RENDEZVOUS1]
        .map(|command| Request::parse(command, &[0; 19], &[0; 20]).unwrap_err().acknowledgement());
    assert_eq!(answers, [None, Some(IntroduceAck::BAD_FORMAT), None, None]);
}
