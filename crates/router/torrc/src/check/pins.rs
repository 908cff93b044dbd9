//! Joins each `PQAuthority` key to its `DirAuthority`.

use crate::Config;
use crate::error::Report;

pub(super) fn settle(config: &mut Config, report: &mut Report) {
    // Only if every line was read do the lines and their values pair up.
    if report.knows("DirAuthority") {
        refuse_repeats(config, report);
        if report.knows("PQAuthority") {
            pin(config, report);
        }
    }
}

/// A repeated line would count one signature twice towards the majority.
fn refuse_repeats(config: &Config, report: &mut Report) {
    for (index, line) in config.lines("DirAuthority").enumerate() {
        let identity = config.authorities[index].v3_identity;
        if config.authorities[..index].iter().any(|earlier| earlier.v3_identity == identity) {
            let message = "DirAuthority: an earlier line has this v3ident; remove one";
            report.refuse(line.complaint(message));
        }
    }
}

fn pin(config: &mut Config, report: &mut Report) {
    let lines: Vec<_> = config.lines("PQAuthority").cloned().collect();
    for ((name, key), line) in config.source.pins.iter().zip(lines) {
        let mut authorities = config.authorities.iter_mut();
        let Some(authority) = authorities.find(|it| it.nickname.eq_ignore_ascii_case(name)) else {
            report.refuse(line.complaint(format!("PQAuthority: no DirAuthority is named {name}")));
            continue;
        };
        if authority.pq_id.replace(*key).is_some_and(|earlier| earlier != *key) {
            report.refuse(line.complaint(format!("PQAuthority: {name} already has another key")));
        }
    }
}
