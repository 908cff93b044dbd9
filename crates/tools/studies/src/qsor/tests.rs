//! Sends onions down the chain, whole and damaged.

use super::chain::{Peeled, Wrapped};
use super::*;

/// Flips a bit of what one node passes on.
struct Damaged {
    onion: Arc<dyn Onion>,
    after_hop: usize,
}

impl Onion for Damaged {
    fn wrap(&self, next: [&[u8]; HOPS], message: &[u8]) -> anyhow::Result<Wrapped> {
        self.onion.wrap(next, message)
    }

    fn peel(&self, hop: usize, onion: Vec<u8>) -> anyhow::Result<Peeled> {
        let mut peeled = self.onion.peel(hop, onion)?;
        peeled.inner[9] ^= u8::from(hop == self.after_hop);
        Ok(peeled)
    }
}

#[test]
fn an_onion_is_its_three_headers_and_little_else() {
    let headers = [
        ("SO RSA-2048", 256),
        ("QSO ML-KEM-512", 768),
        ("QSO NewHope-512-CCA", 1120),
        ("HSO NTRU-HPS-2048-509", 256 + 699),
        ("HSO-nested ML-KEM-512 + RSA-2048", 5 * 256),
    ];
    let mut all = entrants(Effort::Quick).unwrap();
    for (name, header) in headers {
        let entrant = all.iter_mut().find(|entrant| entrant.name() == name).unwrap();
        entrant.round().unwrap();
        let bytes = HOPS * (header + 6 + 16) + MESSAGE_LEN;
        let row = entrant.row().unwrap();
        assert_eq!((row.bytes, row.packets), (bytes, bytes.div_ceil(512)), "{name}");
    }
}

#[test]
fn damage_on_the_way_is_noticed() {
    let keys = node_keys(kems::ML_KEM_512).unwrap();
    let qso: Arc<dyn Onion> = Arc::new(Layers(keys.map(NodeKeys::Single)));
    for onion in [qso, Arc::new(OnePass::new(Suite::Hybrid))] {
        for (after_hop, fault) in ["node 2", "node 3", "another message"].iter().enumerate() {
            let damaged = Arc::new(Damaged { onion: onion.clone(), after_hop });
            let error = Chain::start(damaged).unwrap().send(&[7; MESSAGE_LEN]).err().unwrap();
            assert!(error.to_string().starts_with(fault), "{error:#}");
        }
    }
}

#[test]
fn no_part_of_an_onion_peels() {
    let layers = Layers(node_keys(kems::NEWHOPE).unwrap().map(NodeKeys::Single));
    let onion = layers.wrap([&[1; 6], &[2; 6], &[]], b"hello").unwrap().onion;
    for len in (0..onion.len()).step_by(37) {
        assert!(layers.peel(0, onion[..len].to_vec()).is_err());
    }
    assert!(layers.peel(1, onion.clone()).is_err());
    assert_eq!(layers.peel(0, onion).unwrap().next, Some([1; 6]));
}
