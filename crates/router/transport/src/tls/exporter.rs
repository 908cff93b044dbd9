//! The TLS exporter, from the moment that the responder has sent its Finished.
//!
//! RFC 8446 defines the exporter from then on, but rustls withholds it for another round trip. Its
//! key log hands the secret over in time, and nothing here writes it anywhere.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use pqntor_protocol::link;
use rustls::crypto::tls13::OkmBlock;
use rustls::{CommonState, KeyLog, Tls13CipherSuite};

/// Receives the exporter secret of one connection.
pub(super) struct SecretSlot(Mutex<Option<OkmBlock>>);

pub(super) struct Exporter {
    suite: &'static Tls13CipherSuite,
    secret: OkmBlock,
}

impl SecretSlot {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(None)))
    }

    /// Takes the secret out, if the handshake has come far enough.
    pub(super) fn exporter(&self, tls: &CommonState) -> Option<Exporter> {
        let suite = tls.negotiated_cipher_suite()?.tls13()?;
        Some(Exporter { suite, secret: self.0.lock().take()? })
    }
}

impl KeyLog for SecretSlot {
    fn will_log(&self, label: &str) -> bool {
        label == "EXPORTER_SECRET"
    }

    fn log(&self, label: &str, _client_random: &[u8], secret: &[u8]) {
        if self.will_log(label) {
            *self.0.lock() = Some(OkmBlock::new(secret));
        }
    }
}

impl fmt::Debug for SecretSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretSlot").finish_non_exhaustive()
    }
}

impl link::Exporter for Exporter {
    fn export(&self, label: &[u8], context: &[u8]) -> [u8; 32] {
        let mut derived = zeroize::Zeroizing::new(vec![0; self.secret.as_ref().len()]);
        self.expand_label(&self.secret, label, b"", &mut derived);
        let mut out = [0; 32];
        self.expand_label(&OkmBlock::new(&derived), b"exporter", context, &mut out);
        out
    }
}

impl Exporter {
    /// HKDF-Expand-Label, over the hash of `context`.
    fn expand_label(&self, secret: &OkmBlock, label: &[u8], context: &[u8], out: &mut [u8]) {
        const PREFIX: &[u8] = b"tls13 ";
        let context = self.suite.common.hash_provider.hash(context);
        let context = context.as_ref();
        let lengths = [0, out.len() as u8, (PREFIX.len() + label.len()) as u8];
        let info = [&lengths[..], PREFIX, label, &[context.len() as u8], context];
        let expander = self.suite.hkdf_provider.expander_for_okm(secret);
        expander.expand_slice(&info, out).expect("the output is at most one block");
    }
}
