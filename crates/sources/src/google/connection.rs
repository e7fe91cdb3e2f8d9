//! Google's addresses, and what the requests for one token share.

use std::sync::Arc;

use freshcred_core::config::{Item, Key, Shape};
use freshcred_core::engine::Context;
use freshcred_core::{Definition, Error, Result, Transport};
use freshcred_net::http::{self, Address, Http};
use url::Url;

pub(super) const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const PUBLIC_UNIVERSE: &str = "googleapis.com";
pub(super) const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

pub(super) const ENDPOINT_KEYS: &[Key] = &[
    Key::new("oauth", Shape::Text, "Replaces https://oauth2.googleapis.com."),
    Key::new("sts", Shape::Text, "Replaces https://sts.googleapis.com."),
    Key::new("iam", Shape::Text, "Replaces https://iamcredentials.googleapis.com."),
];

/// The `endpoints` setting. Each wins over Google's own address, and over the one in a credentials file.
#[derive(Default)]
pub(super) struct Endpoints {
    pub(super) oauth: Option<Address>,
    pub(super) sts: Option<Address>,
    pub(super) iam: Option<Address>,
}

/// What the requests for one token share.
pub(super) struct Connection<'a, 'cx> {
    pub(super) cx: &'a mut Context<'cx>,
    pub(super) http: Http,
    pub(super) transport: &'a Transport,
    pub(super) endpoints: &'a Endpoints,
    /// The `aws` setting.
    pub(super) aws: Option<&'a Arc<Definition>>,
    /// The `universe_domain` of the credentials file, if it has one.
    pub(super) universe: Option<String>,
    /// The AWS keys may be somebody else's at the next call, so the token must not be cached.
    pub(super) has_uncached_keys: bool,
}

impl Endpoints {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        table.allow(&[ENDPOINT_KEYS])?;
        let address = |name| table.optional(name, Address::read);
        Ok(Self { oauth: address("oauth")?, sts: address("sts")?, iam: address("iam")? })
    }
}

impl Connection<'_, '_> {
    /// Where a key or a user gets tokens, given what their file says.
    pub(super) fn token_url(&self, in_file: Option<&str>) -> Result<Url> {
        match &self.endpoints.oauth {
            Some(base) => Ok(base.join("/token")),
            None => self.endpoint("`token_uri`", in_file.unwrap_or(TOKEN_URL)),
        }
    }

    /// Reads a URL that is a default, or is in the credentials file. The credentials of a separate
    /// cloud, such as a sovereign one, are never sent to the public one.
    pub(super) fn endpoint(&self, what: &str, url: &str) -> Result<Url> {
        let url = http::endpoint(what, url)?;
        let host = url.host_str().unwrap_or_default();
        match self.universe.as_deref() {
            Some(universe) if universe != PUBLIC_UNIVERSE && host.ends_with(PUBLIC_UNIVERSE) => {
                let cause = format!(
                    "the credentials' `universe_domain` is {universe}, so they are not sent to {host}"
                );
                Err(Error::config(cause).hint("set `endpoints` to the addresses of that universe"))
            }
            _ => Ok(url),
        }
    }
}
