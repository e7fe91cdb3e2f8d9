//! Reads a wrapped plugin's ExecCredential. Whatever client-go accepts is passed on, and is stored
//! only if freshcred can tell how long it is good for.

use std::time::Duration;

use freshcred_core::{Error, Fields, Grant, Life, Result, Timestamp};
use freshcred_net::{expiry, pem};
use freshcred_protocols::kube::{self, GROUP};
use serde_json::Value;

/// What Go prints for a time that was never set. client-go reads it as no expiry.
const ZERO_TIME: &str = "0001-01-01T00:00:00Z";

/// A reply with less life than this would expire while it is being stored.
const LEAST_LIFE: Duration = Duration::from_secs(1);

/// `None` if the output is no ExecCredential. client-go takes YAML too, and needs no `kind`.
pub(super) fn parse(output: &str) -> Option<Value> {
    let reply = match serde_json::from_str::<Value>(output) {
        Ok(json) => json,
        Err(_) if output.contains(GROUP) => freshcred_dotfile::from_yaml(output)?,
        Err(_) => return None,
    };
    reply["apiVersion"].as_str()?.starts_with(GROUP).then_some(reply)
}

/// The reply's credential. `unstated` is its life if it states no expiry.
pub(super) fn grant(reply: &Value, unstated: Life, now: Timestamp) -> Result<Grant> {
    let status = |name: &str| reply["status"][name].as_str().filter(|text| !text.is_empty());
    let mut fields = Fields::default();
    if let Some(token) = status("token") {
        fields.set(Fields::TOKEN, token);
    }
    match (status("clientCertificateData"), status("clientKeyData")) {
        (Some(certificate), Some(key)) => {
            fields.set(Fields::CERTIFICATE, certificate);
            fields.set(Fields::PRIVATE_KEY, key);
        }
        (None, None) if fields.is_empty() => return Err(empty()),
        (None, None) => {}
        _ => return Err(Error::other("it has a certificate or a key, but not both")),
    }
    let stated = match status("expirationTimestamp") {
        None | Some(ZERO_TIME) => None,
        Some(text) => Some(Timestamp::parse(text).ok_or_else(|| {
            Error::other("its `expirationTimestamp` is not an RFC 3339 time with a zone")
        })?),
    };

    let expiry = pem::normalise(&mut fields)
        .map(|leaf| stated.into_iter().chain(expiry::of_fields(&fields, leaf.as_ref())).min());
    let life = match expiry {
        Ok(None) => unstated,
        Ok(Some(expiry)) if expiry > now + LEAST_LIFE => Life::Until(expiry),
        // The local clock may be fast, and Go reads more kinds of key. The cluster decides.
        Ok(Some(_)) | Err(_) => Life::Once,
    };
    let mut grant = Grant::new(fields, life);
    grant.renewal_data.set(kube::PLUGIN_VERSION, reply["apiVersion"].as_str().unwrap_or_default());
    if let (Life::Once, Some(stated)) = (life, stated) {
        grant.renewal_data.set(kube::PLUGIN_EXPIRY, stated.to_string());
    }
    Ok(grant)
}

/// The error for an ExecCredential with nothing in it.
pub(super) fn empty() -> Error {
    Error::other("its token is empty, and it has no certificate")
        .hint("log in with the plugin's own command, or run it by itself to see why")
}
