//! The expiry that a JWT, an X.509 certificate or an SSH certificate states in its own content.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::jwt::Claims;
use freshcred_core::{Fields, Timestamp};

use crate::pem;

/// When `text` expires, if it is a JWT or a certificate. Of several X.509 certificates, the first counts.
pub fn of(text: &str) -> Option<Timestamp> {
    if pem::has_certificate(text) {
        return Some(pem::certificates(text).ok()?.first()?.expires_at);
    }
    of_token(text)
}

/// When `text` expires, if it is a JWT or an SSH certificate.
pub fn of_token(text: &str) -> Option<Timestamp> {
    of_ssh_certificate(text).or_else(|| Claims::of(text)?.expires_at())
}

/// The earliest expiry that a credential itself states: in `leaf`, in its token if that is a JWT,
/// or in an SSH certificate.
pub fn of_fields(fields: &Fields, leaf: Option<&pem::Certificate>) -> Option<Timestamp> {
    let token = Claims::of(fields.expose(Fields::TOKEN)).and_then(|claims| claims.expires_at());
    let ssh = fields.iter().filter_map(|(_, value)| of_ssh_certificate(value.expose()));
    leaf.map(|leaf| leaf.expires_at).into_iter().chain(token).chain(ssh).min()
}

/// Reads `valid before` from a line such as `ssh-keygen -s` writes. `None` for "forever" too.
/// The layout is in OpenSSH's PROTOCOL.certkeys.
fn of_ssh_certificate(line: &str) -> Option<Timestamp> {
    let mut words = line.split_whitespace();
    let key_parts = match words.next()?.strip_suffix("-cert-v01@openssh.com")? {
        "ssh-ed25519" => 1,
        "ssh-rsa" | "sk-ssh-ed25519" => 2,
        "ecdsa-sha2-nistp256" | "ecdsa-sha2-nistp384" | "ecdsa-sha2-nistp521" => 2,
        "sk-ecdsa-sha2-nistp256" => 3,
        _ => return None,
    };
    let bytes = STANDARD.decode(words.next()?).ok()?;
    let rest = skip_strings(&bytes, 2 + key_parts)?; // the type, the nonce and the key
    let rest = rest.get(12..)?; // the serial number, and whether it is a user's or a host's
    let rest = skip_strings(rest, 2)?; // the key ID and the principals
    let rest = rest.get(8..)?; // valid after
    let valid_before = u64::from_be_bytes(*rest.first_chunk()?);
    Some(Timestamp::from_seconds(valid_before.try_into().ok()?))
}

/// Each string is a 32-bit length and that many bytes.
fn skip_strings(mut bytes: &[u8], count: usize) -> Option<&[u8]> {
    for _ in 0..count {
        let (length, rest) = bytes.split_first_chunk()?;
        bytes = rest.get(u32::from_be_bytes(*length) as usize..)?;
    }
    Some(bytes)
}
