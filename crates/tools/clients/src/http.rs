//! One HTTP/1.1 request over a stream that the caller has opened.
//!
//! Ready-made HTTP clients dial and pool connections themselves. The lab has to choose each
//! connection's namespace and circuit, and to time its opening apart from the request.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{HOST, HeaderMap};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::Error;
use crate::pattern::Pattern;

/// An `http` or `https` URL. Without a scheme it is `http`.
#[derive(Clone, Debug)]
pub struct Url(Uri);

/// A response whose body has yet to be read. Dropping it closes the stream.
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    _connection: JoinSet<hyper::Result<()>>,
}

/// What a request can travel over.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Returns once the response's head has arrived. For an `https` URL, [`secure`] the stream first.
pub async fn get(stream: impl Stream, url: &Url) -> Result<Response, Error> {
    send(stream, Method::GET, url, Full::default()).await
}

/// Wraps a stream in TLS to the URL's host, whose certificate the system's roots must vouch for.
pub async fn secure<S: Stream>(stream: S, url: &Url) -> Result<impl Stream + use<S>, Error> {
    let host = url.host().to_owned();
    let name = ServerName::try_from(host.clone());
    let name = name.map_err(|error| Error::Invalid(error.to_string()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the default provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    let secured = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    secured.map_err(|cause| Error::Tls { host, cause })
}

/// As [`get`], with a body.
pub async fn post(stream: impl Stream, url: &Url, body: Bytes) -> Result<Response, Error> {
    send(stream, Method::POST, url, Full::new(body)).await
}

/// Posts what the origin's `/bytes/N` returns, without holding it in memory.
pub async fn post_pattern(stream: impl Stream, url: &Url, length: u64) -> Result<Response, Error> {
    send(stream, Method::POST, url, Pattern::new(length)).await
}

impl Response {
    /// The next part of the body. A body that is cut short ends in an error.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.body.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The whole body.
    pub async fn bytes(self) -> Result<Bytes, Error> {
        Ok(self.body.collect().await?.to_bytes())
    }
}

impl Url {
    /// The name or address, without the brackets around an IPv6 address.
    pub fn host(&self) -> &str {
        self.0.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 })
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    fn authority(&self) -> &str {
        self.0.authority().map_or("", |authority| authority.as_str())
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |why: &str| Err(Error::Invalid(why.into()));
        let text = text.trim();
        let has_scheme = text.split('/').next().is_some_and(|start| start.ends_with(':'));
        let url = match format!("{}{text}", if has_scheme { "" } else { "http://" }).parse() {
            Ok(uri) => Self(uri),
            Err(error) => return invalid(&format!("this is not a URL ({error})")),
        };
        let names_port = url.0.host().is_some_and(|host| host != url.authority());
        match url.0.scheme_str() {
            _ if url.host().is_empty() => invalid("the URL names no host"),
            _ if url.authority().contains('@') => invalid("a user name in a URL is not supported"),
            _ if names_port && url.0.port().is_none() => invalid("a port is a number up to 65535"),
            Some("http" | "https") => Ok(url),
            _ => invalid("only http and https URLs are supported"),
        }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

async fn send<B>(stream: impl Stream, method: Method, url: &Url, body: B) -> Result<Response, Error>
where
    B: Body<Data = Bytes, Error = std::convert::Infallible> + Send + Unpin + 'static,
{
    let query = url.0.query().map(|query| format!("?{query}")).unwrap_or_default();
    let request = Request::builder()
        .method(method)
        .uri(format!("{}{query}", url.0.path()))
        .header(HOST, url.authority())
        .body(body)
        .map_err(|error| Error::Invalid(error.to_string()))?;
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut connection = JoinSet::new();
    connection.spawn(driver);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok(Response { status: head.status, headers: head.headers, body, _connection: connection })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn reads_urls_as_people_type_them() {
        for (text, host, port) in [
            ("example.org", "example.org", 80),
            ("example.org:81/?next=http://a/", "example.org", 81),
            (" HTTPS://example.org/a#b ", "example.org", 443),
            ("http://[::1]:8080/", "::1", 8080),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((url.host(), url.port()), (host, port), "{text}");
        }
        for wrong in ["", "ftp://a/", "http://a:99999/", "http://me@a/", "http:///a", "a b"] {
            assert!(wrong.parse::<Url>().is_err(), "{wrong}");
        }
    }

    #[tokio::test]
    async fn a_short_body_is_an_error() {
        let (near, mut far) = tokio::io::duplex(1024);
        tokio::spawn(async move {
            far.read_u8().await.unwrap();
            far.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort").await.unwrap();
        });
        let response = get(near, &"a".parse().unwrap()).await.unwrap();
        assert!(matches!(response.bytes().await, Err(Error::Http(_))));
    }
}
