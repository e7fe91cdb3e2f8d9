//! Terraform's and OpenTofu's host credentials.

use freshcred_core::{Result, Secret};
use serde_json::json;

/// A credentials helper's answer to `get`.
pub fn reply(token: Option<&Secret>) -> Result<Secret> {
    Ok(match token {
        Some(token) => {
            format!("{}\n", json!({ "token": crate::header_safe(token.expose().trim())? })).into()
        }
        None => "{}\n".into(),
    })
}

/// A host as Terraform names it: lower case, in punycode, and with no default port.
pub fn host(name: &str) -> Option<String> {
    let url = url::Url::parse(&format!("https://{}/", name.trim()))
        .ok()
        .filter(|url| url.path() == "/")?;
    let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
    (url.as_str() == format!("https://{authority}/")).then(|| authority.to_owned())
}
