//! The client's side of SOCKS5.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::error::Trying;
use crate::{Error, Host};

/// Opens a stream to `name` and `port` through a proxy on `host`. The proxy resolves the name.
///
/// Streams with different `credentials` get different circuits.
pub async fn connect(
    host: &Host,
    proxy: SocketAddr,
    name: &str,
    port: u16,
    credentials: Option<&str>,
) -> Result<TcpStream, Error> {
    let method = if credentials.is_some() { 2 } else { 0 };
    let request = [&[5, 1, 0, 3], &*counted(name)?, &port.to_be_bytes()].concat();
    let mut stream = host.connect(proxy).await?;
    let stranger = || Error::Peer(format!("{proxy} does not answer as a SOCKS5 proxy does"));

    if exchange(&mut stream, &[5, 1, method], 2).await? != [5, method] {
        return Err(stranger());
    }
    if let Some(credentials) = credentials {
        let field = counted(credentials)?;
        if exchange(&mut stream, &[&[1], &*field, &*field].concat(), 2).await? != [1, 0] {
            return Err(Error::Socks("it refused the credentials"));
        }
    }
    // The fifth byte begins the bound address, and tells a name's length.
    let address_left = match exchange(&mut stream, &request, 5).await?[..] {
        [5, 0, _, 1, _] => 3,
        [5, 0, _, 4, _] => 15,
        [5, 0, _, 3, length] => length.into(),
        [5, code @ 1..=255, ..] => return Err(Error::Socks(meaning(code))),
        _ => return Err(stranger()),
    };
    exchange(&mut stream, &[], address_left + 2).await?;
    Ok(stream)
}

fn meaning(code: u8) -> &'static str {
    match code {
        2 => "the exit's policy forbids this destination",
        3 => "the network is unreachable",
        4 => "the host is unreachable, or its name does not resolve",
        5 => "the connection was refused",
        6 => "it timed out",
        7 | 8 => "it does not support this kind of request",
        _ => "general failure; its log, or `pqntor doctor -f TORRC`, says why",
    }
}

fn counted(text: &str) -> Result<Vec<u8>, Error> {
    let length = u8::try_from(text.len())
        .map_err(|_| Error::Invalid("SOCKS carries names of at most 255 bytes".into()))?;
    Ok([&[length], text.as_bytes()].concat())
}

async fn exchange(stream: &mut TcpStream, send: &[u8], length: usize) -> Result<Vec<u8>, Error> {
    let action = || "talk to the SOCKS proxy".into();
    let mut answer = vec![0; length];
    stream.write_all(send).await.trying(action)?;
    stream.read_exact(&mut answer).await.trying(action)?;
    Ok(answer)
}

#[cfg(test)]
mod tests {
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
        assert_eq!(heard, b"\x05\x01\x02\x01\x01u\x01u\x05\x01\0\x03\x03a.b\0\x50");
    }

    #[tokio::test]
    async fn explains_refusals_and_strangers() {
        let refused = through(b"\x05\0\x05\x05\0\x01\0\0\0\0\0\0", None).await;
        assert!(matches!(refused, Err(Error::Socks("the connection was refused"))));
        assert!(matches!(through(b"HTTP/1.1 400", None).await, Err(Error::Peer(_))));
    }
}
