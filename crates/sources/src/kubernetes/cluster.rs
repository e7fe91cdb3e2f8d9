//! Asks the cluster that kubectl names whether it accepts a credential.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::engine::Context;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::{Error, Fields, Result, Transport, Value};
use freshcred_net::http::{Address, Call, Http};

/// Presents a credential to a cluster. `cluster` is `spec.cluster` of an exec plugin's request.
/// Only a 401 is a rejection: a 403 means that the credential works, but lacks a right.
pub fn probe(
    cx: &mut Context,
    cluster: &serde_json::Value,
    credential: &Fields,
) -> Result<Feedback> {
    let text = |name: &str| cluster[name].as_str().filter(|text| !text.is_empty());
    let field = |name| credential.get(name).cloned().map(Value::Text);
    let client_key = field(Fields::PRIVATE_KEY);
    let transport = Transport {
        // The Python client passes the kubeconfig's entry on as it is.
        ca_file: text("certificate-authority").map(Into::into),
        ca_pem: text("certificate-authority-data")
            .and_then(|data| String::from_utf8(STANDARD.decode(data).ok()?).ok()),
        client_cert: if client_key.is_some() { field(Fields::CERTIFICATE) } else { None },
        client_key,
        server_name: text("tls-server-name").map(str::to_owned),
        proxy: text("proxy-url").map(str::to_owned),
        skip_verify: cluster["insecure-skip-tls-verify"] == true,
        ..Transport::default()
    };
    let mut call = Call::get(Address::parse(text("server").unwrap_or_default())?.join("/api"));
    if let Some(token) = credential.get(Fields::TOKEN) {
        call = call.bearer(&token.trimmed());
    }
    match Http::open(cx, &transport)?.status_of(&call)? {
        401 => Ok(Feedback::Rejected),
        200 | 403 => Ok(Feedback::Accepted),
        status => Err(Error::unavailable(format!(
            "the cluster answered {status}, which does not show whether it accepts the credential"
        ))),
    }
}
