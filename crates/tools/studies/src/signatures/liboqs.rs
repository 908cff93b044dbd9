//! ML-DSA and Falcon from liboqs.

use oqs::sig::{Algorithm, Sig};

use super::{KeyPair, Scheme};

pub struct Liboqs(&'static Sig);

impl Liboqs {
    pub fn new(algorithm: Algorithm) -> Self {
        oqs::init();
        Self(Box::leak(Box::new(Sig::new(algorithm).expect("its feature is enabled"))))
    }
}

impl Scheme for Liboqs {
    fn lengths(&self) -> [usize; 3] {
        [self.0.length_public_key(), self.0.length_secret_key(), self.0.length_signature()]
    }

    fn generate(&self) -> anyhow::Result<KeyPair> {
        let (scheme, (public, secret)) = (self.0, self.0.keypair()?);
        let sign = move |message: &[u8]| Ok(scheme.sign(message, &secret)?.into_vec());
        Ok(KeyPair::new(public.into_vec(), sign))
    }

    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let parsed = self.0.public_key_from_bytes(public_key);
        let parsed = parsed.zip(self.0.signature_from_bytes(signature));
        parsed.is_some_and(|(key, signature)| self.0.verify(message, signature, key).is_ok())
    }
}
