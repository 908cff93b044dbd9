//! `SocksPolicy` and `MetricsPortPolicy`: who may connect to a port.

use ipnet::IpNet;
use pqntor_directory::parse_network;
use pqntor_transport::AddressPolicy;

use crate::values::{Parsed, items};

const PRIVATE_RANGES: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.168.0.0/16 ::/127 fc00::/7 fe80::/10 fec0::/10";

/// Adds rules such as `accept 10.0.0.0/8, reject *`.
pub(super) fn extend(
    policy: &mut AddressPolicy,
    text: &str,
    remarks: &mut Vec<String>,
) -> Parsed<()> {
    for rule in items(text) {
        let lower_case = rule.to_ascii_lowercase();
        let (action, pattern) = lower_case.split_once(char::is_whitespace).unwrap_or((rule, ""));
        let accepts = match action {
            "accept" | "accept6" => true,
            "reject" | "reject6" => false,
            _ => return Err(format!("{rule:?} must begin with accept or reject")),
        };
        let (hosts, ports) = split_ports(pattern.trim());
        let is_for_ipv6 = action.ends_with('6');
        let ranges = ranges(if hosts == "*" && is_for_ipv6 { "*6" } else { hosts });
        let ranges = ranges.ok_or_else(|| {
            format!("{rule:?} needs *, private, or an IP address with a valid /MASK if any")
        })?;

        if ports != "*" {
            remarks.push(format!("the ports in {rule:?} have no effect; it holds for all"));
        }
        if is_for_ipv6 && ranges.iter().all(|range| range.addr().is_ipv4()) {
            remarks.push(format!("the 6 in {rule:?} has no effect, as the address is IPv4"));
        }
        if ranges.iter().all(|range| policy.verdict_on(range) == Some(!accepts)) {
            remarks.push(format!("{rule:?} has no effect, as an earlier rule says the opposite"));
        }
        ranges.into_iter().for_each(|range| policy.push(range, accepts));
    }
    Ok(())
}

/// Ends a policy by refusing every address that no rule has matched.
pub(super) fn close(policy: &mut AddressPolicy) {
    ranges("*").into_iter().flatten().for_each(|range| policy.push(range, false));
}

/// Splits `HOSTS[:PORTS]`. The last group of an IPv6 address without brackets is not a port.
fn split_ports(pattern: &str) -> (&str, &str) {
    let are_ports = |ports: &str| ports.split('-').all(|port| port.parse::<u16>().is_ok());
    match pattern.rsplit_once(':') {
        Some((hosts, "*")) => (hosts, "*"),
        Some((hosts, ports)) if are_ports(ports) && hosts.ends_with(']') => (hosts, ports),
        Some((hosts, ports)) if are_ports(ports) && ranges(pattern).is_none() => (hosts, ports),
        _ => (pattern, "*"),
    }
}

fn ranges(hosts: &str) -> Option<Vec<IpNet>> {
    let ranges = match hosts {
        "*" => "0.0.0.0/0 ::/0",
        "*4" => "0.0.0.0/0",
        "*6" => "::/0",
        "private" => PRIVATE_RANGES,
        "" => return None,
        ranges => ranges,
    };
    ranges.split_whitespace().map(parse_network).collect()
}
