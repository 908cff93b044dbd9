//! How one end tells the other of a relay: an introduction point, or a rendezvous point.

use pqntor_cell::create::NextHop;
use pqntor_cell::{Malformed, Reader};
use pqntor_directory::Relay;
use pqntor_identity::Ed25519Id;

/// A relay's addresses and identities, kept byte for byte as the peer wrote them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinkSpecifiers {
    bytes: Vec<u8>,
    next_hop: NextHop,
}

/// All that it takes to extend a circuit to a relay. It is the peer's word, not the directory's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contact {
    pub links: LinkSpecifiers,
    /// The relay's X25519 `ntor-onion-key`.
    pub onion_key: [u8; 32],
}

/// A relay at which a service waits for introductions, and the service's keys there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IntroPoint {
    pub relay: Contact,
    /// The name by which that relay knows the service's circuit.
    pub auth_key: Ed25519Id,
    /// The X25519 key to which a client encrypts its introduction.
    pub enc_key: [u8; 32],
}

impl LinkSpecifiers {
    /// Takes the specifiers, with their count, off the front of `reader`.
    pub fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let start = reader.rest();
        let next_hop = NextHop::read(reader)?;
        Ok(Self { bytes: start[..start.len() - reader.rest().len()].into(), next_hop })
    }

    /// The count and the specifiers, including those of kinds that we don't know.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn next_hop(&self) -> &NextHop {
        &self.next_hop
    }
}

impl From<&NextHop> for LinkSpecifiers {
    fn from(next_hop: &NextHop) -> Self {
        let bytes = next_hop.encode();
        Self::read(&mut Reader::new("link specifiers", &bytes)).expect("we read what we write")
    }
}

impl Contact {
    pub fn new(next_hop: &NextHop, onion_key: [u8; 32]) -> Self {
        Self { links: next_hop.into(), onion_key }
    }
}

impl From<&Relay> for Contact {
    fn from(relay: &Relay) -> Self {
        let (rsa_id, ed25519_id) = (relay.rsa_id.0, Some(relay.ed25519_id.0));
        let next_hop = NextHop { addresses: relay.addresses.clone(), rsa_id, ed25519_id };
        Self::new(&next_hop, *relay.onion_keys.ntor())
    }
}
