//! Cross-certificates, by which a relay's RSA, X25519 and TAP keys vouch for its identity.

use curve25519_dalek::MontgomeryPoint;
use jiff::Timestamp;
use sha2::{Digest, Sha256, Sha512};
use zeroize::Zeroizing;

use crate::cert::{check_expiry, decode_hours, encode_hours};
use crate::{
    CertKind, Ed25519Cert, Ed25519Id, Ed25519KeyPair, Error, RsaId, RsaKeyPair, RsaPublicKey,
};

/// The RSA identity's statement that an Ed25519 identity speaks for it (cert-spec, section 2.3).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RsaCrossCert(Vec<u8>);

/// A descriptor's `ntor-onion-key-crosscert`: proof that the relay holds its X25519 onion key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NtorCrossCert {
    /// The sign of the Edwards point, which the X25519 public key leaves open.
    pub sign_bit: bool,
    pub cert: Ed25519Cert,
}

/// Makes a descriptor's `onion-key-crosscert`: proof that the relay holds its TAP key.
pub fn sign_tap_crosscert(tap: &RsaKeyPair, rsa: &RsaId, ed25519: &Ed25519Id) -> Vec<u8> {
    tap.sign(&[&rsa.0[..], &ed25519.0].concat())
}

pub fn verify_tap_crosscert(
    tap: &RsaPublicKey,
    rsa: &RsaId,
    ed25519: &Ed25519Id,
    signature: &[u8],
) -> Result<(), Error> {
    tap.verify(&[&rsa.0[..], &ed25519.0].concat(), signature)
        .map_err(|_| Error::BadSignature("TAP key cross-certificate"))
}

impl RsaCrossCert {
    const NAME: &str = "RSA cross-certificate";
    const SIGNED_LEN: usize = 36;

    /// `rsa` is a relay identity: the format has no room for a signature of 2,048 bits.
    pub fn new(rsa: &RsaKeyPair, ed25519: &Ed25519Id, expires: Timestamp) -> Self {
        let mut bytes = [&ed25519.0[..], &encode_hours(expires)].concat();
        let signature = rsa.sign(&Self::digest(&bytes));
        bytes.push(signature.len().try_into().expect("an identity key has 1,024 bits"));
        bytes.extend(signature);
        Self(bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        match bytes.get(Self::SIGNED_LEN..) {
            Some([len, signature @ ..]) if usize::from(*len) == signature.len() => {
                Ok(Self(bytes.to_vec()))
            }
            _ => Err(Error::Malformed(Self::NAME)),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn verify(
        &self,
        rsa: &RsaPublicKey,
        ed25519: &Ed25519Id,
        now: Timestamp,
    ) -> Result<(), Error> {
        let (signed, rest) = self.0.split_at(Self::SIGNED_LEN);
        let (subject, hours) = signed.split_last_chunk().ok_or(Error::Malformed(Self::NAME))?;
        if subject != ed25519.0 {
            return Err(Error::WrongSubject(Self::NAME));
        }
        rsa.verify(&Self::digest(signed), &rest[1..])
            .map_err(|_| Error::BadSignature(Self::NAME))?;
        check_expiry(Self::NAME, decode_hours(*hours), now)
    }

    fn digest(signed: &[u8]) -> [u8; 32] {
        let prefix = Sha256::new_with_prefix(b"Tor TLS RSA/Ed25519 cross-certificate");
        prefix.chain_update(signed).finalize().into()
    }
}

impl NtorCrossCert {
    /// Signs with the Ed25519 key that shares its scalar with `x25519_secret` (dir-spec,
    /// appendix C).
    pub fn new(x25519_secret: &[u8; 32], identity: &Ed25519Id, expires: Timestamp) -> Self {
        let nonce_key = Sha512::new_with_prefix(x25519_secret)
            .chain_update(b"Derive high part of ed25519 key from curve25519 key\0")
            .finalize();
        let nonce_key = Zeroizing::new(<[u8; 64]>::from(nonce_key));
        let mut expanded = Zeroizing::new([0; 64]);
        expanded[..32].copy_from_slice(x25519_secret);
        expanded[32..].copy_from_slice(&nonce_key[..32]);
        let signer = Ed25519KeyPair::from_expanded(&expanded);
        Self {
            sign_bit: signer.id().0[31] >> 7 == 1,
            cert: Ed25519Cert::new(CertKind::NtorCross, &identity.0, expires, &signer),
        }
    }

    pub fn verify(
        &self,
        x25519_public: &[u8; 32],
        identity: &Ed25519Id,
        now: Timestamp,
    ) -> Result<(), Error> {
        let point = MontgomeryPoint(*x25519_public)
            .to_edwards(self.sign_bit.into())
            .filter(|point| !point.is_small_order())
            .ok_or(Error::Malformed("X25519 onion key"))?;
        let signer = Ed25519Id(point.compress().to_bytes());
        if self.cert.verify(CertKind::NtorCross, &signer, now)? != identity.0 {
            return Err(Error::WrongSubject(CertKind::NtorCross.name()));
        }
        Ok(())
    }
}
