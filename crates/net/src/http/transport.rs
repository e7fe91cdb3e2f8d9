//! How an issuer is reached: as the config says it, and with every value filled in.

use std::path::{Path, PathBuf};

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Digest, Error, Fields, Hasher, Kind, Result, Secret, Value, os};
use reqwest::header::HeaderName;
use url::Url;

use super::{Address, Http, address};

/// The settings of every source that uses HTTP.
pub const KEYS: &[Key] = &[
    Key::new(
        "ca_file",
        Shape::Text,
        "A PEM file, or a folder of them, to trust in place of the system's roots.",
    ),
    Key::new(
        "client_cert",
        Shape::Value,
        "A client certificate and its intermediates: a path or a value.",
    ),
    Key::new("client_key", Shape::Value, "The client certificate's key: a path or a value."),
    Key::new("tls_server_name", Shape::Text, "The name to expect in the server's certificate."),
    Key::new("proxy", Shape::Text, "An HTTP or SOCKS proxy for every request, or \"\" for none."),
    Key::new(
        "allow_http",
        Shape::Flag,
        "Send credentials without TLS to an address that is not loopback.",
    ),
    Key::new("headers", Shape::Values, "Headers to add to every request."),
];

#[derive(Clone, Default)]
pub struct Transport {
    pub ca_file: Option<PathBuf>,
    pub ca_pem: Option<String>,
    pub client_cert: Option<Value>,
    pub client_key: Option<Value>,
    pub server_name: Option<String>,
    pub proxy: Option<String>,
    pub allow_http: bool,
    pub skip_verify: bool,
    pub headers: Vec<(String, Value)>,
}

/// A [`Transport`] as plain text, which a revocation record can hold.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Route(Fields);

impl Transport {
    pub fn read(table: &Table) -> Result<Self> {
        Self::default().overlaid(table)
    }

    /// These settings, changed by the table's own.
    pub fn overlaid(mut self, table: &Table) -> Result<Self> {
        if let Some(item) = table.get("ca_file") {
            (self.ca_file, self.ca_pem) = (Some(item.path()?), None);
        }
        if let Some(item) = table.get("client_cert") {
            (self.client_cert, self.client_key) =
                (Some(item.pem()?), table.optional("client_key", Item::pem)?);
        }
        self.server_name = table.optional("tls_server_name", Item::text)?.or(self.server_name);
        self.proxy = table.optional("proxy", Item::text)?.or(self.proxy);
        self.allow_http = table.optional("allow_http", Item::flag)?.unwrap_or(self.allow_http);
        for item in table.optional("headers", Item::table)?.iter().flat_map(Table::items) {
            let name = HeaderName::try_from(item.key)
                .map_err(|_| item.error(format!("`{}` is not a header name", item.key)))?;
            self.headers.push((name.to_string(), item.value()?));
        }
        Ok(self)
    }

    /// The PEM text to trust in place of the system's roots.
    pub fn roots(&self) -> Result<Option<String>> {
        Ok(self.ca_file.as_deref().map(read_roots).transpose()?.or_else(|| self.ca_pem.clone()))
    }

    pub fn open(&self, cx: &mut Context) -> Result<Http> {
        self.open_through(cx, None)
    }

    /// As [`Self::open`], for an address that may be a Unix socket.
    pub fn open_at(&self, cx: &mut Context, address: &Address) -> Result<Http> {
        self.open_through(cx, address.socket())
    }

    fn open_through(&self, cx: &mut Context, socket: Option<&str>) -> Result<Http> {
        let mut route = Fields::default();
        let roots = self.roots()?;
        let texts = [
            (Route::ROOTS, roots.as_deref()),
            (Route::SERVER_NAME, self.server_name.as_deref()),
            (Route::PROXY, self.proxy.as_deref()),
            (Route::SOCKET, socket),
            (Route::ALLOW_HTTP, self.allow_http.then_some("true")),
            (Route::SKIP_VERIFY, self.skip_verify.then_some("true")),
        ];
        texts
            .into_iter()
            .filter_map(|(name, text)| Some((name, text?)))
            .for_each(|(name, text)| route.set(name, text));
        for (name, value) in
            [(Route::CLIENT_CERT, &self.client_cert), (Route::CLIENT_KEY, &self.client_key)]
        {
            if let Some(value) = value {
                route.set(name, cx.value(value)?);
            }
        }
        for (name, value) in &self.headers {
            route.set(&format!("{}{name}", Route::HEADER), cx.token(value)?);
        }
        let gateway_credential = self
            .headers
            .iter()
            .flat_map(|(_, value)| value.credentials())
            .next()
            .map(|found| found.name.clone());
        Ok(Http { gateway_credential, ..Http::new(cx, Route(route)) })
    }
}

impl Http {
    /// Makes a token part of the route, so that a revocation can fall back on the present one.
    #[must_use]
    pub fn bearing(mut self, token: &Secret) -> Self {
        let name = format!("{}authorization", Route::HEADER);
        self.route.0.set(&name, format!("Bearer {}", token.expose()));
        self
    }
}

impl Route {
    const PREFIX: &str = "http.";
    const HEADER: &str = "http.header.";
    const PROXY: &str = "http.proxy";
    const SOCKET: &str = "http.socket";
    const ALLOW_HTTP: &str = "http.allow_http";
    pub(super) const ROOTS: &str = "http.roots";
    pub(super) const CLIENT_CERT: &str = "http.client_cert";
    pub(super) const CLIENT_KEY: &str = "http.client_key";
    pub(super) const SERVER_NAME: &str = "http.server_name";
    pub(super) const SKIP_VERIFY: &str = "http.skip_verify";

    /// Reads what [`Http::details`] wrote, among other fields.
    pub fn restore(details: &Fields) -> Self {
        let own = details.iter().filter(|(name, _)| name.starts_with(Self::PREFIX));
        Self(own.fold(Fields::default(), |fields, (name, value)| fields.with(name, value.clone())))
    }

    pub(super) fn fields(&self) -> &Fields {
        &self.0
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose)
    }

    pub(super) fn proxy(&self) -> Option<&str> {
        self.get(Self::PROXY)
    }

    pub(super) fn allows_http(&self) -> bool {
        self.get(Self::ALLOW_HTTP).is_some()
    }

    pub(super) fn socket_for(&self, url: &Url) -> Option<&str> {
        self.get(Self::SOCKET).filter(|_| address::origin(url) == address::SOCKET_BASE)
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.0.iter().filter_map(|(name, value)| Some((name.strip_prefix(Self::HEADER)?, value)))
    }

    /// Covers whatever shapes a connection.
    pub(super) fn digest(&self, more: &[&str]) -> Digest {
        let mut hasher = Hasher::default();
        let own = self.0.iter().filter(|(name, _)| !name.starts_with(Self::HEADER));
        own.flat_map(|(name, value)| [name, value.expose()])
            .chain(more.iter().copied())
            .for_each(|part| hasher.add(part));
        hasher.finish()
    }
}

fn read_roots(path: &Path) -> Result<String> {
    let Ok(folder) = std::fs::read_dir(path) else {
        let missing =
            || Error::new(Kind::Config, format!("the CA file {} does not exist", path.display()));
        return os::read_text(path)?
            .ok_or_else(|| missing().hint("check `ca_file`, or VAULT_CACERT"));
    };
    Ok(folder
        .flatten()
        .filter_map(|entry| os::read_text(&entry.path()).ok()?)
        .collect::<Vec<_>>()
        .join("\n"))
}
