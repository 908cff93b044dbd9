//! SLH-DSA (FIPS 205), the standard form of SPHINCS+.

use std::marker::PhantomData;

use anyhow::anyhow;
use sha2::digest::typenum::Unsigned;
use slh_dsa::signature::{Signer, Verifier};
use slh_dsa::{ParameterSet, Signature, SigningKey, VerifyingKey};

use super::{KeyPair, Scheme};

pub struct SlhDsa<P>(PhantomData<fn() -> P>);

impl<P> SlhDsa<P> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<P: ParameterSet + 'static> Scheme for SlhDsa<P>
where
    SigningKey<P>: Send + Sync,
{
    fn lengths(&self) -> [usize; 3] {
        [P::VkLen::USIZE, P::SkLen::USIZE, P::SigLen::USIZE]
    }

    fn generate(&self) -> anyhow::Result<KeyPair> {
        let secret = SigningKey::<P>::new(&mut rand::rng());
        let public = secret.as_ref().to_bytes().to_vec();
        Ok(KeyPair::new(public, move |message| {
            Ok(secret.try_sign(message).map_err(|error| anyhow!("{error}"))?.to_bytes().to_vec())
        }))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let key = VerifyingKey::<P>::try_from(public_key);
        key.and_then(|key| key.verify(message, &Signature::try_from(signature)?)).is_ok()
    }
}
