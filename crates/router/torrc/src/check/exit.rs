//! Works out an exit's whole policy, and finds the parts of it that decide nothing.

use pqntor_directory::{ExitOptions, ExitPolicy};

use super::finding::Finding;
use crate::Config;
use crate::error::Report;
use crate::values::items;

pub(super) fn settle(config: &mut Config) {
    if is_exit(config) {
        config.exit_policy = config.source.exit_rules.for_exit(&options(config));
    }
}

pub(super) fn is_exit(config: &Config) -> bool {
    let source = &config.source;
    let implied = config.is_given("ExitPolicy") || source.reduced_exit_policy || config.ipv6_exit;
    source.exit_relay.unwrap_or(implied) && config.is_relay()
}

pub(super) fn warn(config: &Config, report: &mut Report) {
    if !is_exit(config) {
        return;
    }
    warn_of_overruled_rules(config, report);
    let (options, mut own_rules) = (options(config), config.source.exit_rules.clone());
    own_rules.append(options.refusals());
    let findings = [
        Finding {
            applies: options.reduced && own_rules.is_exhaustive(),
            options: &["ReducedExitPolicy"],
            message: "ReducedExitPolicy has no effect, as the ExitPolicy leaves nothing open",
        },
        Finding {
            applies: options.ipv6 && !config.exit_policy.may_allow_ipv6(),
            options: &["IPv6Exit"],
            message: "IPv6Exit has no effect, as the ExitPolicy accepts no IPv6 address",
        },
    ];
    findings.iter().filter(|it| it.applies).for_each(|it| report.warn(it.complaint(config)));
}

fn warn_of_overruled_rules(config: &Config, report: &mut Report) {
    let options = options(config);
    let without_ipv6 = ExitOptions { reject_private: false, ..options.clone() }.refusals();
    let built_in = options.refusals();
    let mut earlier = built_in.clone();
    // `pqntor init` shields the relay's own address behind the user's exceptions, whatever they are.
    let shields: Vec<_> = config.addresses.iter().map(|own| format!("reject {own}:*")).collect();
    for line in config.lines("ExitPolicy") {
        for text in items(&line.value).filter(|text| !shields.iter().any(|it| it == text)) {
            let rule: ExitPolicy = text.parse().unwrap_or_default();
            let causes = [
                (&without_ipv6, "without IPv6Exit 1"),
                (&built_in, "under ExitPolicyRejectPrivate 1"),
                (&earlier, "after a rule that says the opposite"),
            ];
            if let Some((_, cause)) = causes.iter().find(|(rules, _)| rules.overrules(&rule)) {
                report.warn(line.complaint(format!("ExitPolicy: {text:?} has no effect {cause}")));
            }
            earlier.append(rule);
        }
    }
}

fn options(config: &Config) -> ExitOptions {
    let bound = config.or_ports.iter().map(|port| port.address.ip());
    let own = config.addresses.iter().copied().chain(bound);
    ExitOptions {
        ipv6: config.ipv6_exit,
        reject_private: config.source.reject_private,
        reduced: config.source.reduced_exit_policy,
        own_addresses: own.filter(|address| !address.is_unspecified()).collect(),
    }
}
