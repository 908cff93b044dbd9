//! Which of a visitor's streams are let through, and to where.

use pqntor_paths::Protection;
use rand::Rng;
use rand::seq::IteratorRandom;

use super::options::{Options, Target};

/// Watches the streams of one circuit.
#[derive(Default)]
pub struct Gate {
    /// The circuit has no post-quantum keys.
    is_classical: bool,
    /// A closed port that the visitor has asked for.
    tried: Option<u16>,
}

/// What becomes of a request for a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    Connect(&'a Target),
    /// With the name under which the refusal is counted.
    EndStream(&'static str),
    CloseCircuit(&'static str),
}

impl Gate {
    pub fn new(protection: Protection) -> Self {
        Self { is_classical: protection == Protection::Classical, tried: None }
    }

    /// Judges a request for `port`, on a circuit that already carries `open` streams.
    pub fn judge<'a>(
        &mut self,
        options: &'a Options,
        port: u16,
        open: usize,
        rng: &mut impl Rng,
    ) -> Verdict<'a> {
        // The option may have been set since the introduction.
        if options.is_pq_only && self.is_classical {
            return Verdict::EndStream("onion_classical");
        }
        if options.max_streams != 0 && open >= options.max_streams.into() {
            return match options.closes_at_max_streams {
                true => Verdict::CloseCircuit("onion_streams"),
                false => Verdict::EndStream("onion_streams"),
            };
        }
        // As in tor, several lines for one port share its streams.
        if let Some(found) = options.ports.iter().filter(|it| it.number == port).choose(rng) {
            return Verdict::Connect(&found.target);
        }
        // One closed port is a browser that tries HTTPS first. A second is a scan.
        match options.allows_unknown_ports || *self.tried.get_or_insert(port) == port {
            true => Verdict::EndStream("onion_port"),
            false => Verdict::CloseCircuit("onion_port"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::super::options::Port;
    use super::Verdict::*;
    use super::*;

    #[test]
    fn a_classical_visitor_gets_no_more_streams_once_the_service_is_pq_only() {
        let (strict, rng) = (Options { is_pq_only: true, ..web() }, &mut StdRng::seed_from_u64(1));
        let mut classical = Gate::new(Protection::Classical);
        assert!(matches!(classical.judge(&web(), 80, 0, rng), Connect(_)));
        assert_eq!(classical.judge(&strict, 80, 0, rng), EndStream("onion_classical"));
        assert!(matches!(
            Gate::new(Protection::PqEncrypted).judge(&strict, 80, 0, rng),
            Connect(_)
        ));
    }

    fn web() -> Options {
        Options { ports: vec![Port::parse("80", Some("8080")).unwrap()], ..Options::default() }
    }

    #[test]
    fn a_scan_of_ports_costs_circuits_unless_it_is_allowed() {
        let rng = &mut StdRng::seed_from_u64(1);
        let (mut gate, options) = (Gate::default(), web());
        assert_eq!(
            [443, 443, 80, 22].map(|port| gate.judge(&options, port, 0, rng)),
            [
                EndStream("onion_port"),
                EndStream("onion_port"),
                Connect(&options.ports[0].target),
                CloseCircuit("onion_port")
            ]
        );
        let lenient = Options { allows_unknown_ports: true, ..web() };
        assert_eq!(gate.judge(&lenient, 22, 0, rng), EndStream("onion_port"));
    }

    #[test]
    fn a_circuit_carries_no_more_streams_than_allowed() {
        let (mut gate, rng) = (Gate::default(), &mut StdRng::seed_from_u64(1));
        let mut options = Options { max_streams: 2, ..web() };
        assert!(matches!(gate.judge(&options, 80, 1, rng), Connect(_)));
        assert_eq!(gate.judge(&options, 80, 2, rng), EndStream("onion_streams"));
        options.closes_at_max_streams = true;
        assert_eq!(gate.judge(&options, 80, 2, rng), CloseCircuit("onion_streams"));
    }

    #[test]
    fn the_lines_for_one_port_share_its_streams() {
        let (mut options, rng) = (web(), &mut StdRng::seed_from_u64(1));
        options.ports.push(Port::parse("80", Some("8081")).unwrap());
        let verdicts: Vec<_> =
            (0..20).map(|_| Gate::default().judge(&options, 80, 0, rng)).collect();
        assert!(options.ports.iter().all(|port| verdicts.contains(&Connect(&port.target))));
    }
}
