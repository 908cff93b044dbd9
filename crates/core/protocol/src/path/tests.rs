use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Lifetime, PortSummary, Protocol, Protocols};
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::*;

const WEB: Need = Need::Ipv4 { port: 443 };

/// Each name tells its relay's kind: `g` for a guard, `e` for an exit, `s` for stock tor.
fn directory(names: &str, adjust: impl Fn(&mut Relay)) -> NetDir {
    let relays = (1..).zip(names.split(' ')).map(|(n, name): (u8, _)| {
        let (address, keys) = (([10, n, 0, 1], 9001).into(), OnionPublicKeys::new([n; 32]));
        let mut relay = Relay::new(name, RsaId([n; 20]), Ed25519Id([n; 32]), address, keys);
        if name.contains('g') {
            relay.flags = relay.flags | Flags::GUARD;
        }
        if name.contains('e') {
            relay.ports_v4 = PortSummary::all();
        }
        if name.contains('s') {
            relay.protocols = Protocols::ours().without(Protocol::PQ_NTOR);
        }
        adjust(&mut relay);
        relay
    });
    NetDir::new(
        Lifetime::starting(Timestamp::UNIX_EPOCH, SignedDuration::from_hours(1)),
        relays.collect(),
    )
}

/// The nicknames of many paths, chosen by one client.
fn paths(rules: Rules, directory: &NetDir) -> Result<Vec<Vec<String>>, NoPath> {
    let (mut guards, mut rng) = (Guards::default(), StdRng::seed_from_u64(1));
    let mut choose = || rules.choose(directory, &mut guards, WEB, |_, _| true, &mut rng);
    (0..1000).map(|_| Ok(choose()?.iter().map(|relay| relay.nickname.clone()).collect())).collect()
}

#[test]
fn paths_keep_one_guard_repeat_no_relay_and_follow_bandwidth() {
    let heavy = |relay: &mut Relay| relay.bandwidth = if relay.nickname == "e2" { 9 } else { 1 };
    let paths = paths(Rules::default(), &directory("g1 g2 g3 m e1 e2", heavy)).unwrap();
    assert!(paths.iter().all(|path| path[0] == paths[0][0]));
    assert!(paths.iter().all(|path| path[0] != path[1] && path[1] != path[2]));
    assert!((860..940).contains(&paths.iter().filter(|path| path[2] == "e2").count()));
}

#[test]
fn a_client_returns_to_its_first_guard() {
    let (directory, rng) = (directory("g1 g2 m e", |_| {}), &mut StdRng::seed_from_u64(1));
    let mut guards = Guards::default();
    let mut first = |down: Option<RsaId>| {
        let usable = |relay: &Relay, _| Some(relay.rsa_id) != down;
        Rules::default().choose(&directory, &mut guards, WEB, usable, rng).unwrap()[0].rsa_id
    };
    let favourite = first(None);
    assert_ne!(first(Some(favourite)), favourite);
    assert_eq!(first(None), favourite);
}

#[test]
fn the_requirement_decides_where_stock_relays_may_stand() {
    let require = |require| Rules { require, ..Rules::default() };
    let mixed = directory("g gs m ms e es", |_| {});
    assert!(
        paths(require(Requirement::All), &mixed)
            .unwrap()
            .iter()
            .all(|path| path == &["g", "m", "e"])
    );
    assert!(paths(require(Requirement::Any), &mixed).unwrap().iter().all(|path| path[2] == "e"));
    let one = directory("gs m ms es", |_| {});
    assert!(paths(require(Requirement::Any), &one).unwrap().iter().all(|path| path[1] == "m"));
    let stock = directory("gs ms es", |_| {});
    assert_eq!(paths(require(Requirement::Any), &stock), Err(NoPath::NoPqHop));
    assert!(paths(require(Requirement::None), &stock).is_ok());

    assert_eq!(require(Requirement::Any).plan(stock.relays()).err(), Some(NoPath::NoPqHop));
    assert!(matches!(
        require(Requirement::All).plan(&one.relays()[..3]),
        Err(NoPath::StockHop { .. })
    ));
}

#[test]
fn the_node_options_narrow_each_position() {
    let directory = directory("g1 g2 m1 m2 e1 e2", |_| {});
    let [entries, middles, excluded] =
        ["M2", "10.1.0.0/16, g2", &format!("g2,${}", RsaId([5; 20]))]
            .map(|set| set.parse().unwrap());
    let rules = Rules {
        entries: Some(&entries),
        middles: Some(&middles),
        excluded: Some(&excluded),
        ..Rules::default()
    };
    assert!(paths(rules, &directory).unwrap().iter().all(|path| path == &["m2", "g1", "e2"]));
    assert_eq!(
        paths(Rules { exits: Some(&entries), ..rules }, &directory),
        Err(NoPath::Position("exit"))
    );
    assert!("{de}".parse::<NodeSet>().is_err());
}

#[test]
fn related_relays_share_no_path() {
    let one_family = directory("g m e", |relay| relay.family = vec!["g".into(), "e".into()]);
    assert_eq!(paths(Rules::default(), &one_family), Err(NoPath::Related));
    let one_network = directory("g m e", |relay| {
        relay.addresses = vec![([10, 0, relay.rsa_id.0[0], 1], 1).into()]
    });
    assert!(paths(Rules::default(), &one_network).is_ok());
    assert_eq!(
        paths(Rules { distinct_subnets: true, ..Rules::default() }, &one_network),
        Err(NoPath::Related)
    );
}

#[test]
fn a_missing_exit_is_not_blamed_on_a_policy() {
    let no_exit = directory("g m1 m2", |_| {});
    assert_eq!(paths(Rules::default(), &no_exit), Err(NoPath::Position("exit")));
    let mail_only = directory("g m e", |relay| relay.ports_v4 = "accept 25".parse().unwrap());
    assert_eq!(paths(Rules::default(), &mail_only), Err(NoPath::Policy));
}
