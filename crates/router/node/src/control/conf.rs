//! GETCONF, SETCONF and RESETCONF.

use std::sync::Arc;

use tokio::sync::watch;

use super::wire::{self, Answer, Reply};
use crate::config::{Config, quote};

pub(super) fn get(config: &Config, arguments: &str) -> Answer {
    let mut lines = Vec::new();
    for name in arguments.split_whitespace() {
        let unknown = || Reply::unknown("Unrecognized configuration key", name);
        let (name, values) = config.get(name).ok_or_else(unknown)?;
        lines.extend(describe(name, &values));
    }
    Ok(if lines.is_empty() { Reply::ok() } else { Reply::lines(250, lines) })
}

/// Makes all of the changes or none.
pub(super) fn set(config: &watch::Sender<Arc<Config>>, arguments: &str) -> Answer {
    let changes = wire::pairs(arguments)?;
    let mut answer = Ok(Reply::ok());
    config.send_if_modified(|config| match changed(config, &changes) {
        Ok(new) => {
            *config = Arc::new(new);
            true
        }
        Err(refusal) => {
            answer = Err(refusal);
            false
        }
    });
    answer
}

/// Reads the torrc again. If it is faulty, or changes what needs a restart, nothing changes.
pub(super) fn reload(config: &watch::Sender<Arc<Config>>) -> Answer {
    let old = config.borrow().clone();
    let new = old.reread().map_err(unacceptable).and_then(|new| transition(&old, new));
    match &new {
        Ok(_) => tracing::info!("Read the torrc again"),
        Err(refusal) => tracing::warn!("Keeping the old configuration: {refusal}"),
    }
    config.send_replace(Arc::new(new?));
    Ok(Reply::ok())
}

/// The CONF_CHANGED event, if anything differs. A default that follows another option counts too.
pub(super) fn event(old: &Config, new: &Config) -> Option<Reply> {
    let mut lines = vec!["CONF_CHANGED".to_owned()];
    for (name, values) in differences(old, new).into_iter().filter_map(|name| new.get(name)) {
        lines.extend(describe(name, &values));
    }
    (lines.len() > 1).then(|| Reply::lines(650, lines.into_iter().chain(["OK".into()])))
}

fn changed(config: &Config, changes: &[(String, String)]) -> Result<Config, Reply> {
    if let Some((name, _)) = changes.iter().find(|(name, _)| config.get(name).is_none()) {
        let complaint = format!("Unrecognized option: Unknown option '{name}'.  Failing.");
        return Err(Reply::new(552, complaint));
    }
    transition(config, config.with(changes).map_err(unacceptable)?)
}

fn transition(old: &Config, new: Config) -> Result<Config, Reply> {
    match differences(old, &new).into_iter().find(|name| !Config::can_change(name)) {
        Some(name) => {
            Err(Reply::new(553, format!("Transition not allowed: changing {name} needs a restart")))
        }
        None => Ok(new),
    }
}

fn differences(old: &Config, new: &Config) -> Vec<&'static str> {
    Config::names().filter(|name| old.get(name) != new.get(name)).collect()
}

fn unacceptable(error: crate::config::Error) -> Reply {
    Reply::new(513, format!("Unacceptable option value: {error}"))
}

fn describe(name: &str, values: &[&str]) -> Vec<String> {
    let line = |value: &&str| match value.starts_with('"') || value.contains(char::is_control) {
        true => format!("{name}={}", quote(value)),
        false => format!("{name}={value}"),
    };
    if values.is_empty() { vec![name.to_owned()] } else { values.iter().map(line).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> watch::Sender<Arc<Config>> {
        let torrc = format!("DirAuthority v3ident={0} 127.0.0.1:1 {0}", "1".repeat(40));
        watch::Sender::new(Arc::new(Config::parse(&torrc).unwrap()))
    }

    #[test]
    fn a_refused_change_changes_nothing() {
        let config = config();
        for (change, code) in
            [("Zz=1", 552), ("StrictNodes=x", 513), ("SocksPort=1", 553), ("UseBridges=1", 513)]
        {
            assert_eq!(set(&config, &format!("PQSuite=pq512 {change}")).unwrap_err().code, code);
        }
        let reply = get(&config.borrow(), "pqsuite exitnodes").unwrap();
        assert_eq!(reply.to_string(), "250-PQSuite=hybrid\r\n250 ExitNodes\r\n");
    }

    #[test]
    fn the_event_tells_of_a_policy_that_follows_the_suite() {
        let config = config();
        let old = config.borrow().clone();
        set(&config, "PQSuite=\"ntor\" SocksPort=9050").unwrap();
        assert_eq!(
            event(&old, &config.borrow()).unwrap().to_string(),
            "650-CONF_CHANGED\r\n650-PQSuite=ntor\r\n650-PQRequire=none\r\n650 OK\r\n"
        );
        assert_eq!(event(&old, &old), None);
    }
}
