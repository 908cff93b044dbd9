//! A running loopback network with an origin server, for benchmarks and tests.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use pqntor_clients::http::{self, Response};
use pqntor_clients::{self as clients, Controller, Host, Origin, socks};
use tokio::net::TcpStream;

use crate::{Error, Network, Plan};

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it ends the nodes and the server.
pub struct Testbed {
    pub network: Network,
    pub origin: Origin,
    /// The SOCKS port of the node named `client`.
    pub socks: SocketAddr,
}

impl Testbed {
    /// Returns once the client can carry traffic.
    pub async fn start(plan: Plan) -> Result<Self, Error> {
        let host = Host::loopback();
        let origin = Origin::start(host.listen((host.address(), 0).into())?)?;
        let mut network = Network::prepare(plan).await?;
        network.start(PATIENCE).await?;
        let socks = network.node("client")?.socks;
        let socks = socks.ok_or_else(|| Error::Invalid("the client has no SOCKS port".into()))?;
        Ok(Self { network, origin, socks })
    }

    /// Logs in at the client's control port.
    pub async fn controller(&self) -> Result<Controller, Error> {
        Ok(self.network.node("client")?.controller().await?)
    }

    /// A stream through the client to the origin.
    pub async fn connect(&self, credentials: Option<&str>) -> Result<TcpStream, clients::Error> {
        let origin = self.origin.address();
        let name = origin.ip().to_string();
        socks::connect(&Host::loopback(), self.socks, &name, origin.port(), credentials).await
    }

    /// Asks the origin for `len` bytes.
    pub async fn get(
        &self,
        len: u64,
        credentials: Option<&str>,
    ) -> Result<Response, clients::Error> {
        http::get(self.connect(credentials).await?, &self.origin.url(&format!("/bytes/{len}"))?)
            .await
    }

    /// Posts the bytes that [`Self::get`] would give, and gives the origin's hex digest of them.
    pub async fn post(&self, len: u64) -> Result<String, clients::Error> {
        let (stream, url) = (self.connect(None).await?, self.origin.url("/sha256")?);
        let digest = http::post_pattern(stream, &url, len).await?.bytes().await?;
        Ok(String::from_utf8_lossy(&digest).trim().into())
    }

    /// Downloads for this long, and gives the bytes that came.
    pub async fn download_for(&self, time: Duration) -> Result<u64, clients::Error> {
        let (start, mut bytes) = (Instant::now(), 0);
        let mut response = self.get(1 << 50, None).await?;
        while start.elapsed() < time {
            let chunk = response.chunk().await?;
            bytes += chunk
                .ok_or_else(|| clients::Error::Peer("the download ended early".into()))?
                .len() as u64;
        }
        Ok(bytes)
    }
}
