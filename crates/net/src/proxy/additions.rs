//! What the proxy adds to one host's requests, and who keeps that current.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::engine::Context;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::{Digest, Environment, Error, Result, Secret, Transport, Value};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName};

use super::mask::{SHORTEST_SECRET, Secrets};
use super::path::Paths;
use super::secrecy;
use crate::http::{Http, Relay, header_value};

/// One host's table in the config.
#[derive(Clone)]
pub struct HostSettings {
    pub transport: Transport,
    /// The user name and the password for HTTP Basic.
    pub login: Option<(Value, Value)>,
    pub paths: Paths,
    /// Of the table's text.
    pub digest: Digest,
}

/// A host's values at one time.
pub struct Additions {
    pub(super) headers: HeaderMap,
    /// Presents the client certificate, if there is one.
    pub(super) relay: Relay,
    own_secrets: Vec<Secret>,
    /// Those of the values before these, which may still be valid.
    earlier_secrets: Vec<Secret>,
    /// Both of those.
    pub(super) secrets: Secrets,
}

/// Keeps one host's values current.
pub trait Keeper: Send + Sync + 'static {
    /// The values to add. If they have ended, this waits a while for the next ones.
    fn current(&self) -> impl Future<Output = Result<Arc<Additions>>> + Send;

    /// The last values, even if they have ended.
    fn latest(&self) -> Arc<Additions>;

    /// Says what the server made of `sent` in a request, which is a method and a URL. After a
    /// rejection this returns once the values have been replaced, if they can be.
    fn report(
        &self,
        sent: &Arc<Additions>,
        request: &str,
        feedback: Feedback,
    ) -> impl Future<Output = ()> + Send;

    /// Tells the person.
    fn warn(&self, message: &str);
}

impl HostSettings {
    /// All that is read for it.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let Transport { headers, client_cert, client_key, .. } = &self.transport;
        let login = self.login.iter().flat_map(|(username, password)| [username, password]);
        headers.iter().map(|(_, value)| value).chain(login).chain(client_cert).chain(client_key)
    }

    /// Those of [`Self::values`] that hold a secret.
    pub fn secret_values(&self) -> impl Iterator<Item = &Value> {
        let Transport { headers, client_cert, client_key, .. } = &self.transport;
        let headers = headers.iter().filter(|(name, value)| secrecy::is_secret_header(name, value));
        let login = self.login.iter().map(secrecy::secret_of);
        headers.map(|(_, value)| value).chain(login).chain(client_cert).chain(client_key)
    }

    /// The way to the server for a request that gets no credential.
    pub fn anonymous(&self, cx: &mut Context, env: &dyn Environment) -> Result<Relay> {
        let transport = Transport { client_cert: None, client_key: None, ..self.connection() };
        Relay::checked(Http::open(cx, &transport)?.with_proxies_of(env))
    }

    /// Reads the values. If they are those of `earlier`, that is returned. `env` chooses the proxy.
    pub fn resolve(
        &self,
        cx: &mut Context,
        env: &dyn Environment,
        earlier: Option<&Arc<Additions>>,
    ) -> Result<Arc<Additions>> {
        let (mut headers, mut own_secrets) = (HeaderMap::new(), Vec::new());
        for (name, value) in &self.transport.headers {
            let (whole, secrets) = header(cx, name, value)?;
            let name = HeaderName::try_from(name).expect("it was checked when it was read");
            headers.insert(&name, header_value(name.as_str(), whole.expose())?);
            own_secrets.extend(secrets);
        }
        if let Some(login) = &self.login {
            let (encoded, secrets) = basic(cx, login)?;
            let whole = format!("Basic {}", encoded.expose());
            headers.insert(AUTHORIZATION, header_value("Authorization", &whole)?);
            own_secrets.extend(secrets);
        }
        let http = Http::open(cx, &self.connection())?.with_proxies_of(env);
        let relay = match earlier.filter(|earlier| earlier.relay.connects_as(&http)) {
            Some(same) if same.headers == headers => return Ok(Arc::clone(same)),
            Some(earlier) => earlier.relay.clone(),
            None => Relay::checked(http)?,
        };
        let earlier_secrets = match earlier {
            Some(earlier) if earlier.own_secrets == own_secrets => earlier.earlier_secrets.clone(),
            Some(earlier) => earlier.own_secrets.clone(),
            None => Vec::new(),
        };
        let secrets = Secrets::new(own_secrets.iter().chain(&earlier_secrets).map(Secret::expose));
        Ok(Arc::new(Additions { headers, relay, own_secrets, earlier_secrets, secrets }))
    }

    /// The transport without its headers.
    fn connection(&self) -> Transport {
        Transport { headers: Vec::new(), ..self.transport.clone() }
    }
}

/// A header's text, and the secrets in it.
fn header(cx: &mut Context, name: &str, value: &Value) -> Result<(Secret, Vec<Secret>)> {
    let whole = cx.token(value)?;
    if !secrecy::is_secret_header(name, value) {
        return Ok((whole, Vec::new()));
    }
    let mut secrets = Vec::new();
    if let Value::Template(parts) = value {
        for part in parts.iter().filter(|part| !secrecy::is_public(part)) {
            secrets.extend(cx.secrets_in(part)?.iter().map(Secret::trimmed));
        }
    }
    if secrets.is_empty() {
        secrets.extend(secrecy::quotable(name, whole.expose()).into_iter().map(Secret::from));
    }
    if secrets.iter().all(|secret| secret.expose().len() < SHORTEST_SECRET) {
        secrets.push(whole.clone());
    }
    Ok((whole, secrets))
}

/// The text after `Basic`, and the secrets in it.
fn basic(cx: &mut Context, login: &(Value, Value)) -> Result<(Secret, Vec<Secret>)> {
    let (username, password) = (cx.value(&login.0)?, cx.value(&login.1)?);
    if username.expose().contains(':') {
        return Err(Error::config("the `username` has a colon, which HTTP Basic cannot carry")
            .hint("check the input that it comes from"));
    }
    let encoded = STANDARD.encode(format!("{}:{}", username.expose(), password.expose()));
    let secrets = vec![encoded.trim_end_matches('=').into(), cx.value(secrecy::secret_of(login))?];
    Ok((encoded.into(), secrets))
}
