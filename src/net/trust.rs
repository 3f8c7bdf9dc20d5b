//! Which certificate authorities are trusted: the built-in ones, so that a bare system works, and those of every bundle
//! that the system or the user names.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error as TlsError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::Error;
use crate::platform::{self, files};

const MAX_BUNDLE_BYTES: u64 = 8 << 20;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc is far larger")]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(super) fn client_config(ca_file: Option<&str>) -> Result<Arc<ClientConfig>, Error> {
    let (mut roots, system) =
        (RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() }, platform::system_ca_bundle());
    let variables = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, platform::variable(name)));
    for (source, path) in variables.into_iter().chain([("ca_file", ca_file.map(str::to_owned))]) {
        if let Some(path) = path.map(|path| platform::expand_tilde(&path)).filter(|path| Some(path) != system.as_ref())
        {
            add_bundle(&mut roots, &path).map_err(|problem| {
                Error::fatal(format!("cannot use {}: {problem}; point {source} at a PEM file", path.display()))
            })?;
        }
    }
    let config = || {
        let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions().ok()?;
        let trust = Arc::new(Trust(verifier(roots)?));
        Some(builder.dangerous().with_custom_certificate_verifier(trust).with_no_client_auth().into())
    };
    config().ok_or_else(|| Error::fatal("cannot set up TLS"))
}

fn add_bundle(roots: &mut RootCertStore, path: &Path) -> Result<(), String> {
    let text = files::read_text(path, MAX_BUNDLE_BYTES).map_err(|error| error.to_string())?.ok_or("no such file")?;
    match roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).map_while(Result::ok)) {
        (0, _) => Err("it holds no certificate".into()),
        _ => Ok(()),
    }
}

fn verifier(roots: RootCertStore) -> Option<Arc<WebPkiServerVerifier>> {
    WebPkiServerVerifier::builder_with_provider(roots.into(), cryptography()).build().ok()
}

/// Reading the system's bundle takes longer than all the rest of a start, so only a server that needs it causes that.
fn system_verifier() -> Option<&'static WebPkiServerVerifier> {
    static VERIFIER: OnceLock<Option<Arc<WebPkiServerVerifier>>> = OnceLock::new();
    let load = || {
        let mut roots = RootCertStore::empty();
        add_bundle(&mut roots, &platform::system_ca_bundle()?).ok().and_then(|()| verifier(roots))
    };
    VERIFIER.get_or_init(load).as_deref()
}

/// rustls's own verifier decides, with these roots or else with the system's.
#[derive(Debug)]
struct Trust(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, TlsError> {
        let verify = |by: &WebPkiServerVerifier| by.verify_server_cert(certificate, chain, name, ocsp, now);
        verify(&self.0).or_else(|refusal| match system_verifier().map(verify) {
            None | Some(Err(TlsError::InvalidCertificate(CertificateError::UnknownIssuer))) => Err(refusal),
            Some(verdict) => verdict,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, TlsError> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
