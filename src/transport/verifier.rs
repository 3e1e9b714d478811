//! Decides whether to accept a server's certificate.

use super::tls::PROVIDER;
use std::sync::{Arc, LazyLock};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// The system's roots, and those that Node itself would add.
pub static SYSTEM_ROOTS: LazyLock<Arc<Roots>> = LazyLock::new(|| {
    let mut certificates = rustls_native_certs::load_native_certs().certs;
    if let Some(Ok(extra)) =
        std::env::var_os("NODE_EXTRA_CA_CERTS").map(CertificateDer::pem_file_iter)
    {
        certificates.extend(extra.flatten());
    }
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates.iter().cloned());
    Arc::new(Roots {
        store,
        certificates,
    })
});

impl Roots {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Result<Arc<Self>, Error> {
        let mut store = RootCertStore::empty();
        for certificate in &certificates {
            store.add(certificate.clone())?;
        }
        Ok(Arc::new(Self {
            store,
            certificates,
        }))
    }
}

#[derive(Debug)]
pub struct Verifier {
    /// `None` accepts any server.
    pub roots: Option<Arc<Roots>>,
    /// The certificate must have one of these. Never empty.
    pub names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots.store,
            intermediates,
            now,
            algorithms,
        );
        match chain {
            // Accept a self-signed CA certificate that is itself a trusted root, as OpenSSL does.
            // `openssl req -x509` makes these. rustls has checked the dates before this error.
            Err(error)
                if error.to_string().contains("CaUsedAsEndEntity")
                    && roots.certificates.contains(certificate) => {}
            chain => chain?,
        }
        let checks = self
            .names
            .iter()
            .map(|name| verify_server_name(&parsed, name));
        checks.reduce(Result::or).expect("there is a name")?;
        Ok(ServerCertVerified::assertion())
    }

    // With verification off, skip the signature too. It proves nothing, and fails on X.509 v1.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        match self.roots {
            Some(_) => verify_tls12_signature(message, certificate, signature, algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        match self.roots {
            Some(_) => verify_tls13_signature(message, certificate, signature, algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER
            .signature_verification_algorithms
            .supported_schemes()
    }
}
