//! One-pass onions through up to three relays.

use pqntor_handshake::one_pass::{ClientState, Hop, Received, wrap};
use pqntor_handshake::{Error, KeySeed, OnionSecretKeys, Suite};
use proptest::collection::vec;
use proptest::prelude::{any, proptest};
use proptest::sample::select;

use crate::{ID, flips, material, onion_keys, reference, rng, seeded};

const SUITES: &[Suite] = &[Suite::Hybrid, Suite::Pq512, Suite::Pq768, Suite::Pq1024];

fn onion(suite: Suite, relays: &[OnionSecretKeys], field: &[u8]) -> (ClientState, Vec<u8>) {
    let hop = |keys| Hop { id: &ID, keys, message: field, next_hop: field };
    let mut hops: Vec<_> = relays.iter().map(OnionSecretKeys::public).map(hop).collect();
    hops.last_mut().unwrap().next_hop = b"";
    wrap(suite, &hops, &mut rng(1)).unwrap()
}

/// The first relay's reply, and every relay's keys. Each relay echoes its CM.
fn travel(suite: Suite, relays: &[OnionSecretKeys], onion: Vec<u8>) -> (Vec<u8>, Vec<KeySeed>) {
    let layer = Received::new(suite, &ID, &relays[..1], onion).unwrap().open().unwrap();
    let reply = layer.responder.respond(&mut rng(2)).unwrap();
    assert_eq!(layer.forward.is_none(), relays.len() == 1);
    let (behind, mut seeds) = layer.forward.map_or_else(Default::default, |forward| {
        assert_eq!(forward.next_hop, layer.message);
        travel(suite, &relays[1..], forward.onion)
    });
    let (reply, seed) = reply.seal(&layer.message, &behind).unwrap();
    seeds.insert(0, seed);
    (reply, seeds)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_hop_agrees(suite in select(SUITES), count in 1..=3_u8, field in vec(any::<u8>(), 1..256)) {
        let relays: Vec<_> = (0..count).map(onion_keys).collect();
        let (state, onion) = onion(suite, &relays, &field);
        let (reply, seeds) = travel(suite, &relays, onion);
        let hops = state.finish(&reply).unwrap();
        assert!(hops.iter().all(|(message, _)| *message == field));
        assert!(hops.iter().map(|(_, seed)| material(seed)).eq(seeds.iter().map(material)));
    }

    /// A client can seal anything, so the parser behind the seal faces arbitrary bytes.
    #[test]
    fn a_layer_is_read_exactly_or_refused(plaintext in vec(0..4_u8, 0..8)) {
        let relay = reference::Relay::new(ID, &[1; 32]);
        let onion = relay.request(Suite::Pq512, 1, &plaintext, &[2; 96]).message;
        match Received::new(Suite::Pq512, &ID, [&onion_keys(1)], onion).unwrap().open() {
            Err(error) => assert_eq!(error, Error::Malformed),
            Ok(layer) => {
                let (next, inner) = layer.forward.map(|f| (f.next_hop, f.onion)).unwrap_or_default();
                assert_eq!(next.is_empty(), inner.is_empty());
                assert_eq!(reference::fields(&[&layer.message, &next], &inner), plaintext);
            }
        }
    }
}

#[test]
fn no_byte_is_unauthenticated() {
    let (suite, relays) = (Suite::Pq512, [1, 2, 3].map(onion_keys));
    let fresh = || onion(suite, &relays, b"field");
    let good = fresh().1;
    for bad in flips(&good).chain([[&good[..], &[0]].concat()]) {
        assert!(Received::new(suite, &ID, &relays[..1], bad).and_then(Received::open).is_err());
    }
    let good = travel(suite, &relays, good).0;
    for bad in flips(&good).chain([[&good[..], &[0]].concat()]) {
        assert!(fresh().0.finish(&bad).is_err());
    }
}

#[test]
fn a_guard_cannot_drop_change_or_add_to_the_replies_behind_it() {
    let (suite, relays) = (Suite::Hybrid, [1, 2].map(onion_keys));
    let finish = |change: fn(&mut Vec<u8>)| {
        let (state, onion) = onion(suite, &relays, b"field");
        let layer = Received::new(suite, &ID, &relays, onion).unwrap().open().unwrap();
        let mut behind = travel(suite, &relays[1..], layer.forward.unwrap().onion).0;
        change(&mut behind);
        let reply = layer.responder.respond(&mut rng(2)).unwrap().seal(b"", &behind).unwrap().0;
        state.finish(&reply).err()
    };
    assert_eq!(finish(|_| {}), None);
    assert_eq!(finish(Vec::clear), Some(Error::Malformed));
    assert_eq!(finish(|behind| behind[0] ^= 1), Some(Error::Authentication));
    assert_eq!(finish(|behind| behind.push(0)), Some(Error::Authentication));
}

#[test]
fn the_replay_tag_tells_onions_apart() {
    let keys = onion_keys(1);
    let tag = |seed| {
        let hop = Hop { id: &ID, keys: keys.public(), message: b"", next_hop: b"" };
        let onion = wrap(Suite::Hybrid, &[hop], &mut rng(seed)).unwrap().1;
        *Received::new(Suite::Hybrid, &ID, [&keys], onion).unwrap().replay_tag()
    };
    assert_eq!(tag(1), tag(1));
    assert_ne!(tag(1), tag(2));
}

#[test]
fn three_full_layers_pass_and_four_empty_ones_do_not() {
    let relays = [1, 2, 3].map(onion_keys);
    for &suite in SUITES {
        let (state, full) = onion(suite, &relays, &[7; 255]);
        state.finish(&travel(suite, &relays, full).0).unwrap();

        let relay = reference::Relay::new(ID, &[1; 32]);
        let layer = |inner: Vec<u8>, _| {
            let next = &b"n"[..inner.len().min(1)];
            relay.request(suite, 1, &reference::fields(&[b"", next], &inner), &[2; 128]).message
        };
        let receive = |depth| Received::new(suite, &ID, &relays, (0..depth).fold(vec![], layer));
        assert_eq!((receive(3).err(), receive(4).err()), (None, Some(Error::Malformed)));
    }
}

#[test]
fn wrap_refuses_what_it_cannot_carry() {
    let keys = onion_keys(1);
    let last = Hop { id: &ID, keys: keys.public(), message: b"", next_hop: b"" };
    let inner = Hop { next_hop: b"next", ..last };
    for (suite, hops) in [
        (Suite::Ntor, &[last][..]),
        (Suite::Unauth512, &[last]),
        (Suite::Hybrid, &[]),
        (Suite::Hybrid, &[inner, inner, inner, last]),
        (Suite::Hybrid, &[inner]),
        (Suite::Hybrid, &[last, last]),
        (Suite::Hybrid, &[Hop { message: &[0; 256], ..last }]),
    ] {
        assert!(matches!(wrap(suite, hops, &mut rng(1)), Err(Error::Unsupported(_))));
    }
}
