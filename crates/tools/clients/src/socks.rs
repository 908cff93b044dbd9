//! Opens TCP connections through a node's SOCKS port, and explains its refusals.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;

use crate::error::{Error, OnionFailure};
use crate::host::Host;

/// SOCKS5 gives the length of a name in one byte.
const MAX_NAME_LEN: usize = 255;

/// Keeps what the proxy says, since the library does not pass on the reply codes that tor has added.
struct Overheard<R> {
    reader: R,
    bytes: Vec<u8>,
}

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
    let is_onion = pqntor_onion::Host::is_onion(name);
    if is_onion && let Err(typo) = name.parse::<pqntor_onion::Host>() {
        return Err(Error::Invalid(typo.to_string()));
    }
    // Even an address goes as a name, as it does from `curl --socks5-hostname`.
    let target = TargetAddr::Domain(name.into(), port);
    let mut connection = host.connect(proxy).await?;
    let (reader, writer) = connection.split();
    let mut heard = Overheard { reader, bytes: Vec::new() };
    let stream = tokio::io::join(&mut heard, writer);
    let opened = match credentials {
        Some(both) => {
            Socks5Stream::connect_with_password_and_socket(stream, target, both, both).await
        }
        None => Socks5Stream::connect_with_socket(stream, target).await,
    };
    match (opened.map(drop), heard.bytes.last_chunk()) {
        (Ok(()), _) => Ok(connection),
        // The library stops reading after a refusal's first four bytes.
        (Err(_), Some(&[5, code @ 1..=255, 0, _])) if is_onion => {
            Err(Error::Onion(explain_onion(code)))
        }
        (Err(error), _) => Err(explain(error, proxy)),
    }
}

/// The codes from 0xF0 on are tor's own (its manual, `ExtendedErrors`).
fn explain_onion(code: u8) -> OnionFailure {
    match code {
        0x02 => OnionFailure::NotPostQuantum,
        0x05 => OnionFailure::Port,
        0xF0 => OnionFailure::NoDescriptor,
        0xF1 => OnionFailure::InvalidDescriptor,
        0xF2 => OnionFailure::Introduction,
        0xF3 => OnionFailure::Rendezvous,
        0xF4 => OnionFailure::NoClientKey,
        0xF5 => OnionFailure::WrongClientKey,
        0xF6 => OnionFailure::Address,
        0xF7 => OnionFailure::IntroductionTimeout,
        _ => OnionFailure::Unspecified,
    }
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

impl<R: AsyncRead + Unpin> AsyncRead for Overheard<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        self.bytes.extend(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn through(script: &[u8], credentials: Option<&str>) -> Result<Vec<u8>, Error> {
        ask_for("a.b", script, credentials).await
    }

    /// Connects through a proxy that says `script`, and returns what the proxy heard.
    async fn ask_for(
        name: &str,
        script: &[u8],
        credentials: Option<&str>,
    ) -> Result<Vec<u8>, Error> {
        let host = Host::loopback();
        let listener = host.listen((host.address(), 0).into())?;
        let client = connect(&host, listener.local_addr().unwrap(), name, 80, credentials);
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

    fn onion() -> String {
        pqntor_onion::ServiceKeys::from_seed(&[1; 32]).address().to_string()
    }

    #[tokio::test]
    async fn names_the_step_at_which_an_onion_service_failed() {
        for (code, expected) in [
            (0xF0, OnionFailure::NoDescriptor),
            (0xF5, OnionFailure::WrongClientKey),
            (0xF7, OnionFailure::IntroductionTimeout),
            (0x02, OnionFailure::NotPostQuantum),
            (0x04, OnionFailure::Unspecified),
        ] {
            let script = [5, 2, 1, 0, 5, code, 0, 1, 0, 0, 0, 0, 0, 0];
            let outcome = ask_for(&onion(), &script, Some("u")).await;
            assert!(matches!(outcome, Err(Error::Onion(failure)) if failure == expected), "{code}");
        }
        let rejected = ask_for(&onion(), b"\x05\x02\x01\x01", Some("u")).await;
        assert!(matches!(rejected, Err(Error::Socks("it refused the credentials"))));
    }

    #[tokio::test]
    async fn a_mistyped_onion_address_is_sent_nowhere() {
        let (host, name) = (Host::loopback(), &onion()[1..]);
        let closed = host.reserve((host.address(), 0).into()).unwrap();
        let outcome = connect(&host, closed.local_addr().unwrap(), name, 80, None).await;
        assert!(matches!(outcome, Err(Error::Invalid(why)) if why.contains("55 characters")));
    }
}
