//! Says in plain words why a TLS handshake failed.

use freshcred_core::{Timestamp, text};
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};

const ISSUE_AGAIN: &str = "issue the server's certificate again";
const CHECK_THE_CLOCK: &str = "renew the server's certificate, or check this machine's clock";
const USE_MODERN_KEYS: &str = "each certificate in the chain needs SHA-256 or stronger, and a key that is \
    RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519";
const USE_MODERN_TLS: &str = "the server must allow TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or \
    ChaCha20; if it wants a client certificate, set `client_cert` and `client_key`";

/// The cause, and the user's next step.
pub(crate) fn explain(error: &Error) -> (String, &'static str) {
    let (cause, hint) = match error {
        Error::InvalidCertificate(fault) => {
            let (cause, hint) = of_certificate(fault);
            return (format!("the server's certificate {cause}"), hint);
        }
        Error::AlertReceived(alert) => return of_alert(*alert),
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            ("the server does not speak TLS on this port", "check the address's scheme and port")
        }
        Error::PeerIncompatible(_) => {
            ("the server offers no supported TLS version or cipher", USE_MODERN_TLS)
        }
        // The platform's verifier has no type for this error.
        Error::General(text) if text.starts_with("No CA certificates") => (
            "this system has no trusted roots",
            "install the system's CA certificates, or set `ca_file`",
        ),
        Error::General(text) => return (format!("TLS failed: {text}"), "check `ca_file`"),
        _ => ("the server does not follow the TLS protocol", "check the server and the network"),
    };
    (cause.to_owned(), hint)
}

fn of_alert(alert: AlertDescription) -> (String, &'static str) {
    use AlertDescription as Alert;
    let (cause, hint) = match alert {
        Alert::CertificateRequired => {
            ("the server wants a client certificate", "set `client_cert` and `client_key`")
        }
        Alert::CertificateExpired => {
            ("the server says that the client certificate has expired", "renew `client_cert`")
        }
        Alert::BadCertificate
        | Alert::CertificateRevoked
        | Alert::CertificateUnknown
        | Alert::UnknownCA
        | Alert::UnsupportedCertificate => (
            "the server wants a client certificate that it trusts",
            "check `client_cert`, and that it includes its intermediates",
        ),
        Alert::UnrecognisedName => {
            ("the server does not know the name that it was asked for", "set `tls_server_name`")
        }
        Alert::ProtocolVersion => ("the server has neither TLS 1.2 nor 1.3", USE_MODERN_TLS),
        Alert::HandshakeFailure | Alert::InsufficientSecurity => {
            ("the server accepts none of the TLS settings that it was offered", USE_MODERN_TLS)
        }
        _ => {
            let cause = format!("the server ended TLS with alert {}", u8::from(alert));
            return (cause, "see the server's log, and check `tls_server_name` and `client_cert`");
        }
    };
    (cause.to_owned(), hint)
}

/// The cause here follows the words "the server's certificate".
fn of_certificate(fault: &CertificateError) -> (String, &'static str) {
    use CertificateError as Fault;
    const USE_ITS_NAME: &str = "use a name that the certificate has, or set `tls_server_name`";
    let date = |time: &UnixTime| Timestamp::from_seconds(time.as_secs().cast_signed());
    let (cause, hint) = match fault {
        Fault::UnknownIssuer => (
            "is from an unknown CA",
            "set `ca_file` to the CA that signed the server's certificate",
        ),
        Fault::NotValidForNameContext { presented, .. } if presented.is_empty() => (
            "has no subject alternative name",
            "issue it again with one: the common name is not read",
        ),
        Fault::NotValidForNameContext { expected, presented } => {
            let names: Vec<_> = presented.iter().map(|name| bare_name(name)).collect();
            let names = text::printable(&names.join(", "));
            return (format!("is for {names}, not for {}", expected.to_str()), USE_ITS_NAME);
        }
        Fault::NotValidForName => ("is for another name", USE_ITS_NAME),
        Fault::ExpiredContext { not_after, .. } => {
            return (format!("or one of its CAs expired at {}", date(not_after)), CHECK_THE_CLOCK);
        }
        Fault::NotValidYetContext { not_before, .. } => {
            return (format!("is not valid until {}", date(not_before)), CHECK_THE_CLOCK);
        }
        Fault::Expired | Fault::NotValidYet => ("is not valid at this time", CHECK_THE_CLOCK),
        Fault::Revoked => ("is revoked", ISSUE_AGAIN),
        Fault::InvalidPurpose | Fault::InvalidPurposeContext { .. } => {
            ("is not for servers", "issue it again, with the extended key usage serverAuth")
        }
        Fault::BadSignature => (
            "has a wrong signature, or its chain has an RSA key of under 2048 bits",
            "check that `ca_file` has the CA's current certificate, and the size of each key",
        ),
        Fault::UnsupportedSignatureAlgorithmContext { .. }
        | Fault::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            ("uses a hash or a kind of key that is not supported", USE_MODERN_KEYS)
        }
        Fault::BadEncoding => ("is malformed", ISSUE_AGAIN),
        Fault::Other(other) => match other.0.downcast_ref() {
            Some(fault) => of_chain(fault),
            // The system's verifier has its own words.
            None => return (format!("is refused: {}", other.0), "check it, or set `ca_file`"),
        },
        _ => ("cannot be verified", "check it with `openssl verify`"),
    };
    (cause.to_owned(), hint)
}

fn of_chain(fault: &webpki::Error) -> (&'static str, &'static str) {
    match fault {
        webpki::Error::CaUsedAsEndEntity => (
            "is marked as a CA",
            "set `ca_file` to this same certificate, or issue it again with CA:FALSE",
        ),
        webpki::Error::UnsupportedCertVersion => {
            ("is X.509 v1", "issue it again, with a subject alternative name")
        }
        webpki::Error::UnsupportedCriticalExtension => {
            ("has a critical extension that is not supported", "issue it again without that")
        }
        webpki::Error::NameConstraintViolation => {
            ("has a name that its CA may not issue", "check the CA's name constraints")
        }
        webpki::Error::EndEntityUsedAsCa | webpki::Error::PathLenConstraintViolated => (
            "was signed by a certificate that may not act as its CA",
            "check the basic constraints in its chain",
        ),
        _ => ("or its chain breaks a rule of X.509", "check it with `openssl verify -x509_strict`"),
    }
}

/// rustls gives a certificate's names as `DnsName("a.test")` and `IpAddress(192.0.2.1)`.
fn bare_name(name: &str) -> &str {
    name.split_once('(').map_or(name, |(_, inner)| inner.trim_matches(['"', ')']))
}
