//! A transport with every value filled in.

use freshcred_core::engine::Context;
use freshcred_core::{Digest, Fields, Hasher, Result, Secret, Transport};
use url::Url;

use super::{address, transport};

/// A [`Transport`] as plain text, which a revocation record can hold.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Route(pub(super) Fields);

impl Route {
    const PREFIX: &str = "http.";
    const HEADER: &str = "http.header.";
    pub(super) const PROXY: &str = "http.proxy";
    const SOCKET: &str = "http.socket";
    pub(super) const ALLOW_HTTP: &str = "http.allow_http";
    pub(super) const ROOTS: &str = "http.roots";
    pub(super) const CLIENT_CERT: &str = "http.client_cert";
    pub(super) const CLIENT_KEY: &str = "http.client_key";
    pub(super) const SERVER_NAME: &str = "http.server_name";
    pub(super) const SKIP_VERIFY: &str = "http.skip_verify";

    /// Picks the route out of a record's fields, where [`Http::details`](super::Http::details) put it.
    pub fn restore(details: &Fields) -> Self {
        let own = details.iter().filter(|(name, _)| name.starts_with(Self::PREFIX));
        Self(own.fold(Fields::default(), |fields, (name, value)| fields.with(name, value.clone())))
    }

    pub(super) fn resolve(
        cx: &mut Context,
        transport: &Transport,
        socket: Option<&str>,
    ) -> Result<Self> {
        let mut route = Self::default();
        let mut text = |value: &Option<_>| value.as_ref().map(|value| cx.value(value)).transpose();
        for (name, value) in [
            (Self::ROOTS, transport::roots(transport)?.map(Secret::from)),
            (Self::CLIENT_CERT, text(&transport.client_cert)?),
            (Self::CLIENT_KEY, text(&transport.client_key)?),
            (Self::SERVER_NAME, transport.server_name.clone().map(Secret::from)),
            (Self::PROXY, transport.proxy.clone().map(Secret::from)),
            (Self::SOCKET, socket.map(Secret::from)),
            (Self::ALLOW_HTTP, transport.allow_http.then(|| "true".into())),
            (Self::SKIP_VERIFY, transport.skip_verify.then(|| "true".into())),
        ] {
            if let Some(value) = value {
                route.0.set(name, value);
            }
        }
        for (name, value) in &transport.headers {
            route.set_header(name, cx.token(value)?);
        }
        Ok(route)
    }

    pub(super) fn set_header(&mut self, name: &str, value: Secret) {
        self.0.set(&format!("{}{name}", Self::HEADER), value);
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose)
    }

    pub(super) fn socket_for(&self, url: &Url) -> Option<&str> {
        if address::origin(url) == address::SOCKET_BASE { self.get(Self::SOCKET) } else { None }
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.0.iter().filter_map(|(name, value)| Some((name.strip_prefix(Self::HEADER)?, value)))
    }

    /// A digest of `more` and of every setting that affects a connection.
    pub(super) fn digest(&self, more: &[&str]) -> Digest {
        let mut hasher = Hasher::default();
        let own = self.0.iter().filter(|(name, _)| !name.starts_with(Self::HEADER));
        for part in own.flat_map(|(name, value)| [name, value.expose()]).chain(more.iter().copied())
        {
            hasher.add(part);
        }
        hasher.finish()
    }
}
