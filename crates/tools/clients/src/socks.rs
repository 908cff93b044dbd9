//! Opens TCP connections through a node's SOCKS port, and explains its refusals.

use std::net::SocketAddr;

use tokio::net::TcpStream;
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;

use crate::{Error, Host};

/// SOCKS5 gives the length of a name in one byte.
const MAX_NAME_LEN: usize = 255;

/// Opens a stream to `name` and `port` through a proxy on `host`. The proxy resolves the name.
///
/// This returns on the proxy's reply, which a node sends once the circuit's last relay (the exit)
/// has connected. Nothing past that reply is read.
///
/// A node checks no `credentials`. It only keeps streams with different ones on different circuits.
pub async fn connect(
    host: &Host,
    proxy: SocketAddr,
    name: &str,
    port: u16,
    credentials: Option<&str>,
) -> Result<TcpStream, Error> {
    if name.len() > MAX_NAME_LEN {
        return Err(Error::Invalid("SOCKS carries names of at most 255 bytes".into()));
    }
    // Even an address goes as a name, as it does from `curl --socks5-hostname`.
    let target = TargetAddr::Domain(name.into(), port);
    let stream = host.connect(proxy).await?;
    let opened = match credentials {
        Some(both) => {
            Socks5Stream::connect_with_password_and_socket(stream, target, both, both).await
        }
        None => Socks5Stream::connect_with_socket(stream, target).await,
    };
    opened.map(Socks5Stream::into_inner).map_err(|error| explain(error, proxy))
}

/// Says what a reply code means when it comes from an onion router.
fn explain(error: tokio_socks::Error, proxy: SocketAddr) -> Error {
    use tokio_socks::Error as Socks;

    Error::Socks(match error {
        Socks::GeneralSocksServerFailure => {
            "general failure; its log, or `pqntor doctor -f TORRC`, says why"
        }
        Socks::ConnectionNotAllowedByRuleset => "the exit's policy forbids this destination",
        Socks::NetworkUnreachable => "the network is unreachable",
        Socks::HostUnreachable => "the host is unreachable, or its name does not resolve",
        Socks::ConnectionRefused => "the connection was refused",
        Socks::TtlExpired => "it timed out",
        Socks::CommandNotSupported | Socks::AddressTypeNotSupported => {
            "it does not support this kind of request"
        }
        Socks::PasswordAuthFailure(_) => "it refused the credentials",
        Socks::AuthorizationRequired | Socks::NoAcceptableAuthMethods => {
            "it wants another kind of authentication"
        }
        // The library reports a reply code that it does not know under this name too.
        Socks::UnknownAuthMethod => "it gave a code that SOCKS5 does not define; its log says why",
        Socks::InvalidAuthValues(_) => {
            return Error::Invalid("SOCKS carries credentials of 1 to 255 bytes".into());
        }
        Socks::Io(cause) => return Error::Io { action: "talk to the SOCKS proxy".into(), cause },
        _ => return Error::Peer(format!("{proxy} does not answer as a SOCKS5 proxy does")),
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Connects through a proxy that says `script`, and returns what the proxy heard.
    async fn through(script: &[u8], credentials: Option<&str>) -> Result<Vec<u8>, Error> {
        let host = Host::loopback();
        let listener = host.listen((host.address(), 0).into())?;
        let client = connect(&host, listener.local_addr().unwrap(), "a.b", 80, credentials);
        let proxy = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(script).await.unwrap();
            stream
        };
        let (client, mut proxy) = tokio::join!(client, proxy);
        let mut client = client?;
        assert_eq!(client.read_u8().await.unwrap(), b'!', "the stream begins after the reply");
        drop(client);
        let mut heard = Vec::new();
        proxy.read_to_end(&mut heard).await.unwrap();
        Ok(heard)
    }

    #[tokio::test]
    async fn sends_the_name_and_the_credentials() {
        let heard = through(b"\x05\x02\x01\0\x05\0\0\x01\0\0\0\0\0\0!", Some("u")).await.unwrap();
        assert_eq!(heard, b"\x05\x02\0\x02\x01\x01u\x01u\x05\x01\0\x03\x03a.b\0\x50");
    }

    #[tokio::test]
    async fn explains_refusals_and_strangers() {
        let refused = through(b"\x05\0\x05\x05\0\x01\0\0\0\0\0\0", None).await;
        assert!(matches!(refused, Err(Error::Socks("the connection was refused"))));
        assert!(matches!(through(b"HTTP/1.1 400", None).await, Err(Error::Peer(_))));
        let rejected = through(b"\x05\x02\x01\x01", Some("u")).await;
        assert!(matches!(rejected, Err(Error::Socks("it refused the credentials"))));
        assert!(matches!(through(b"", Some("")).await, Err(Error::Invalid(_))));
    }
}
