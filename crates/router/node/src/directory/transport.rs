//! What the directory service needs from the router.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

use pqntor_directory::{Descriptor, Relay};
use pqntor_identity::{Ed25519Id, PqId, RsaId};
use tokio::io::{AsyncRead, AsyncWrite};

/// Reaches relays at their ORPorts. The caller applies time-outs.
pub trait Transport: Send + Sync + 'static {
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    /// Opens a BEGIN_DIR stream on a one-hop circuit. It may return before the relay has answered.
    fn open(&self, peer: &Peer) -> impl Future<Output = io::Result<Self::Stream>> + Send;

    /// Completes a new link handshake, in which the relay must prove each of the identities.
    fn probe(&self, peer: &Peer) -> impl Future<Output = io::Result<()>> + Send;
}

/// A relay's ORPorts, with as many of its identities as are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub addresses: Vec<SocketAddr>,
    pub rsa_id: RsaId,
    pub ed25519_id: Option<Ed25519Id>,
    pub pq_id: Option<PqId>,
}

impl From<&Relay> for Peer {
    fn from(Relay { addresses, rsa_id, ed25519_id, pq_id, .. }: &Relay) -> Self {
        let ed25519_id = Some(*ed25519_id);
        Self { addresses: addresses.clone(), rsa_id: *rsa_id, ed25519_id, pq_id: *pq_id }
    }
}

impl From<&Descriptor> for Peer {
    fn from(Descriptor { addresses, rsa_id, ed25519_id, pq_id, .. }: &Descriptor) -> Self {
        let ed25519_id = Some(*ed25519_id);
        Self { addresses: addresses.clone(), rsa_id: *rsa_id, ed25519_id, pq_id: *pq_id }
    }
}

/// A [`Transport`] without its type.
pub(super) type Dialer = Arc<dyn Dial>;

pub(super) trait Dial: Send + Sync {
    fn open<'a>(&'a self, peer: &'a Peer) -> Pending<'a, Box<dyn Stream>>;
    fn probe<'a>(&'a self, peer: &'a Peer) -> Pending<'a, ()>;
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

type Pending<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

impl<T: Transport> Dial for T {
    fn open<'a>(&'a self, peer: &'a Peer) -> Pending<'a, Box<dyn Stream>> {
        Box::pin(async { Ok(Box::new(Transport::open(self, peer).await?) as Box<dyn Stream>) })
    }

    fn probe<'a>(&'a self, peer: &'a Peer) -> Pending<'a, ()> {
        Box::pin(Transport::probe(self, peer))
    }
}
