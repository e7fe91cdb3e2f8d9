//! Servers' addresses in one spelling, and users' text inside URLs.

use std::fmt;

use freshcred_core::config::Item;
use freshcred_core::{Error, Result, Site, Transport, os, text};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// Stands in for the host of a request that goes over a Unix socket.
pub(super) const SOCKET_BASE: &str = "http://localhost";

/// A base URL with no default port, no capitals in its host and no final slash, or `unix:///path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl Address {
    /// Checks an address and puts it in the one spelling.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.starts_with("unix:///") {
            os::require(os::Feature::UnixSockets)?;
            return Ok(Self(text.to_owned()));
        }
        // The text is not quoted: it may hold a password.
        let bad = |cause: &str| {
            Error::config(format!("the address {cause}")).hint("write it as https://HOST[:PORT]")
        };
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad("is not an http or https URL"))?;
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err(bad("may have no user, password, query or fragment"));
        }
        Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
    }

    /// As [`Self::parse`], for a setting.
    pub fn read(item: &Item) -> Result<Self> {
        item.note_address();
        Self::parse(item.str()?).map_err(|error| item.locate(error))
    }

    /// The scheme, host and port of `url`.
    pub fn origin_of(url: &Url) -> Result<Self> {
        Self::parse(&origin(url))
    }

    /// The URL of `path`, which starts with a slash. Pass users' text in it through [`segment`].
    pub fn join(&self, path: &str) -> Url {
        let base = if self.socket().is_some() { SOCKET_BASE } else { &self.0 };
        Url::parse(&format!("{base}{path}")).expect("a URL stays valid when a path is added")
    }

    /// The Unix socket's path, if this is one.
    pub fn socket(&self) -> Option<&str> {
        self.0.strip_prefix("unix://")
    }

    /// True if the server is on this machine.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.join("/"))
    }

    /// The site at this address.
    pub fn site(&self, probe_path: &'static str, transport: &Transport) -> Site {
        Site { address: self.0.clone(), probe_path, transport: transport.clone() }
    }

    /// The address as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Parses a whole URL, which unlike an [`Address`] may have a query. `what` names it in errors.
pub fn endpoint(what: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Error::config(format!("{what} is not an http or https URL"))
            .hint("correct it where it is set: it must begin with https:// or http://")
    })
}

/// Escapes text as one segment of a path.
pub fn segment(text: &str) -> String {
    // URL parsers resolve `..` even when it is escaped once.
    if matches!(text, "." | "..") {
        return text.replace('.', "%252E");
    }
    text::escape(text, |byte| byte.is_ascii_alphanumeric() || b"-._~@:".contains(&byte))
}

/// Escapes text as a path, and drops empty segments.
pub fn segments(text: &str) -> String {
    text.trim()
        .split('/')
        .filter(|part| !part.is_empty())
        .map(segment)
        .collect::<Vec<_>>()
        .join("/")
}

pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The user name and password in a URL, without their escapes.
pub(super) fn login(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let has_login = !url.username().is_empty() || url.password().is_some();
    has_login.then(|| (decode(url.username()), decode(url.password().unwrap_or_default())))
}

/// Whether a URL names this machine: `localhost`, or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_the_same_address() {
        for text in ["https://v.test/x", " HTTPS://V.Test:443/x/ ", "https://v.test/x//"] {
            assert_eq!(Address::parse(text).unwrap().join("/v1").as_str(), "https://v.test/x/v1");
        }
        for text in ["v.test:8200", "ftp://v.test", "https://me:pw@v.test", "https://v.test?x"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_cannot_leave_its_place_in_a_url() {
        let url = Address::parse("https://v.test").unwrap().join(&format!(
            "/a/{}/{}",
            segments("/../b c//"),
            segment("x/y?z#")
        ));
        assert_eq!(url.as_str(), "https://v.test/a/%252E%252E/b%20c/x%2Fy%3Fz%23");
    }
}
