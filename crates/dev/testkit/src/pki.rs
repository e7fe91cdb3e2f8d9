//! A certificate authority for one test.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

/// A root that signs leaves directly. Servers need a leaf: rustls refuses a CA in that role.
pub struct Ca {
    root: CertifiedIssuer<'static, KeyPair>,
    days: i64,
}

/// A leaf certificate and its key, in PEM.
pub struct Identity {
    pub certificate: String,
    pub private_key: String,
    /// In Unix seconds.
    pub not_after: i64,
}

impl Ca {
    pub fn generate() -> Self {
        Self::lasting(7)
    }

    /// A root that is valid for this many days, as is each leaf that it issues.
    pub fn lasting(days: i64) -> Self {
        let mut params = params("test root", &[], days);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = p256_key();
        Self { root: CertifiedIssuer::self_signed(params, key).expect("a root certificate"), days }
    }

    pub fn pem(&self) -> String {
        // On Windows, rcgen ends lines with CRLF.
        self.root.pem().replace("\r\n", "\n")
    }

    /// A leaf for servers and clients alike. The first of `names` is also its common name.
    pub fn issue(&self, names: &[&str]) -> Identity {
        let mut params = params(names[0], names, self.days);
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = p256_key();
        Identity {
            certificate: params.signed_by(&key, &self.root).expect("a certificate").pem(),
            private_key: key.serialize_pem(),
            not_after: params.not_after.unix_timestamp(),
        }
    }

    /// A leaf for a server on this machine.
    pub fn issue_loopback(&self) -> Identity {
        self.issue(&["localhost", "127.0.0.1"])
    }
}

pub(crate) fn p256_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key")
}

pub(crate) fn params(common_name: &str, names: &[&str], days: i64) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).expect("valid names");
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    params.not_before = now - Duration::minutes(5);
    params.not_after = now + Duration::days(days);
    params
}
