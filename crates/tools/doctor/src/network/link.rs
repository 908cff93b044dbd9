//! Shakes hands with a relay directly, which shows its keys and its clock.
//!
//! A link is the TLS connection between two nodes. In its handshake a relay proves its identity, and
//! tells its time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use pqntor_directory::{CLOCK_TOLERANCE, Relay};
use pqntor_host::Environment;
use pqntor_protocol::link::Expected;
use pqntor_transport::{Connector, Target, Tcp};
use tokio::time::timeout;

use super::{Cause, Finding, Verdict};

pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const NOTABLE_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Opens a link to `address`, and expects it to prove these identities.
pub(super) async fn examine(name: &str, address: SocketAddr, expected: Expected) -> Finding {
    let connector = Connector::new(Environment::system(), Arc::new(Tcp::default()), None);
    let target = Target { addresses: vec![address], expected, is_pqntor: expected.pq.is_some() };
    let handshake = connector.connect(&target);
    let (cause, detail) = match timeout(PATIENCE, handshake).await {
        Ok(Ok(link)) => return judge_clock(name, address, link.clock_skew.unwrap_or_default()),
        Ok(Err(error)) => (error.cause().into(), error.to_string()),
        Err(_) => (Cause::Unreachable, format!("no answer in {} s", PATIENCE.as_secs())),
    };
    Finding::faulty(name, cause, format!("{address}: {detail}; {}", cause.remedy()))
}

/// Expects the address and the identities that the directory gives.
pub(super) async fn examine_listed(relay: &Relay) -> Finding {
    let expected = Expected { rsa: relay.rsa_id, ed25519: Some(relay.ed25519_id), pq: relay.pq_id };
    examine(&relay.nickname, relay.addresses[0], expected).await
}

/// `skew` is our clock minus the relay's.
fn judge_clock(name: &str, address: SocketAddr, skew: SignedDuration) -> Finding {
    let verdict = match skew.abs() {
        size if size > CLOCK_TOLERANCE => Verdict::Faulty(Cause::Clock),
        size if size > NOTABLE_SKEW => Verdict::Doubtful(Cause::Clock),
        _ => return Finding::sound(name, format!("{address} proves its identity")),
    };
    let way = if skew.is_positive() { "ahead of" } else { "behind" };
    let size = SignedDuration::from_secs(skew.abs().as_secs());
    let remedy = Cause::Clock.remedy();
    Finding::new(name, verdict, format!("this host is {size:#} {way} {address}; {remedy}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skew_is_a_fault_once_documents_would_be_refused() {
        let judge = |seconds| {
            judge_clock("a", "127.0.0.1:1".parse().unwrap(), SignedDuration::from_secs(seconds))
        };
        assert_eq!(judge(-60).verdict, Verdict::Sound);
        assert_eq!(judge(3600).verdict, Verdict::Doubtful(Cause::Clock));
        assert_eq!(judge(-3601).verdict, Verdict::Faulty(Cause::Clock));
        assert!(judge(-3601).detail.starts_with("this host is 1h 1s behind 127.0.0.1:1"));
    }
}
