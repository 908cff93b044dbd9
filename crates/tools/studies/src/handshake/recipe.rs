//! The handshake of “PQ-NTOR in Space-Air-Ground Integrated Networks” (5.2.1), straight on liboqs.
//!
//! It is the baseline for `unauth512`. Note that [`Recipe::reply`] needs no secret.

use anyhow::{Context, anyhow, ensure};
use hkdf::Hkdf;
use hkdf::hmac::{Hmac, KeyInit, Mac};
use oqs::kem::{Algorithm, Kem, SecretKey};
use sha2::{Digest, Sha256};

const HASH_LEN: usize = 32;

/// k1, k2 and k3.
pub type Keys = [u8; 3 * HASH_LEN];

pub struct Recipe(Kem);

impl Recipe {
    pub fn new() -> anyhow::Result<Self> {
        oqs::init();
        Ok(Self(Kem::new(Algorithm::MlKem512)?))
    }

    pub fn create(&self, relay_id: &[u8]) -> anyhow::Result<(SecretKey, Vec<u8>)> {
        let (public, secret) = self.0.keypair()?;
        Ok((secret, [public.as_ref(), &binding(relay_id, public.as_ref())].concat()))
    }

    pub fn reply(&self, relay_id: &[u8], onionskin: &[u8]) -> anyhow::Result<(Vec<u8>, Keys)> {
        let (public, hash) = onionskin.split_last_chunk().context("the onionskin is short")?;
        ensure!(*hash == binding(relay_id, public), "the onionskin is for another relay");
        let public = self.0.public_key_from_bytes(public).context("the onionskin is malformed")?;
        let (ciphertext, secret) = self.0.encapsulate(public)?;
        let (keys, tag) = derive(secret.as_ref(), relay_id)?;
        Ok(([ciphertext.as_ref(), &tag.finalize().into_bytes()].concat(), keys))
    }

    pub fn finish(&self, relay_id: &[u8], key: &SecretKey, reply: &[u8]) -> anyhow::Result<Keys> {
        let (ciphertext, sent) =
            reply.split_last_chunk::<HASH_LEN>().context("the reply is short")?;
        let ciphertext =
            self.0.ciphertext_from_bytes(ciphertext).context("the reply is malformed")?;
        let (keys, tag) = derive(self.0.decapsulate(key, ciphertext)?.as_ref(), relay_id)?;
        tag.verify_slice(sent).map(|()| keys).map_err(|_| anyhow!("the reply's tag is wrong"))
    }
}

fn binding(relay_id: &[u8], public_key: &[u8]) -> [u8; HASH_LEN] {
    Sha256::new_with_prefix(relay_id).chain_update(public_key).finalize().into()
}

/// The paper leaves `info` and `server_info` open. They are short here, in the baseline's favour.
fn derive(secret: &[u8], relay_id: &[u8]) -> anyhow::Result<(Keys, Hmac<Sha256>)> {
    let mut keys = [0; size_of::<Keys>()];
    Hkdf::<Sha256>::new(None, secret).expand(b"pq-ntor", &mut keys)?;
    Ok((keys, Hmac::new_from_slice(&keys[HASH_LEN..2 * HASH_LEN])?.chain_update(relay_id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_on_keys_and_makes_the_papers_two_checks() {
        let recipe = Recipe::new().unwrap();
        let (key, onionskin) = recipe.create(b"relay").unwrap();
        assert!(recipe.reply(b"other", &onionskin).is_err());
        let (mut reply, keys) = recipe.reply(b"relay", &onionskin).unwrap();
        assert_eq!((onionskin.len(), reply.len()), (800 + 32, 768 + 32));
        assert_eq!(recipe.finish(b"relay", &key, &reply).unwrap(), keys);
        reply[0] ^= 1;
        assert!(recipe.finish(b"relay", &key, &reply).is_err());
    }
}
