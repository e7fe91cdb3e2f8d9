//! Each consumer's wire format, as pure functions.
#![warn(clippy::disallowed_methods)]

pub mod aws;
pub mod docker;
pub mod env;
pub mod git;
pub mod kube;
pub mod process_line;
pub mod terraform;

use freshcred_core::{Error, Result};

/// A token that a consumer can put in an HTTP header.
pub fn header_safe(token: &str) -> Result<&str> {
    if token.contains(char::is_control) {
        let error = Error::config("its token has a line break or a control character");
        return Err(error.hint("check that its source gives the token and nothing else"));
    }
    Ok(token)
}

/// A host in the form in which hosts are compared: lower case, in punycode, and with no default port.
pub fn normalize_host(name: &str) -> Option<String> {
    let url = url::Url::parse(&format!("https://{}/", name.trim()))
        .ok()
        .filter(|url| url.path() == "/")?;
    let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
    (url.as_str() == format!("https://{authority}/")).then(|| authority.to_owned())
}
