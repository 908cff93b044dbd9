use jiff::{SignedDuration, Timestamp};
use pqntor_directory::Lifetime;
use pqntor_handshake::OnionPublicKeys;
use pqntor_identity::{Ed25519Id, RsaId};

use super::*;

const EPOCH: Epoch =
    Epoch { period: Period { number: 42, minutes: 1_440 }, shared_random: [0x43; 32] };

fn hsdir(number: u8) -> Relay {
    let (address, keys) = (([192, 0, 2, number], 9001).into(), OnionPublicKeys::new([1; 32]));
    let relay = Relay::new("relay", RsaId([number; 20]), Ed25519Id([number; 32]), address, keys);
    Relay { flags: relay.flags | Flags::HS_DIR, ..relay }
}

fn directory(relays: impl IntoIterator<Item = Relay>) -> NetDir {
    let lifetime = Lifetime::starting(Timestamp::UNIX_EPOCH, SignedDuration::from_hours(1));
    NetDir::new(lifetime, relays.into_iter().collect())
}

fn numbers(relays: Vec<Arc<Relay>>) -> Vec<u8> {
    relays.iter().map(|relay| relay.rsa_id.0[0]).collect()
}

/// The values are those of tor's own test.
#[test]
fn places_are_where_tor_puts_them() {
    assert_eq!(
        hex::encode(descriptor_place(&[0x42; 32], 1, EPOCH.period)),
        "37e5cbbd56a22823714f18f1623ece5983a0d64c78495a8cfab854245e5f9a8a"
    );
    assert_eq!(
        hex::encode(relay_place(&[0x42; 32], EPOCH)),
        "db475361014a09965e7e5e4d4a25b8f8d4b8f16cb1d8a7e95eed50249cc1a2d5"
    );
}

#[test]
fn a_descriptor_goes_to_the_relays_behind_its_places_and_is_sought_only_there() {
    let ring = Ring::new(&directory((0..20).map(hsdir)), EPOCH);
    for key in (0..=255).map(|byte| [byte; 32]) {
        let (store, fetch) = (numbers(ring.store_at(&key)), numbers(ring.fetch_from(&key)));
        assert_eq!(store.iter().collect::<std::collections::BTreeSet<_>>().len(), 8);
        assert!(fetch.len() == 6 && fetch.iter().all(|relay| store.contains(relay)));

        let place = descriptor_place(&key, 1, EPOCH.period);
        let mut round: Vec<u8> = (0..20).collect();
        round.sort_by_key(|number| {
            let own = relay_place(&[*number; 32], EPOCH);
            (own < place, own)
        });
        assert_eq!(store[..4], round[..4]);
    }
}

#[test]
fn only_relays_with_the_flag_and_the_protocol_are_on_the_ring() {
    let unflagged = Relay { flags: Flags::RUNNING, ..hsdir(1) };
    let old = Relay { protocols: hsdir(2).protocols.without(Protocol::HS_DIR), ..hsdir(2) };
    let store = |relays| numbers(Ring::new(&directory(relays), EPOCH).store_at(&[0; 32]));
    assert_eq!(store(vec![unflagged.clone(), old.clone(), hsdir(3)]), [3]);
    assert!(store(vec![unflagged, old]).is_empty());
}

#[test]
fn the_consensus_sets_the_spread_within_bounds() {
    let netdir = directory((0..20).map(hsdir))
        .with_param("hsdir_n_replicas", 3)
        .with_param("hsdir_spread_store", 2)
        .with_param("hsdir_spread_fetch", -1);
    let ring = Ring::new(&netdir, EPOCH);
    assert_eq!((ring.store_at(&[0; 32]).len(), ring.fetch_from(&[0; 32]).len()), (6, 3));
}
