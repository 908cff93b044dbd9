//! Works out the settings that follow from several options, and refuses contradictions.

use pqntor_directory::ExitOptions;
use pqntor_dirsync::Trust;
use pqntor_handshake::Suite;
use pqntor_paths::{Build, Requirement};

use crate::error::{Error, Place};
use crate::{Config, listener};

pub(super) fn finish(config: &mut Config) -> Result<(), Error> {
    if config.source.client_only {
        config.or_ports.clear();
        config.dir_ports.clear();
    }
    listener::extend_policy(&mut config.metrics_policy, "reject *").map_err(Error::new)?;
    pin_authorities(config)?;
    settle_exit_policy(config);
    if let Some((_, option, message)) = contradictions(config).into_iter().find(|rule| rule.0) {
        return Err(blame(config, option, message));
    }
    for (_, option, message) in doubts(config).into_iter().filter(|rule| rule.0) {
        config.warnings.push(blame(config, option, message).to_string());
    }
    Ok(())
}

/// Whether it applies, the option whose line is named, and what to say.
type Finding = (bool, &'static str, &'static str);

fn contradictions(c: &Config) -> Vec<Finding> {
    let advertised = || c.or_ports.iter().filter(|port| port.advertise);
    let votes = [&c.vote_guard, &c.vote_exit];
    vec![
        (
            c.authorities.is_empty(),
            "DirAuthority",
            "there is no DirAuthority line, and none is built in; copy those of your network",
        ),
        (
            c.trust == Trust::Pq && c.source.pins.is_empty() && is_given(c, "PQTrust"),
            "PQTrust",
            "PQTrust pq needs a PQAuthority line with the authority's post-quantum key",
        ),
        (
            c.suite == Suite::Unauth512 && !c.testing_network,
            "PQSuite",
            "unauth512 authenticates no relay; use hybrid, or set TestingTorNetwork 1 to compare",
        ),
        (
            c.key_lifetime.is_some() && !c.testing_network,
            "TestingKeyLifetime",
            "TestingKeyLifetime needs TestingTorNetwork 1",
        ),
        (
            c.suite == Suite::Ntor && c.require != Requirement::None,
            "PQRequire",
            "PQSuite ntor gives no post-quantum hop; drop PQRequire or choose another suite",
        ),
        (
            c.build == Build::OnePass && !(c.suite.is_pq() && c.suite.is_authenticated()),
            "PQBuild",
            "PQBuild one-pass needs PQSuite hybrid, pq512, pq768 or pq1024",
        ),
        (
            c.is_authority != c.source.v3_authority,
            if c.is_authority { "AuthoritativeDirectory" } else { "V3AuthoritativeDirectory" },
            "an authority needs both AuthoritativeDirectory 1 and V3AuthoritativeDirectory 1",
        ),
        (
            c.is_authority && (c.or_ports.is_empty() || c.dir_ports.is_empty()),
            "AuthoritativeDirectory",
            "an authority needs an ORPort and a DirPort",
        ),
        (
            c.is_authority && c.authorities.len() > 1,
            "AuthoritativeDirectory",
            "pqntor does not vote, so it must be its network's only DirAuthority",
        ),
        (!c.is_relay() && !c.dir_ports.is_empty(), "DirPort", "a DirPort needs an ORPort"),
        (
            c.is_relay() && !c.or_ports.iter().any(|port| port.listen),
            "ORPort",
            "every ORPort is NoListen; add one that listens",
        ),
        (
            c.is_relay() && !advertised().any(|port| port.address.is_ipv4()),
            "ORPort",
            "a relay must advertise an IPv4 ORPort",
        ),
        (
            advertised().any(|port| c.advertised(port.address).ip().is_unspecified()),
            "ORPort",
            "an ORPort on every interface needs an Address line to say which one to advertise",
        ),
        (
            !c.testing_network && votes.iter().any(|vote| vote.strict || vote.relays.is_some()),
            if c.vote_exit.relays.is_some() {
                "TestingDirAuthVoteExit"
            } else {
                "TestingDirAuthVoteGuard"
            },
            "the TestingDirAuthVote options need TestingTorNetwork 1",
        ),
        (
            is_control_open(c) && c.control_ports.iter().any(|p| !p.address.ip().is_loopback()),
            "ControlPort",
            "a ControlPort beyond loopback needs HashedControlPassword or CookieAuthentication 1",
        ),
    ]
}

fn doubts(c: &Config) -> Vec<Finding> {
    vec![
        (
            c.trust == Trust::Pq && c.source.pins.is_empty(),
            "DirAuthority",
            "no consensus will be accepted until a PQAuthority line pins a post-quantum key, \
             or PQTrust classical accepts the authorities' RSA signatures",
        ),
        (
            c.trust == Trust::Classical && !is_given(c, "PQTrust"),
            "DirAuthority",
            "with no PQAuthority line this relay checks only the RSA signatures of the consensus \
             that it caches; add one, or say PQTrust classical",
        ),
        (
            is_control_open(c) && !c.control_ports.is_empty(),
            "ControlPort",
            "any program on this host can control this node; set CookieAuthentication 1",
        ),
        (
            c.socks_ports.iter().any(|port| !port.address.ip().is_loopback()),
            "SocksPort",
            "other hosts can use this SocksPort, unencrypted; limit them with SocksPolicy",
        ),
        (
            c.metrics_ports.iter().any(|port| !port.address.ip().is_loopback())
                && !is_given(c, "MetricsPortPolicy"),
            "MetricsPort",
            "other hosts are refused until a MetricsPortPolicy accepts them",
        ),
        (
            c.is_relay()
                && c.or_ports.iter().all(|p| c.advertised(p.address).ip().is_loopback())
                && !c.testing_network,
            "ORPort",
            "only this host can reach this relay; set Address to the IP address that others use",
        ),
        (
            c.source.exit_relay == Some(false) && is_given(c, "ExitPolicy"),
            "ExitPolicy",
            "ExitPolicy has no effect under ExitRelay 0",
        ),
        (
            c.is_authority && c.allowed_relays.is_empty() && !c.allow_any_relay,
            "AuthoritativeDirectory",
            "this authority admits no relay; add PQAllowRelay lines",
        ),
    ]
}

fn pin_authorities(config: &mut Config) -> Result<(), Error> {
    let lines: Vec<_> = config.lines("PQAuthority").cloned().collect();
    for ((name, key), line) in config.source.pins.iter().zip(lines) {
        let mut authorities = config.authorities.iter_mut();
        let authority = authorities
            .find(|authority| authority.nickname.eq_ignore_ascii_case(name))
            .ok_or_else(|| line.error(format!("PQAuthority: no DirAuthority is named {name}")))?;
        if authority.pq_id.replace(*key).is_some_and(|earlier| earlier != *key) {
            return Err(line.error(format!("PQAuthority: {name} already has another key")));
        }
    }
    // A repeated line would count one signature twice towards the majority.
    for (index, line) in config.lines("DirAuthority").enumerate() {
        let identity = config.authorities[index].v3_identity;
        if config.authorities[..index].iter().any(|earlier| earlier.v3_identity == identity) {
            return Err(line.error("DirAuthority: an earlier line has this v3ident; remove one"));
        }
    }
    Ok(())
}

fn settle_exit_policy(config: &mut Config) {
    let source = &config.source;
    let implied = is_given(config, "ExitPolicy") || source.reduced_exit_policy || config.ipv6_exit;
    if source.exit_relay.unwrap_or(implied) && config.is_relay() {
        let bound = config.or_ports.iter().map(|port| port.address.ip());
        let own = config.addresses.iter().copied().chain(bound);
        config.exit_policy = source.exit_rules.for_exit(&ExitOptions {
            ipv6: config.ipv6_exit,
            reject_private: source.reject_private,
            reduced: source.reduced_exit_policy,
            own_addresses: own.filter(|address| !address.is_unspecified()).collect(),
        });
    }
}

fn is_given(config: &Config, option: &str) -> bool {
    config.lines(option).next().is_some()
}

fn is_control_open(config: &Config) -> bool {
    !config.cookie_authentication && config.control_passwords.is_empty()
}

/// An error at the first line of `option`, or about the file if there is no such line.
fn blame(config: &Config, option: &str, message: &str) -> Error {
    config.lines(option).next().map_or_else(
        || Error {
            place: config.file().map(|file| Place { file: Some(file.into()), line: None }),
            message: message.into(),
        },
        |line| line.error(message),
    )
}
