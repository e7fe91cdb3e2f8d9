//! Verifies Signature Version 4, in headers or in the query.

use std::fmt::Write as _;

use ring::{digest, hmac};
use time::OffsetDateTime;
use time::format_description::well_known::Iso8601;
use url::form_urlencoded;

use super::state::{Failure, Key, State};
use crate::http::Request;

/// How far a signature's time may be from the clock, in seconds.
const WINDOW: i64 = 900;

/// What a request says of its own signature.
struct Claim {
    key_id: String,
    scope: String,
    header_names: String,
    signature: String,
    date: String,
    session_token: Option<String>,
}

impl Claim {
    fn of(request: &Request) -> Option<Self> {
        let part = |name: &str| match request.header("authorization") {
            Some(header) => {
                let mut parts = header.strip_prefix("AWS4-HMAC-SHA256 ")?.split(',');
                let found =
                    parts.find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
                found.map(str::to_owned)
            }
            None => request.query(&format!("X-Amz-{name}")),
        };
        let value = |name| request.header(name).map(str::to_owned).or_else(|| request.query(name));
        let credential = part("Credential")?;
        let (key_id, scope) = credential.split_once('/')?;
        Some(Self {
            key_id: key_id.to_owned(),
            scope: scope.to_owned(),
            header_names: part("SignedHeaders")?,
            signature: part("Signature")?,
            date: value("X-Amz-Date")?,
            session_token: value("X-Amz-Security-Token"),
        })
    }
}

/// The key that has signed a request for `service`.
pub(super) fn verify(state: &State, request: &Request, service: &str) -> Result<Key, Failure> {
    let unsigned = || Failure::new(403, "MissingAuthenticationToken", "The request is not signed");
    let claim = Claim::of(request).ok_or_else(unsigned)?;
    let key = state.key(&claim.key_id)?;
    if key.session_token != claim.session_token {
        return Err(Failure::unknown_key());
    }
    let code = if service == "sts" { "SignatureDoesNotMatch" } else { "InvalidSignatureException" };
    let refuse = |message: &str| Err(Failure::new(403, code, message));
    let Ok(time) = OffsetDateTime::parse(&claim.date, &Iso8601::DEFAULT) else {
        return refuse("The date cannot be read");
    };
    match state.now() - time.unix_timestamp() {
        age if age > WINDOW => return refuse("Signature expired: it is too old"),
        age if age < -WINDOW => return refuse("Signature not yet current: it is too new"),
        _ => {}
    }
    let region = claim.scope.split('/').nth(1).unwrap_or_default();
    let scope = [&claim.date[..8], region, service, "aws4_request"];
    let signing_key = scope
        .iter()
        .fold(format!("AWS4{}", key.secret).into_bytes(), |key, part| authenticate(&key, part));
    let hash = sha256(canonical(request, &claim.header_names).as_bytes());
    let text = format!("AWS4-HMAC-SHA256\n{}\n{}\n{hash}", claim.date, scope.join("/"));
    let signs_host = claim.header_names.split(';').any(|name| name == "host");
    if !signs_host || hex(&authenticate(&signing_key, &text)) != claim.signature {
        return refuse("The signature is not that of this request");
    }
    Ok(key)
}

fn canonical(request: &Request, header_names: &str) -> String {
    let query = request.target.split_once('?').map_or("", |(_, query)| query);
    let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes())
        .filter(|(name, _)| name != "X-Amz-Signature")
        .map(|(name, value)| [escape(&name), escape(&value)])
        .collect();
    pairs.sort();
    let query = pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
    let path = escape(request.path()).replace("%2F", "/");
    let mut text = format!("{}\n{path}\n{query}\n", request.method);
    for name in header_names.split(';') {
        let _ = writeln!(text, "{name}:{}", request.header(name).unwrap_or_default().trim());
    }
    format!("{text}\n{header_names}\n{}", sha256(&request.body))
}

/// A form's encoding differs from AWS's in three characters.
fn escape(text: &str) -> String {
    let form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    form.replace('+', "%20").replace('*', "%2A").replace("%7E", "~")
}

fn authenticate(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}
