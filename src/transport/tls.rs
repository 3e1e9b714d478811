//! The TLS settings, the handshake, and a remedy for each way that it fails.

use super::network::Socket;
use super::verifier::{Roots, SYSTEM_ROOTS, Verifier};
use std::io;
use std::sync::{Arc, LazyLock};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::client::ResolvesClientCert;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};

// ring is deprecated for its lack of post-quantum key exchange. We keep it because aws-lc is a far
// larger C build, which every install from source and every cross-build would need.
#[allow(deprecated)]
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| ring::default_provider().into());

pub struct Tls {
    roots: Option<Arc<Roots>>,
    verifies: bool,
    identity: Option<Arc<dyn ResolvesClientCert>>,
    server_name: Option<String>,
}

fn certificates(setting: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("{setting} holds no PEM certificate; pass the file's contents"))
}

fn private_roots(pem: &str) -> Result<Arc<Roots>, String> {
    Roots::new(certificates("ca", pem)?).map_err(|error| format!("ca is not usable: {error}"))
}

fn identity((cert, key): (String, String)) -> Result<Arc<dyn ResolvesClientCert>, String> {
    let chain = certificates("cert", &cert)?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| "key holds no PEM private key; pass the file's contents")?;
    let signer = PROVIDER.key_provider.load_private_key(key);
    let signer = signer.map_err(|error| format!("key is not usable: {error}"))?;
    let certified = CertifiedKey::new(chain, signer);
    Ok(Arc::new(SingleCertAndKey::from(certified)))
}

impl Tls {
    /// Parses the PEM texts now, so that a bad one is an error at construction.
    pub fn new(
        ca: Option<String>,
        cert_and_key: Option<(String, String)>,
        server_name: Option<String>,
        verifies: bool,
    ) -> Result<Self, String> {
        Ok(Self {
            roots: ca.as_deref().map(private_roots).transpose()?,
            identity: cert_and_key.map(identity).transpose()?,
            server_name,
            verifies,
        })
    }

    /// The certificate must name one of `hosts`, and the first is sent as SNI. `servername`, if
    /// set, replaces them.
    pub async fn secure(
        &self,
        hosts: &[&str],
        stream: Box<dyn Socket>,
    ) -> io::Result<Box<dyn Socket>> {
        let chosen = self.server_name.as_deref().map(|name| [name]);
        let names = chosen.as_ref().map_or(hosts, |name| name).iter();
        let names = names.map(|&name| ServerName::try_from(name.to_owned()));
        let names: Vec<_> = names.collect::<Result<_, _>>().map_err(io::Error::other)?;
        let name = names[0].clone();
        let roots = || self.roots.clone().unwrap_or_else(|| SYSTEM_ROOTS.clone());
        let roots = self.verifies.then(roots);
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { roots, names }));
        let config = match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        let connector = TlsConnector::from(Arc::new(config));
        let secured = connector.connect(name, stream).await.map_err(explain)?;
        Ok(Box::new(secured))
    }
}

/// A piece of rustls's message, and what to do about it. The first that fits is shown.
const REMEDIES: [(&str, &str); 8] = [
    (
        "UnknownIssuer",
        "pass the CA that signed it as tls.ca, or if there is none to be had, set tls.rejectUnauthorized to false",
    ),
    (
        "CaUsedAsEndEntity",
        "the server's certificate is its own CA, so pass that certificate as tls.ca",
    ),
    (
        "UnsupportedCertVersion",
        "the certificate is X.509 v1; reissue it with a subjectAltName, or set tls.rejectUnauthorized to false",
    ),
    (
        "not valid for any names",
        "its common name does not count; reissue it with a subjectAltName, or set tls.rejectUnauthorized to false",
    ),
    (
        "not valid for name",
        "connect by that name or set tls.servername",
    ),
    ("BadSignature", "tls.ca is not the CA that signed it"),
    (
        "HandshakeFailure",
        "if it expects a client certificate, set tls.cert and tls.key",
    ),
    ("corrupt message", "check that this port speaks TLS"),
];

const HUNG_UP: &str = "; a server hangs up like this at maxclients, or on a port without TLS. \
    If it expects a client certificate, set tls.cert and tls.key";

fn explain(error: io::Error) -> io::Error {
    let text = error.to_string();
    let remedy = match REMEDIES.iter().find(|(sign, _)| text.contains(sign)) {
        Some((_, remedy)) => format!("; {remedy}"),
        None if error.kind() == io::ErrorKind::InvalidData => String::new(),
        // Redis hung up. Without TLS it could not say why, and a write that fails never reads its reason.
        None => HUNG_UP.into(),
    };
    io::Error::other(format!("TLS handshake failed: {text}{remedy}"))
}

impl Socket for tokio_rustls::client::TlsStream<Box<dyn Socket>> {
    fn note_load(&mut self, is_quiet: bool, cx: &mut std::task::Context) {
        self.get_mut().0.note_load(is_quiet, cx);
    }
}
