//! The in-circuit upgrade.

use pqntor_handshake::upgrade::{Answer, Offer, answer, answer_service};
use pqntor_handshake::*;

use crate::{ID, flips, material, onion_keys, put_out_of_range, rng};

/// A finished first handshake, with every later random choice fixed.
struct Hop {
    size: MlKem,
    keys: [OnionSecretKeys; 2],
    client: KeySeed,
    relay: KeySeed,
}

impl Hop {
    fn new(size: MlKem, suite: Suite, cm: &[u8]) -> Self {
        let (rng, keys) = (&mut rng(1), [1, 2].map(onion_keys));
        let (state, request) = client_create(suite, &ID, keys[1].public(), cm, rng).unwrap();
        let (reply, relay) =
            server_reply(suite, &ID, &keys, &request, rng, |_| Some(vec![])).unwrap();
        Self { size, keys, client: client_finish(state, &reply).unwrap().1, relay }
    }

    fn offer(&self) -> Offer {
        Offer::new(self.size, &mut rng(2)).unwrap()
    }

    fn answer(&self, offer: &[u8]) -> Result<Answer, Error> {
        answer(self.size, &self.client, self.keys[1].public(), offer, &mut rng(3))
    }

    fn confirm(&self, answer: &[u8]) -> Result<([u8; 32], KeySeed), Error> {
        self.offer().confirm(&self.relay, &self.keys, answer)
    }
}

#[test]
fn both_sides_agree_on_new_keys() {
    for size in MlKem::ALL {
        let hop = Hop::new(size, Suite::Ntor, b"");
        let answer = hop.answer(hop.offer().message()).unwrap();
        let (tag, seed) = hop.confirm(&answer.message).unwrap();
        answer.confirmation.verify(&tag).unwrap();
        assert_eq!(material(&answer.seed), material(&seed));
        assert_ne!(material(&seed), material(&hop.relay));
    }
}

#[test]
fn a_flipped_bit_or_a_wrong_length_in_any_message_is_refused() {
    fn spoilt(good: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        flips(good).chain([vec![], good[1..].to_vec(), [good, &[0]].concat()])
    }
    let hop = Hop::new(MlKem::K512, Suite::Ntor, b"");
    let offer = hop.offer();
    for bad in spoilt(offer.message()) {
        assert!(hop.answer(&bad).and_then(|answer| hop.confirm(&answer.message)).is_err());
    }
    let answer = || hop.answer(offer.message()).unwrap();
    for bad in spoilt(&answer().message) {
        assert!(hop.confirm(&bad).is_err());
    }
    for bad in spoilt(&hop.confirm(&answer().message).unwrap().0) {
        assert_eq!(answer().confirmation.verify(&bad), Err(Error::Authentication));
    }
}

#[test]
fn the_clients_own_tag_is_no_confirmation() {
    let hop = Hop::new(MlKem::K768, Suite::Ntor, b"");
    let answer = hop.answer(hop.offer().message()).unwrap();
    assert!(answer.confirmation.verify(answer.message.last_chunk::<32>().unwrap()).is_err());
}

/// Someone who has broken X25519 can rewrite CM and leave the ntor-v3 keys as they are.
#[test]
fn a_rewritten_first_handshake_is_noticed() {
    let [sent, seen] = [b"sent", b"seen"].map(|cm| Hop::new(MlKem::K768, Suite::Ntor, cm));
    assert_eq!(material(&sent.client), material(&seen.relay));
    let answer = sent.answer(seen.offer().message()).unwrap();
    assert_eq!(seen.confirm(&answer.message).unwrap_err(), Error::Authentication);
}

#[test]
fn an_out_of_range_offer_is_refused() {
    let hop = Hop::new(MlKem::K768, Suite::Ntor, b"");
    let mut offer = hop.offer().message().to_vec();
    put_out_of_range(&mut offer);
    assert_eq!(hop.answer(&offer).unwrap_err(), Error::InvalidKey);
}

#[test]
fn only_ntor_is_upgraded() {
    let hop = Hop::new(MlKem::K768, Suite::Hybrid, b"");
    assert!(matches!(hop.answer(hop.offer().message()), Err(Error::Unsupported(_))));
}

#[test]
fn a_relays_hop_and_a_rendezvous_do_not_take_each_others_upgrade() {
    let (hop, service) =
        (Hop::new(MlKem::K768, Suite::Ntor, b""), ServiceSecretKey::from_seed(&[1; 32]));
    let rendezvous = KeySeed::from_rendezvous(&[2; 32], &[3; 32]);
    let offer = hop.offer().message().to_vec();
    let to_service = |old| answer_service(old, &service.public(), &offer, &mut rng(3));
    let message = to_service(&rendezvous).unwrap().message;
    assert!(hop.offer().confirm_as_service(&rendezvous, &service, &message).is_ok());

    let small = Offer::new(MlKem::K512, &mut rng(2)).unwrap();
    for refusal in [
        to_service(&hop.client).unwrap_err(),
        answer(hop.size, &rendezvous, hop.keys[1].public(), &offer, &mut rng(3)).unwrap_err(),
        hop.offer().confirm_as_service(&hop.relay, &service, &message).unwrap_err(),
        hop.offer().confirm(&rendezvous, &hop.keys, &message).unwrap_err(),
        small.confirm_as_service(&rendezvous, &service, &message).unwrap_err(),
    ] {
        assert!(matches!(refusal, Error::Unsupported(_)), "{refusal}");
    }
}

#[test]
fn a_services_key_is_checked_when_it_is_read() {
    let key = ServiceSecretKey::from_seed(&[1; 32]).public();
    let mut bytes = key.as_bytes().to_vec();
    assert!(ServicePublicKey::from_bytes(&bytes[1..]).is_err());
    assert_eq!(ServicePublicKey::from_bytes(&bytes), Ok(key));
    put_out_of_range(&mut bytes);
    assert_eq!(ServicePublicKey::from_bytes(&bytes), Err(Error::InvalidKey));
}
