//! Makes a finished ntor-v3 hop post-quantum, with messages inside the circuit.
//!
//! The relay sends an [`Offer`], the client its [`answer`], and the relay the tag from
//! [`Offer::confirm`], which the client checks with [`Confirmation::verify`].
//!
//! The client may send under the new keys at once. Only the holder of the ML-KEM onion key can
//! read that, but it is known to be forward-secret only when the confirmation has arrived.
//!
//! A rendezvous with an onion service is upgraded in the same way, with the service in the relay's
//! place: see [`answer_service`] and [`Offer::confirm_as_service`].

use rand_core::CryptoRng;
use sha2::{Digest, Sha256};

use crate::kdf::{Prk, Seed, verify};
use crate::kem_traits::DecapsulationKey;
use crate::keys::{KemPair, KemPublic};
use crate::pqntor::grow;
use crate::secret::Secret;
use crate::{Error, KeySeed, MlKem, OnionPublicKeys, OnionSecretKeys};
use crate::{ServicePublicKey, ServiceSecretKey};

/// A relay that has offered an ephemeral key. It can be made ahead of need, and serves one hop.
pub struct Offer {
    size: MlKem,
    epk: Vec<u8>,
    esk: Box<dyn DecapsulationKey>,
}

/// The client's side of an upgrade.
#[non_exhaustive]
pub struct Answer {
    /// To send to the relay, under the old keys.
    pub message: Vec<u8>,
    /// The hop's new keys.
    pub seed: KeySeed,
    /// Until this is verified, the relay is authenticated only classically.
    pub confirmation: Confirmation,
}

/// The tag that the relay owes the client.
#[must_use = "the relay is not authenticated until this is verified"]
pub struct Confirmation(Secret);

/// Encapsulates to the offered key and to the relay's onion key of the same size.
///
/// `old` is the result of the hop's `ntor` handshake.
pub fn answer(
    size: MlKem,
    old: &KeySeed,
    keys: &OnionPublicKeys,
    offer: &[u8],
    rng: &mut dyn CryptoRng,
) -> Result<Answer, Error> {
    encapsulate(size, classical(old)?, keys.kem_key(size)?, offer, rng)
}

/// Encapsulates to the offered key and to an onion service's key.
///
/// `old` comes from [`KeySeed::from_rendezvous`].
pub fn answer_service(
    old: &KeySeed,
    key: &ServicePublicKey,
    offer: &[u8],
    rng: &mut dyn CryptoRng,
) -> Result<Answer, Error> {
    encapsulate(ServicePublicKey::SIZE, rendezvous(old)?, &key.0, offer, rng)
}

fn encapsulate(
    size: MlKem,
    old: Classical,
    onion: &KemPublic,
    offer: &[u8],
    rng: &mut dyn CryptoRng,
) -> Result<Answer, Error> {
    let kem = size.kem();
    kem.validate(offer)?;
    let mut message = Vec::with_capacity(answer_len(size));
    message.extend_from_slice(&onion.digest);
    let ss = onion.unpacked(kem)?.encapsulate(rng, grow(&mut message, size.ciphertext_len()))?;
    let se = kem.encapsulate(offer, rng, grow(&mut message, size.ciphertext_len()))?;
    let key = derive(size, old, offer, &message, [&ss, &se]);
    key.expand(b"client", grow(&mut message, 32));
    let confirmation = Confirmation(key.secret(b"relay"));
    Ok(Answer { message, seed: KeySeed(Seed::Pq(key)), confirmation })
}

impl Offer {
    /// Makes the ephemeral key.
    pub fn new(size: MlKem, rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        let mut epk = vec![0; size.public_key_len()];
        let esk = size.kem().generate(rng, &mut epk)?;
        Ok(Self { size, epk, esk })
    }

    /// What to send to the client.
    pub fn message(&self) -> &[u8] {
        &self.epk
    }

    /// Checks the client's answer. Returns the tag to send back, and the hop's new keys.
    pub fn confirm<'k>(
        self,
        old: &KeySeed,
        keys: impl IntoIterator<Item = &'k OnionSecretKeys>,
        answer: &[u8],
    ) -> Result<([u8; 32], KeySeed), Error> {
        let size = self.size;
        self.decapsulate(classical(old)?, keys.into_iter().map(|keys| keys.kem_pair(size)), answer)
    }

    /// [`Self::confirm`] for an onion service, whose offer has the size [`ServicePublicKey::SIZE`].
    pub fn confirm_as_service(
        self,
        old: &KeySeed,
        key: &ServiceSecretKey,
        answer: &[u8],
    ) -> Result<([u8; 32], KeySeed), Error> {
        if self.size != ServicePublicKey::SIZE {
            return Err(Error::Unsupported("an onion service offers ML-KEM-768"));
        }
        self.decapsulate(rendezvous(old)?, [&*key.0].into_iter(), answer)
    }

    fn decapsulate<'k>(
        self,
        old: Classical,
        mut pairs: impl Iterator<Item = &'k KemPair>,
        answer: &[u8],
    ) -> Result<([u8; 32], KeySeed), Error> {
        if answer.len() != answer_len(self.size) {
            return Err(Error::Malformed);
        }
        let (body, tag) = answer.split_at(answer.len() - 32);
        let (key_id, ciphertexts) = body.split_at(32);
        let (cs, ce) = ciphertexts.split_at(self.size.ciphertext_len());
        let onion =
            pairs.find(|pair| pair.public.digest == key_id).ok_or(Error::UnknownOnionKey)?;
        let (ss, se) = (onion.secret.decapsulate(cs)?, self.esk.decapsulate(ce)?);
        let key = derive(self.size, old, &self.epk, body, [&ss, &se]);
        verify(key.secret(b"client").as_ref(), tag)?;
        Ok((*key.secret(b"relay").expose(), KeySeed(Seed::Pq(key))))
    }
}

impl Confirmation {
    /// Succeeds if the relay holds the ML-KEM onion key and saw the same messages.
    pub fn verify(self, tag: &[u8]) -> Result<(), Error> {
        verify(self.0.as_ref(), tag)
    }
}

opaque_debug!(Offer, Answer, Confirmation);

fn answer_len(size: MlKem) -> usize {
    32 + 2 * size.ciphertext_len() + 32
}

/// What an upgrade takes over from the handshake before it.
#[derive(Clone, Copy)]
struct Classical<'a> {
    key_seed: &'a Secret,
    transcript: &'a Secret,
}

fn classical(seed: &KeySeed) -> Result<Classical<'_>, Error> {
    let Seed::NtorV3(seed) = &seed.0 else {
        return Err(Error::Unsupported("only an ntor-v3 hop can be upgraded"));
    };
    Ok(Classical { key_seed: &seed.key_seed, transcript: &seed.transcript })
}

fn rendezvous(seed: &KeySeed) -> Result<Classical<'_>, Error> {
    let Seed::Rendezvous(seed) = &seed.0 else {
        return Err(Error::Unsupported("a service's key upgrades only a rendezvous"));
    };
    Ok(Classical { key_seed: &seed.key_seed, transcript: &seed.transcript })
}

fn derive(size: MlKem, old: Classical, epk: &[u8], body: &[u8], [ss, se]: [&Secret; 2]) -> Prk {
    let transcript = Sha256::new_with_prefix(b"pqntor-1 upgrade")
        .chain_update(size.size().to_be_bytes())
        .chain_update(old.transcript)
        .chain_update(epk)
        .chain_update(body)
        .finalize();
    Prk::extract(&transcript, [old.key_seed, ss, se])
}

#[cfg(test)]
mod tests;
