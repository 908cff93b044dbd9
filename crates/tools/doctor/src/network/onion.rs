//! Says at which step a visit to an onion address fails.
//!
//! A visitor fetches the service's *descriptor*, which lists its introduction points. Through one of
//! those it sends an *introduction*, which names a relay at which the two meet: the *rendezvous*.
//! Only then does it ask for a *port*, which the service passes on to a server of its own.

use std::net::SocketAddr;

use pqntor_clients::http::Url;
use pqntor_clients::{self as clients, Controller, Host, OnionFailure, VisitReport, socks};

use super::{Cause, Finding};
use crate::Error;

/// In the order of a visit, and named as the control port names them.
const STEPS: [&str; 4] = ["descriptor", "introduction", "rendezvous", PORT];
pub(super) const PORT: &str = "port";

/// A port of an onion address.
#[derive(Clone)]
pub struct Destination {
    pub(super) host: pqntor_onion::Host,
    pub(super) port: u16,
}

impl Destination {
    /// `None` if the URL's host is no onion address, and an error if it is a mistyped one.
    pub fn of(url: &Url) -> Result<Option<Self>, Error> {
        if !pqntor_onion::Host::is_onion(url.host()) {
            return Ok(None);
        }
        let host = url.host().parse::<pqntor_onion::Host>();
        let host = host.map_err(|typo| Error::Invalid(typo.to_string()))?;
        Ok(Some(Self { host, port: url.port() }))
    }

    /// Connects and hangs up. Credentials of its own get it a rendezvous of its own.
    pub(super) async fn knock(&self, proxy: SocketAddr) -> Result<(), clients::Error> {
        let credentials = format!("doctor-{:x}", rand::random::<u64>());
        socks::connect(&Host::loopback(), proxy, &self.name(), self.port, Some(&credentials))
            .await
            .map(drop)
    }

    /// Visits through the client that `controller` controls.
    pub(super) async fn visit(&self, controller: &mut Controller) -> Result<Vec<Finding>, Error> {
        let listeners = controller.get_info("net/listeners/socks").await?;
        let proxy = listeners.split(' ').find_map(|it| it.trim_matches('"').parse().ok());
        let proxy = proxy.ok_or_else(|| {
            Error::Invalid("that node has no SocksPort; name a client with --control".into())
        })?;
        let outcome = self.knock(proxy).await;
        Ok(self.judge(&outcome, controller.visit(&self.name()).await?))
    }

    /// A finding for each step up to the one that failed.
    pub(super) fn judge(
        &self,
        outcome: &Result<(), clients::Error>,
        report: VisitReport,
    ) -> Vec<Finding> {
        let VisitReport { step, error: said, protection } = report;
        let passed = |step: &&str| Finding::sound(step, self.success(step, protection.as_deref()));
        let Err(error) = outcome else { return STEPS.iter().map(passed).collect() };
        let Some(failed) = STEPS.iter().position(|known| step.as_deref() == Some(known)) else {
            return vec![Finding::faulty("client", Cause::Unreachable, error)];
        };
        let mut findings: Vec<_> = STEPS[..failed].iter().map(passed).collect();
        let detail = said.unwrap_or_else(|| error.to_string());
        findings.push(Finding::faulty(STEPS[failed], cause_of(error), detail));
        findings
    }

    fn name(&self) -> String {
        format!("{}{}", if self.host.demands_pq { "pq." } else { "" }, self.host.address)
    }

    fn success(&self, step: &str, protection: Option<&str>) -> String {
        match step {
            "descriptor" => format!("{} has a valid one", self.host.address),
            "introduction" => "an introduction point passed the request on".into(),
            "rendezvous" => match protection {
                Some(protection) => format!("the service came, and the circuit is {protection}"),
                None => "the service came".into(),
            },
            _ => format!("port {} takes connections", self.port),
        }
    }
}

fn cause_of(error: &clients::Error) -> Cause {
    use OnionFailure as Failure;

    match error {
        clients::Error::Onion(Failure::InvalidDescriptor | Failure::WrongClientKey) => {
            Cause::WrongKey
        }
        clients::Error::Onion(Failure::NoClientKey | Failure::NotPostQuantum) => Cause::Policy,
        _ => Cause::Unreachable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Verdict;

    fn verdicts(failure: OnionFailure, step: Option<&str>) -> Vec<(String, Verdict)> {
        let address = pqntor_onion::ServiceKeys::from_seed(&[1; 32]).address();
        let destination =
            Destination { host: pqntor_onion::Host { address, demands_pq: false }, port: 80 };
        let report = VisitReport { step: step.map(Into::into), error: None, protection: None };
        let findings = destination.judge(&Err(clients::Error::Onion(failure)), report);
        findings.into_iter().map(|finding| (finding.subject, finding.verdict)).collect()
    }

    #[test]
    fn the_steps_before_a_failure_are_sound_and_those_after_it_are_not_judged() {
        assert_eq!(
            verdicts(OnionFailure::Introduction, Some("introduction")),
            [
                ("descriptor".into(), Verdict::Sound),
                ("introduction".into(), Verdict::Faulty(Cause::Unreachable))
            ]
        );
        assert_eq!(
            verdicts(OnionFailure::WrongClientKey, Some("descriptor")),
            [("descriptor".into(), Verdict::Faulty(Cause::WrongKey))]
        );
    }

    #[test]
    fn a_failure_at_no_known_step_vouches_for_none() {
        let faulty = ("client".into(), Verdict::Faulty(Cause::Unreachable));
        assert_eq!(verdicts(OnionFailure::Unspecified, None), [faulty]);
    }
}
