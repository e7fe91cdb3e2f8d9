//! TLS settings: which servers to trust, and which client certificate to present.

use std::sync::{Arc, OnceLock};

use freshcred_core::{Error, Result, Timestamp};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, InvalidMessage,
    RootCertStore, SignatureScheme,
};

use super::route::Settings;
use crate::pem::{self, Certificate, Pair};

pub(super) fn client_config(settings: &Settings) -> Result<ClientConfig> {
    let roots = settings
        .get(Settings::ROOTS)
        .map(pem::certificates)
        .transpose()
        .map_err(|error| error.context("the CA file"))?;
    let name = settings
        .get(Settings::SERVER_NAME)
        .map(|name| ServerName::try_from(name.to_owned()))
        .transpose();
    let verifier = Verifier {
        roots: roots.unwrap_or_default(),
        name: name.map_err(|_| Error::config("`tls_server_name` is not a host name"))?,
        accepts_any: settings.get(Settings::SKIP_VERIFY).is_some(),
        algorithms: provider().signature_verification_algorithms,
        chains: OnceLock::new(),
    };
    config_with(
        Arc::new(verifier),
        settings.get(Settings::CLIENT_CERT),
        settings.get(Settings::CLIENT_KEY),
    )
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange; Cargo.toml says why it is used"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

/// A TLS config with this verifier, and with a client certificate if one is given.
pub(crate) fn config_with(
    verifier: Arc<dyn ServerCertVerifier>,
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let Some(certificate) = certificate else {
        return Ok(builder.with_no_client_auth());
    };
    let pair =
        Pair::parse(certificate, key).map_err(|error| error.context("the client certificate"))?;
    let chain = pair.chain.into_iter().map(|certificate| certificate.der.into()).collect();
    builder
        .with_client_auth_cert(chain, pair.key.der())
        .map_err(|error| Error::config(format!("cannot use the client certificate: {error}")))
}

/// The next step after a request that failed in its TLS handshake.
pub(super) fn hint(error: &reqwest::Error) -> Option<&'static str> {
    Some(match tls_cause(error)? {
        rustls::Error::InvalidCertificate(fault) => return certificate_hint(fault),
        rustls::Error::AlertReceived(AlertDescription::CertificateRequired) => {
            "the server wants a client certificate: set `client_cert` and `client_key`"
        }
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            "the server does not speak TLS on this port"
        }
        // The platform's verifier has no type for this error.
        rustls::Error::General(text) if text.starts_with("No CA certificates") => {
            "this system has no trusted roots: set `ca_file`"
        }
        _ => return None,
    })
}

fn certificate_hint(fault: &CertificateError) -> Option<&'static str> {
    Some(match fault {
        CertificateError::UnknownIssuer => {
            "set `ca_file` to the CA that signed the server's certificate"
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "use a name that the certificate has, or set `tls_server_name`"
        }
        CertificateError::Other(other) => match other.0.downcast_ref()? {
            webpki::Error::CaUsedAsEndEntity => {
                "the server presents a CA certificate as its own: set `ca_file` to that very certificate"
            }
            webpki::Error::UnsupportedCertVersion => {
                "the server's certificate is X.509 v1: issue it again, with a subject alternative name"
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn tls_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => tls_cause(io.get_ref()?),
        None => error.downcast_ref().or_else(|| tls_cause(error.source()?)),
    }
}

#[derive(Debug)]
struct Verifier {
    /// If empty, the system's roots are used.
    roots: Vec<Certificate>,
    name: Option<ServerName<'static>>,
    accepts_any: bool,
    algorithms: WebPkiSupportedAlgorithms,
    /// Built at the first handshake: the system's roots are slow to load, and may not exist.
    chains: OnceLock<Result<Arc<dyn ServerCertVerifier>, rustls::Error>>,
}

impl Verifier {
    fn build(&self) -> Result<Arc<dyn ServerCertVerifier>, rustls::Error> {
        let provider = provider();
        if self.roots.is_empty() {
            return Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(
            self.roots.iter().map(|root| CertificateDer::from(root.der.as_slice())),
        );
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider).build();
        Ok(verifier.map_err(|error| rustls::Error::General(error.to_string()))?)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.accepts_any {
            return Ok(ServerCertVerified::assertion());
        }
        let name = self.name.as_ref().unwrap_or(name);
        // Go accepts a self-signed CA certificate as a server's own, and `openssl req -x509` makes such.
        let is_current = |root: &Certificate| {
            root.expires_at > Timestamp::from_seconds(now.as_secs().cast_signed())
        };
        if self.roots.iter().any(|root| root.der == leaf.as_ref() && is_current(root)) {
            return rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        let chains = self.chains.get_or_init(|| self.build()).clone()?;
        chains.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
