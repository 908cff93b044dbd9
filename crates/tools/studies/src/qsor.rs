//! The `qsor` study: layered onions for each KEM, and the router's one-pass build beside them.

mod chain;
mod layers;
mod one_pass;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use aws_lc_rs::rsa::KeySize;
use pqntor_handshake::Suite;
use pqntor_report::{Axis, Chart, Column, Mark, Page, Table, row};
use serde::Serialize;

use self::chain::{Chain, HOPS, Onion};
use self::layers::{Envelope, Layers, NodeKeys};
use self::one_pass::OnePass;
use crate::kems::{self, KeyPair};
use crate::schedule::{Budget, Contender, Effort, Progress, interleave};
use crate::study::{Study, headed};
use crate::timing::{Stopwatch, Timing};

/// The paper's lattice KEMs, with ML-KEM for its Kyber.
pub const LATTICES: [&str; 3] = [kems::ML_KEM_512, kems::NEWHOPE, kems::NTRU];
const RSA: &str = "RSA-2048";
const MESSAGE_LEN: usize = 32;
/// The paper's unit: a whole Tor cell, with no room for a header.
const PACKET_LEN: usize = 512;

#[derive(Serialize)]
pub struct Onions {
    pub rows: Vec<Row>,
}

/// Times are medians.
#[derive(Serialize)]
pub struct Row {
    pub protocol: &'static str,
    pub kem: String,
    pub wrap_us: f64,
    pub peel_us: f64,
    pub build_us: f64,
    pub bytes: usize,
    pub packets: usize,
    pub reply_bytes: usize,
    pub round_trip_us: f64,
    pub build: Timing,
}

struct Entrant {
    protocol: &'static str,
    kem: String,
    chain: Chain,
    /// Wrap, peel, build and round trip.
    watches: [Stopwatch; 4],
    bytes: [usize; 2],
}

impl Onions {
    pub fn run(effort: Effort) -> anyhow::Result<Self> {
        let mut all = entrants(effort)?;
        let budget = effort.pick(Budget::millis(150, 6), Budget::millis(1500, 30));
        interleave(Self::NAME, &mut all, budget)?;
        Ok(Self { rows: all.iter().map(Entrant::row).collect::<anyhow::Result<_>>()? })
    }

    fn table(&self) -> Table {
        let text = ["Protocol", "KEM"].map(Column::text);
        let times = ["Wrap µs", "Peel µs", "Build µs", "With sockets µs"];
        let numbers = times.into_iter().chain(["Bytes", "Packets", "Reply bytes"]);
        let columns = text.into_iter().chain(numbers.map(|heading| Column::number(heading, 0)));
        let caption = "Median times to wrap three layers, to peel one, and for all the computing \
                       of a build. The onion is counted as it leaves the client, in packets of \
                       512 bytes.";
        let mut table = Table::new("qsor", caption, columns.collect::<Vec<_>>()).grouped();
        for one in &self.rows {
            let times = row![one.wrap_us, one.peel_us, one.build_us, one.round_trip_us];
            let sizes = row![one.bytes, one.packets, one.reply_bytes];
            table.push([row![one.protocol, &one.kem], times, sizes].concat());
        }
        table
    }
}

impl Study for Onions {
    const NAME: &str = "qsor";
    const TITLE: &str = "QSOR's onions";

    fn summary(&self) -> String {
        headed([("Onions of three layers; medians", self.table())])
    }

    fn add_to(&self, page: &mut Page) {
        page.paragraph(
            "A client wraps a message of 32 bytes, three nodes peel it over TCP on loopback, and it \
             must arrive unchanged. SO carries each layer's key under RSA-2048 and QSO under a \
             post-quantum KEM. HSO uses the XOR of one key of each kind. The thesis's nested \
             hybrid encrypts the KEM's ciphertext with RSA. None of these has forward secrecy: \
             whoever later learns the nodes' keys can read a recorded onion.",
        );
        page.paragraph(
            "The router's one-pass build travels the same way, but also agrees on fresh keys with \
             each node. That costs it an ephemeral key in each layer, and a reply.",
        );
        page.table(&self.table());
        let series = ["SO", "QSO", "HSO", "HSO-nested", "one-pass"];
        let mut times = Chart::new(Axis::logarithmic("Median build (µs)")).series(series);
        let mut sizes = Chart::new(Axis::linear("Packets of 512 bytes")).series(series);
        for Row { protocol, kem, build, packets, .. } in &self.rows {
            times.add(kem, protocol, Mark::Interval(build.median()));
            sizes.add(kem, protocol, Mark::Bar(*packets as f64));
        }
        page.figure("qsor-times", "The computing that a build takes.", &times.to_svg());
        page.figure("qsor-sizes", "The onion as it leaves the client.", &sizes.to_svg());
    }

    fn named_rows(&self) -> Vec<(String, &impl Serialize)> {
        self.rows.iter().map(|row| (format!("{} {}", row.protocol, row.kem), row)).collect()
    }
}

/// In the order of the table.
fn entrants(effort: Effort) -> anyhow::Result<Vec<Entrant>> {
    let post_quantum = kems::ALL.iter().map(|kem| kem.label).filter(|label| label.level.is_some());
    let keys = post_quantum.map(|label| Ok((label.name, node_keys(label.name)?)));
    let (keys, rsa) = (keys.collect::<anyhow::Result<Vec<_>>>()?, node_keys(RSA)?);
    let mut all = Vec::new();
    let mut add = |protocol, kem: &str, node: &dyn Fn(usize) -> NodeKeys| {
        Entrant::new(protocol, kem, Layers(std::array::from_fn(node))).map(|one| all.push(one))
    };

    add("SO", RSA, &|hop| NodeKeys::Single(rsa[hop].clone()))?;
    for (kem, keys) in &keys {
        add("QSO", kem, &|hop| NodeKeys::Single(keys[hop].clone()))?;
    }
    for (kem, keys) in &keys {
        add("HSO", kem, &|hop| NodeKeys::Parallel(rsa[hop].clone(), keys[hop].clone()))?;
    }
    // The thesis takes a modulus that holds the whole ciphertext. Such keys are slow to make.
    for &size in effort.pick(&[KeySize::Rsa2048][..], &[KeySize::Rsa2048, KeySize::Rsa8192]) {
        let name = format!("RSA-{}", 8 * size.len());
        let mut progress = Progress::new(&format!("qsor, {name} keys"), HOPS);
        let envelopes = for_each_node(|| {
            progress.step("");
            Envelope::generate(size)
        })?;
        for (kem, keys) in keys.iter().filter(|(kem, _)| LATTICES.contains(kem)) {
            let node = |hop: usize| NodeKeys::Nested(keys[hop].clone(), envelopes[hop].clone());
            add("HSO-nested", &format!("{kem} + {name}"), &node)?;
        }
    }
    for suite in [Suite::Pq512, Suite::Pq768, Suite::Pq1024, Suite::Hybrid] {
        all.push(Entrant::new("one-pass", suite.name(), OnePass::new(suite))?);
    }
    Ok(all)
}

fn node_keys(kem: &str) -> anyhow::Result<[Arc<KeyPair>; HOPS]> {
    for_each_node(|| Ok(kems::named(kem).key_pair()?))
}

fn for_each_node<T>(mut make: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<[Arc<T>; HOPS]> {
    Ok([make()?, make()?, make()?].map(Arc::new))
}

impl Entrant {
    fn new(protocol: &'static str, kem: &str, onion: impl Onion + 'static) -> anyhow::Result<Self> {
        let mut chain = Chain::start(Arc::new(onion))?;
        // The first onion opens the links.
        chain.send(&[0; MESSAGE_LEN])?;
        Ok(Self { protocol, kem: kem.into(), chain, watches: Default::default(), bytes: [0; 2] })
    }

    fn row(&self) -> anyhow::Result<Row> {
        let [wrap, peel, build, round_trip] = self.watches.each_ref().map(Stopwatch::timing);
        let (build, [bytes, reply_bytes]) = (build?, self.bytes);
        Ok(Row {
            protocol: self.protocol,
            kem: self.kem.clone(),
            wrap_us: wrap?.median_us,
            peel_us: peel?.median_us,
            build_us: build.median_us,
            bytes,
            packets: bytes.div_ceil(PACKET_LEN),
            reply_bytes,
            round_trip_us: round_trip?.median_us,
            build,
        })
    }
}

impl Contender for Entrant {
    fn name(&self) -> String {
        format!("{} {}", self.protocol, self.kem)
    }

    fn round(&mut self) -> anyhow::Result<()> {
        let journey = self.chain.send(&rand::random::<[u8; MESSAGE_LEN]>())?;
        let [wrap, peel, build, round_trip] = &mut self.watches;
        wrap.record(journey.wrap);
        journey.peels.into_iter().for_each(|time| peel.record(time));
        build.record(journey.build);
        round_trip.record(journey.round_trip);
        self.bytes = [journey.bytes, journey.reply_bytes];
        Ok(())
    }
}
