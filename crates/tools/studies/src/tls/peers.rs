//! A client and a server that speak one group and one signature scheme, and nothing else.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::certificates::Authority;
use super::groups::Group;
use super::schemes::Scheme;

pub const SERVER_NAME: &str = "localhost";

/// The certificates of one signature scheme.
#[derive(Clone)]
pub struct Credentials {
    pub scheme: &'static Scheme,
    /// What both sides trust.
    pub root: CertificateDer<'static>,
    pub server: Arc<CertifiedKey>,
    /// For mutual authentication.
    pub client: Option<Arc<CertifiedKey>>,
}

pub struct Peers {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

impl Credentials {
    pub fn new(scheme: &'static Scheme, mutual: bool) -> anyhow::Result<Self> {
        let authority = Authority::new(scheme)?;
        let server = authority.issue(SERVER_NAME)?;
        let client = mutual.then(|| authority.issue("client.localhost")).transpose()?;
        Ok(Self { scheme, root: authority.certificate, server, client })
    }
}

impl Peers {
    /// Every handshake is a full one: there are no tickets.
    pub fn new(group: Group, credentials: &Credentials) -> anyhow::Result<Self> {
        let provider = Arc::new(provider(group, credentials.scheme));
        let mut roots = RootCertStore::empty();
        roots.add(credentials.root.clone())?;
        let roots = Arc::new(roots);
        let presenting = |key: &Arc<CertifiedKey>| Arc::new(SingleCertAndKey::from(key.clone()));

        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let (mut client, server) = match &credentials.client {
            Some(key) => {
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
                let client = client.with_client_cert_resolver(presenting(key));
                (client, server.with_client_cert_verifier(verifier))
            }
            None => (client.with_no_client_auth(), server.with_no_client_auth()),
        };
        let mut server = server.with_cert_resolver(presenting(&credentials.server));
        client.resumption = Resumption::disabled();
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        Ok(Self { client: client.into(), server: server.into() })
    }
}

fn provider(group: Group, scheme: &'static Scheme) -> CryptoProvider {
    // rustls wants these lists to live for ever.
    let all: &[&dyn SignatureVerificationAlgorithm] = vec![scheme as _].leak();
    let mapping = vec![(scheme.code_point(), all)].leak();
    CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_256_GCM_SHA384],
        kx_groups: vec![group.exchange],
        signature_verification_algorithms: WebPkiSupportedAlgorithms { all, mapping },
        ..default_provider()
    }
}
