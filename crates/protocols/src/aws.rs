//! The AWS SDKs' `credential_process`.

use freshcred_core::{Error, Fields, Result, Timestamp};
use serde_json::json;

/// Each member of the output, and the fields that it may come from: first the name that most
/// sources use, then that of Vault's AWS engine.
const MEMBERS: [(&str, &[&str]); 4] = [
    ("AccessKeyId", &["access_key_id", "access_key"]),
    ("SecretAccessKey", &["secret_access_key", "secret_key"]),
    ("SessionToken", &["session_token", "security_token"]),
    ("AccountId", &["account_id"]),
];

/// The AWS keys among `fields`, under the first of each one's names.
pub fn keys(fields: &Fields) -> Result<Fields> {
    let mut keys = Fields::default();
    for (_, names) in MEMBERS {
        if let Some(text) =
            names.iter().map(|name| fields.expose(name)).find(|text| !text.is_empty())
        {
            keys.set(names[0], text);
        }
    }
    if keys.get("access_key_id").is_none() || keys.get("secret_access_key").is_none() {
        return Err(Error::config("it is not an AWS key")
            .hint("it needs the fields `access_key_id` and `secret_access_key`"));
    }
    Ok(keys)
}

pub fn process_output(fields: &Fields, expires_at: Option<Timestamp>) -> Result<String> {
    let (keys, mut output) = (keys(fields)?, json!({ "Version": 1 }));
    for (member, names) in MEMBERS {
        if let Some(text) = keys.get(names[0]) {
            output[member] = text.expose().into();
        }
    }
    if let Some(expiry) = expires_at {
        output["Expiration"] = expiry.to_string().into();
    }
    Ok(output.to_string())
}
