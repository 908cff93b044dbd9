use jiff::{SignedDuration, Timestamp};
use pqntor_directory::{Lifetime, Relay};
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};

use super::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// An exit with this policy, whose authority has the port 192.0.2.9:80.
fn exit(policy: &str) -> Rules {
    Rules::new(policy.parse().unwrap(), vec![(ip("192.0.2.9"), 80).into()])
}

fn begin(host: &str, port: u16) -> Begin {
    Begin { host: host.into(), port, ipv4: true, ipv6: true, prefer_ipv6: false }
}

/// A directory whose one relay listens on port 9001 of 127.0.0.1 and of 2001:db8::5.
fn directory() -> NetDir {
    let (address, keys) = ((ip("127.0.0.1"), 9001).into(), OnionPublicKeys::new([1; 32]));
    let mut relay = Relay::new("relay", RsaId([1; 20]), Ed25519Id([1; 32]), address, keys);
    relay.addresses.push((ip("2001:db8::5"), 9001).into());
    let lifetime = Lifetime::starting(Timestamp::UNIX_EPOCH, SignedDuration::from_hours(1));
    NetDir::new(lifetime, vec![relay])
}

#[test]
fn a_host_is_an_address_a_name_or_a_reverse_name() {
    let v6 = format!("B.{}8.b.d.0.1.0.0.2.ip6.arpa", "0.".repeat(23));
    for (text, host) in [
        ("::ffff:192.0.2.1", Host::Address(ip("192.0.2.1"))),
        ("_a-1.Example.", Host::Name("_a-1.Example")),
        ("notin-addr.arpa", Host::Name("notin-addr.arpa")),
        ("1.2.0.192.IN-ADDR.arpa.", Host::Reverse(ip("192.0.2.1"))),
        (&v6, Host::Reverse(ip("2001:db8::b"))),
    ] {
        assert_eq!(Host::parse(text), host);
    }
    let (long_label, wide_digit) = ("a".repeat(64), format!("0{v6}"));
    for text in
        ["", ".", "a..b", "a b", "é", "2.0.192.in-addr.arpa", &v6[2..], &long_label, &wide_digit]
    {
        assert_eq!(Host::parse(text), Host::Malformed, "{text}");
    }
}

#[test]
fn a_name_gets_only_the_addresses_that_the_policy_allows() {
    let exit = exit("reject private:*, accept *:443");
    let found = ["10.0.0.1", "127.0.0.1", "192.0.2.1", "::1", "2001:db8::1"].map(ip);
    let tried = |begin| format!("{:?}", exit.destinations(&begin, &found, None).unwrap());
    let either = Begin { prefer_ipv6: true, ..begin("a.test", 443) };
    assert_eq!(tried(either.clone()), "[[2001:db8::1]:443, 192.0.2.1:443]");
    assert_eq!(tried(Begin { ipv6: false, ..either }), "[192.0.2.1:443]");
}

#[test]
fn a_refusal_names_an_address_of_a_version_that_the_client_takes() {
    let (exit, v4, v6) = (exit("accept *:443"), ip("192.0.2.1"), ip("2001:db8::1"));
    let refusal = |begin, found: &[_]| exit.destinations(&begin, found, None).unwrap_err();
    let mail = || begin("a.test", 25);
    assert_eq!(refusal(mail(), &[v6, v4]), Refusal::Policy(v4));
    assert_eq!(refusal(Begin { prefer_ipv6: true, ..mail() }, &[v4, v6]), Refusal::Policy(v6));
    assert_eq!(refusal(Begin { ipv4: false, ..mail() }, &[v4, v6]), Refusal::Policy(v6));
    assert_eq!(refusal(Begin { ipv6: false, ..mail() }, &[v6]), Refusal::NoAddress);
    let literal = Begin { ipv6: false, ..begin("2001:db8::1", 25) };
    assert_eq!(refusal(literal, &[v6]), Refusal::Policy(v6));
}

#[test]
fn only_the_ports_of_relays_and_authorities_are_closed_to_reentry() {
    let (exit, directory) = (exit("accept *:*"), directory());
    let refusal =
        |host, port, directory| exit.destinations(&begin(host, port), &[ip(host)], directory).err();
    for host in ["127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1", "2001:db8::5"] {
        assert_eq!(refusal(host, 9001, Some(&directory)), Some(Refusal::Reentry), "{host}");
        assert_eq!(refusal(host, 80, Some(&directory)), None, "{host}");
    }
    assert_eq!(refusal("192.0.2.9", 9001, Some(&directory)), None);
    assert_eq!(refusal("192.0.2.9", 80, None), Some(Refusal::Reentry));
}

#[test]
fn the_consensus_can_allow_reentry() {
    let (exit, begin) = (exit("accept *:*"), begin("localhost", 9001));
    let is_allowed = |value| {
        let directory = directory().with_param("allow-network-reentry", value);
        exit.destinations(&begin, &[ip("127.0.0.1")], Some(&directory)).is_ok()
    };
    assert_eq!([0, 1].map(is_allowed), [false, true]);
}
