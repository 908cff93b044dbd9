//! The router's one-pass build as an onion for the same three nodes.

use pqntor_handshake::one_pass::{self, Hop, Received};
use pqntor_handshake::{KeySeed, OnionSecretKeys, Suite};

use super::chain::{HOPS, Onion, Peeled, Wrapped};

pub struct OnePass {
    suite: Suite,
    nodes: [([u8; 32], OnionSecretKeys); HOPS],
}

impl OnePass {
    pub fn new(suite: Suite) -> Self {
        let node = |_| (rand::random(), OnionSecretKeys::generate(&mut rand::rng()));
        Self { suite, nodes: std::array::from_fn(node) }
    }
}

impl Onion for OnePass {
    fn wrap(&self, next: [&[u8]; HOPS], message: &[u8]) -> anyhow::Result<Wrapped> {
        let hops: [_; HOPS] = std::array::from_fn(|hop| {
            let ((id, keys), next_hop) = (&self.nodes[hop], next[hop]);
            let message = if next_hop.is_empty() { message } else { &[] };
            Hop { id, keys: keys.public(), message, next_hop }
        });
        let (state, onion) = one_pass::wrap(self.suite, &hops, &mut rand::rng())?;
        let finish =
            |reply: &[u8]| Ok(state.finish(reply)?.iter().flat_map(|hop| key(&hop.1)).collect());
        Ok(Wrapped { onion, finish: Box::new(finish) })
    }

    fn peel(&self, hop: usize, onion: Vec<u8>) -> anyhow::Result<Peeled> {
        let (id, keys) = &self.nodes[hop];
        let layer = Received::new(self.suite, id, [keys], onion)?.open()?;
        let (next, inner) = match layer.forward {
            Some(forward) => (Some(forward.next_hop[..].try_into()?), forward.onion),
            None => (None, layer.message),
        };
        let answer = |behind: &[u8]| {
            let (reply, seed) = layer.responder.respond(&mut rand::rng())?.seal(&[], behind)?;
            Ok((reply, key(&seed).to_vec()))
        };
        Ok(Peeled { next, inner, answer: Box::new(answer) })
    }
}

fn key(seed: &KeySeed) -> [u8; 32] {
    let mut key = [0; 32];
    seed.fill(&mut key);
    key
}
