//! A transport with every value filled in, in the form that a revocation record holds.

use freshcred_core::engine::Context;
use freshcred_core::{Details, Digest, Hasher, Result, Secret, Transport};
use url::Url;

use super::{address, transport};

/// The settings of a [`Route`](freshcred_core::Route). Their names are stored in records.
#[derive(Clone)]
pub(super) struct Settings(pub(super) Details);

impl Settings {
    const HEADER: &str = "header.";
    const SOCKET: &str = "socket";
    pub(super) const PROXY: &str = "proxy";
    pub(super) const ALLOW_HTTP: &str = "allow_http";
    pub(super) const ROOTS: &str = "roots";
    pub(super) const CLIENT_CERT: &str = "client_cert";
    pub(super) const CLIENT_KEY: &str = "client_key";
    pub(super) const SERVER_NAME: &str = "server_name";
    pub(super) const SKIP_VERIFY: &str = "skip_verify";

    pub(super) fn resolve(
        cx: &mut Context,
        from: &Transport,
        socket: Option<&str>,
    ) -> Result<Self> {
        let mut settings = Self(Details::default());
        for (name, value) in [
            (Self::ROOTS, transport::roots(from)?.as_deref()),
            (Self::SERVER_NAME, from.server_name.as_deref()),
            (Self::PROXY, from.proxy.as_deref()),
            (Self::SOCKET, socket),
            (Self::ALLOW_HTTP, from.allow_http.then_some("true")),
            (Self::SKIP_VERIFY, from.skip_verify.then_some("true")),
        ] {
            settings.0 = settings.0.with_public(name, value);
        }
        for (name, value) in
            [(Self::CLIENT_CERT, &from.client_cert), (Self::CLIENT_KEY, &from.client_key)]
        {
            if let Some(value) = value {
                settings.0.secrets.set(name, cx.value(value)?);
            }
        }
        for (name, value) in &from.headers {
            settings.set_header(name, cx.token(value)?);
        }
        Ok(settings)
    }

    pub(super) fn set_header(&mut self, name: &str, value: Secret) {
        self.0.secrets.set(&format!("{}{name}", Self::HEADER), value);
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.public.get(name).map(String::as_str).or(self.0.secrets.get(name).map(Secret::expose))
    }

    pub(super) fn socket_for(&self, url: &Url) -> Option<&str> {
        if address::origin(url) == address::SOCKET_BASE { self.get(Self::SOCKET) } else { None }
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &Secret)> {
        let secrets = self.0.secrets.iter();
        secrets.filter_map(|(name, value)| Some((name.strip_prefix(Self::HEADER)?, value)))
    }

    /// A digest of `more` and of every setting that affects a connection.
    pub(super) fn digest(&self, more: &[&str]) -> Digest {
        let mut hasher = Hasher::default();
        hasher.add(format!("{:?}", (&self.0.public, more)));
        for name in [Self::CLIENT_CERT, Self::CLIENT_KEY] {
            hasher.add(self.0.secrets.expose(name));
        }
        hasher.finish()
    }
}
