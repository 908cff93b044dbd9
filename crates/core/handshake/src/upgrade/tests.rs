//! Attackers who have broken X25519, and so hold the hop's ntor-v3 seed.

use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::*;
use crate::{Suite, client_create, server_reply};

const SIZE: MlKem = MlKem::K768;

struct Recording {
    onion: OnionSecretKeys,
    old: KeySeed,
    offer: Offer,
    answer: Answer,
}

impl Recording {
    fn new(rng: &mut ChaCha8Rng) -> Self {
        let (id, onion) = ([9; 32], OnionSecretKeys::generate(rng));
        let (_, request) = client_create(Suite::Ntor, &id, onion.public(), b"", rng).unwrap();
        let (_, old) =
            server_reply(Suite::Ntor, &id, [&onion], &request, rng, |_| Some(vec![])).unwrap();
        let offer = Offer::new(SIZE, rng).unwrap();
        let answer = answer(SIZE, &old, onion.public(), offer.message(), rng).unwrap();
        Self { onion, old, offer, answer }
    }

    /// Whether these secret keys, with the old seed and all that was sent, give the new keys.
    fn opens_with(&self, onion: &dyn DecapsulationKey, esk: &dyn DecapsulationKey) -> bool {
        let body = &self.answer.message[..answer_len(SIZE) - 32];
        let (cs, ce) = body[32..].split_at(SIZE.ciphertext_len());
        let (ss, se) = (onion.decapsulate(cs).unwrap(), esk.decapsulate(ce).unwrap());
        let key = derive(SIZE, classical(&self.old).unwrap(), &self.offer.epk, body, [&ss, &se]);
        let (mut guess, mut real) = ([0; 32], [0; 32]);
        KeySeed(Seed::Pq(key)).fill(&mut guess);
        self.answer.seed.fill(&mut real);
        guess == real
    }
}

#[test]
fn the_x25519_secrets_and_the_onion_keys_do_not_give_the_new_keys() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let recording = Recording::new(rng);
    let onion = &*recording.onion.kem_pair(SIZE).secret;
    assert!(recording.opens_with(onion, &*recording.offer.esk));
    assert!(!recording.opens_with(onion, onion));
    assert!(!recording.opens_with(onion, &*Offer::new(SIZE, rng).unwrap().esk));
}

#[test]
fn making_the_offer_without_the_onion_key_does_not_give_the_new_keys() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let (recording, fake) = (Recording::new(rng), OnionSecretKeys::generate(rng));
    assert!(!recording.opens_with(&*fake.kem_pair(SIZE).secret, &*recording.offer.esk));
}
