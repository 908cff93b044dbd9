//! Exit policies and their summaries, as pure functions.

use std::net::SocketAddr;

use proptest::prelude::*;

use super::*;

fn policy(text: &str) -> ExitPolicy {
    text.parse().unwrap()
}

fn allows(policy: &ExitPolicy, destination: &str) -> bool {
    policy.allows(destination.parse().unwrap())
}

#[test]
fn the_first_matching_rule_decides_in_each_of_tors_forms() {
    let policy = policy(
        "Reject 192.0.2.0/255.255.255.128:*, accept 192.0.2.0/24:80-81,accept6 *:443, \
         reject *6:*, accept *4:22, accept 198.51.100.7",
    );
    for open in ["192.0.2.200:81", "[2001:db8::1]:443", "203.0.113.1:22", "198.51.100.7:9"] {
        assert!(allows(&policy, open), "{open}");
    }
    for shut in ["192.0.2.1:80", "192.0.2.200:82", "203.0.113.1:443", "[2001:db8::1]:22"] {
        assert!(!allows(&policy, shut), "{shut}");
    }
}

#[test]
fn a_private_address_is_refused_however_it_is_written() {
    let own_addresses = vec!["203.0.113.5".parse().unwrap()];
    let options = ExitOptions { ipv6: true, reject_private: true, reduced: false, own_addresses };
    let exit = policy("accept *:*").for_exit(&options);
    assert!(allows(&exit, "203.0.113.6:80") && allows(&exit, "[2001:db8::1]:80"));
    for host in [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "169.254.0.9",
        "100.64.0.1",
        "203.0.113.5",
        "[::1]",
        "[::]",
        "[::ffff:10.0.0.1]",
        "[::ffff:203.0.113.5]",
        "[fe80::1]",
        "[fd00::1]",
    ] {
        assert!(!allows(&exit, &format!("{host}:80")), "{host}");
    }
}

#[test]
fn the_default_ending_follows_the_operators_rules() {
    assert!(!ExitPolicy::default().may_allow_port(80));
    let exit = policy("reject *:80").for_exit(&ExitOptions::default());
    assert!(!exit.may_allow_port(80) && !exit.may_allow_port(25) && exit.may_allow_port(81));
    assert!(!allows(&exit, "[2001:db8::1]:81"));
    let reduced = ExitOptions { reduced: true, ..ExitOptions::default() };
    let exit = ExitPolicy::default().for_exit(&reduced);
    assert!(exit.may_allow_port(443) && !exit.may_allow_port(444));
}

#[test]
fn a_bad_rule_is_quoted_in_the_error() {
    for rule in [
        "allow *:80",
        "accept",
        "accept *:0",
        "accept *:90-80",
        "accept *:65536",
        "accept 1.2.3:80",
        "accept 1.2.3.4/33",
        "accept6 1.2.3.4:80",
        "accept ::1:80",
        "accept *:80 accept *:443",
    ] {
        let error = format!("reject *:25, {rule}").parse::<ExitPolicy>().unwrap_err();
        assert!(error.to_string().contains(&format!("{rule:?}")), "{error}");
    }
}

#[test]
fn a_summary_lists_generally_open_ports_or_else_those_of_a_subnet() {
    let summary = |text| policy(text).summary_v4().to_string();
    assert_eq!(summary("reject private:*, reject *:25, accept *:*"), "reject 25");
    assert_eq!(summary("accept 192.0.2.0/24:22, accept *:80"), "accept 80");
    assert_eq!(summary("accept 10.0.0.0/8:22"), "accept 22");
    assert_eq!(summary("reject *:*"), "reject 1-65535");
}

fn rules(hosts: &'static str) -> impl Strategy<Value = String> {
    let rule = ("accept|reject", hosts, 1..12u16, 0..6u16);
    let rule =
        rule.prop_map(|(action, host, low, span)| format!("{action} {host}:{low}-{},", low + span));
    prop::collection::vec(rule, 0..8).prop_map(|rules| rules.concat())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn descriptor_lines_decide_as_the_policy_does(
        rules in rules(r"\*|\*6|192\.0\.2\.[0-7](/(29|30|31))?"),
        host in 0..9u8,
        port in 1..20u16,
    ) {
        let destination = SocketAddr::from(([192, 0, 2, host], port));
        let published = policy(&(policy(&rules).descriptor_lines().join(",") + ",accept *:*"));
        prop_assert_eq!(published.allows(destination), policy(&rules).allows(destination));
    }

    #[test]
    fn the_summary_of_port_rules_is_exact_and_survives_printing(rules in rules(r"\*")) {
        let summary = policy(&rules).summary_v4();
        prop_assert_eq!(&summary.to_string().parse::<PortSummary>().unwrap(), &summary);
        for port in (1..20).chain([u16::MAX]) {
            let allowed = policy(&rules).allows(([192, 0, 2, 1], port).into());
            prop_assert_eq!(summary.allows(port), allowed);
        }
    }

    #[test]
    fn a_policy_parses_or_names_the_rule(text in r"((accept|reject)6? )?[\[\]*:/.,0-9a-fé -]{0,24}") {
        match text.parse::<ExitPolicy>() {
            Ok(policy) => prop_assert!(policy.summary_v6().to_string().parse::<PortSummary>().is_ok()),
            Err(Error::Policy { rule, .. }) => prop_assert!(text.contains(&rule)),
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
