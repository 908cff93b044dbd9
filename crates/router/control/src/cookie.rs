//! The secret that lets local programs control a node, and the proofs of knowing it.

use aws_lc_rs::hmac;
use zeroize::ZeroizeOnDrop;

/// The contents of the cookie file.
#[derive(ZeroizeOnDrop)]
pub struct Cookie(pub [u8; 32]);

/// What each side sends in safe-cookie authentication.
pub struct Proofs {
    pub node: Vec<u8>,
    pub controller: Vec<u8>,
}

impl Cookie {
    pub fn proofs(&self, controller_nonce: &[u8], node_nonce: &[u8]) -> Proofs {
        let proof = |direction| {
            let label = format!("Tor safe cookie authentication {direction} hash");
            let mut mac =
                hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, label.as_bytes()));
            [&self.0, controller_nonce, node_nonce].into_iter().for_each(|part| mac.update(part));
            mac.sign().as_ref().to_vec()
        };
        Proofs { node: proof("server-to-controller"), controller: proof("controller-to-server") }
    }
}
