//! The one HTTP client. It alone decides where a request may go, and how long and large a reply may be.

mod address;
mod blocking;
mod call;
mod client;
mod dial;
mod fault;
mod no_proxy;
mod proxy;
mod public;
mod relay;
mod reply;
mod route;
mod silence;
pub(crate) mod tls;
pub mod transport;
mod verdict;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::engine::{Context, SecretGuard};
use freshcred_core::{
    Clock, Digest, Environment, Error, Result, Route, Secret, Transport, debug, duration, mutex, os,
};
use hyper::header::{AUTHORIZATION, USER_AGENT};
use url::{Position, Url};

pub use self::address::{Address, endpoint, is_loopback, segment, segments};
use self::blocking::Deadline;
pub(crate) use self::call::header_value;
pub use self::call::{Call, Outgoing};
use self::client::Client;
use self::dial::Dialer;
use self::fault::Fault;
pub(crate) use self::public::is_public;
pub use self::relay::Relay;
pub(crate) use self::relay::remove_hop_by_hop;
pub use self::reply::Reply;
use self::route::Settings;
use self::silence::Silences;
pub use self::transport::KEYS;
pub use self::verdict::{Failure, Verdict, is_server_fault};
use crate::listener::whole;

/// When a pool has this many, it drops those that are not in use.
const MOST_CLIENTS: usize = 32;

/// Clients by their origin and settings, so that a chain to one server uses one connection.
#[derive(Default)]
struct Pool(Mutex<BTreeMap<Digest, Arc<Client>>>);

/// Sends requests with one transport's settings. Cheap to clone.
#[derive(Clone)]
pub struct Http {
    settings: Settings,
    /// An error in the proxy variables fails only the requests that would use them.
    proxy_variables: Result<proxy::Variables>,
    pool: Arc<Pool>,
    silences: Arc<Silences>,
    /// The clock that dates the requests.
    pub clock: Arc<dyn Clock>,
    timeout: Duration,
    /// The credential in a header, which a gateway in front of the issuer may reject.
    gateway_credential: Option<String>,
    guard: Option<Arc<SecretGuard>>,
    /// It connects to no loopback, link-local or private address.
    pub(crate) is_public_only: bool,
}

impl Http {
    /// Makes a client for a transport, whose values are read now.
    pub fn open(cx: &mut Context, transport: &Transport) -> Result<Self> {
        Self::open_through(cx, transport, None)
    }

    /// As [`Self::open`], for an address that may be a Unix socket.
    pub fn open_at(cx: &mut Context, transport: &Transport, address: &Address) -> Result<Self> {
        Self::open_through(cx, transport, address.socket())
    }

    /// Makes a client for the route in a revocation record, and returns it with the issuer's address.
    pub fn restore(cx: &Context, route: &Route) -> Result<(Self, Address)> {
        Ok((Self::new(cx, Settings(route.settings.clone())), Address::parse(&route.address)?))
    }

    fn open_through(cx: &mut Context, transport: &Transport, socket: Option<&str>) -> Result<Self> {
        let settings = Settings::resolve(cx, transport, socket)?;
        let mut credentials = transport.headers.iter().flat_map(|(_, value)| value.credentials());
        let gateway_credential = credentials.next().map(|first| first.name.clone());
        Ok(Self { gateway_credential, ..Self::new(cx, settings) })
    }

    fn new(cx: &Context, settings: Settings) -> Self {
        let (pool, clock, timeout) = (cx.shared(), cx.clock(), cx.timeout());
        let proxy_variables = proxy::Variables::read(cx.env());
        Self {
            settings,
            proxy_variables,
            pool,
            silences: cx.shared(),
            clock,
            timeout,
            gateway_credential: None,
            guard: cx.secret_guard(),
            is_public_only: false,
        }
    }

    /// Sends a bearer token with every request. It is part of the route, so a revocation whose
    /// recorded token has expired is tried again with the present one.
    #[must_use]
    pub fn with_bearer(mut self, token: &Secret) -> Self {
        self.settings.set_header("authorization", format!("Bearer {}", token.expose()).into());
        self
    }

    /// Chooses proxies by the variables of `env`, and not by this process's.
    #[must_use]
    pub fn with_proxies_of(self, env: &dyn Environment) -> Self {
        Self { proxy_variables: proxy::Variables::read(env), ..self }
    }

    /// This client, with its limit on each request cut down to `limit`.
    #[must_use]
    pub fn with_timeout_at_most(&self, limit: Duration) -> Self {
        Self { timeout: self.timeout.min(limit), silences: Arc::default(), ..self.clone() }
    }

    /// Where a redirect of `url` leads, if it gives one. The redirect is not followed.
    pub fn redirect_of(&self, url: &Url) -> Result<Option<Url>> {
        let reply = self.send_once(&Call::get(url.clone()))?;
        let location = reply.header("location").filter(|_| (300..400).contains(&reply.status));
        Ok(location.and_then(|location| url.join(location).ok()))
    }

    /// How to reach `address` again with this client's settings, for a revocation record.
    pub fn route(&self, address: &Address) -> Route {
        Route { address: address.to_string(), settings: self.settings.0.clone() }
    }

    /// Sends a request, follows safe redirects, and returns the reply whatever its status.
    pub(crate) fn send(&self, call: &Call) -> Result<Reply> {
        let mut reply = self.send_once(call)?;
        let mut url = call.url.clone();
        for hop in 0.. {
            let (300..400, Some(location)) = (reply.status, reply.header("location")) else {
                break;
            };
            let target = url.join(location).map_err(|_| {
                Error::unavailable(format!("{} sent a redirect to an invalid URL", reply.origin))
                    .hint(reply::CHECK_THE_ROUTE)
            })?;
            let keeps_request = matches!(reply.status, 307 | 308) || call.body.is_none();
            if hop < 3 && keeps_request && target.origin() == url.origin() {
                reply = self.exchange(call, &target)?;
            } else if hop == 0
                && call.allows_other_origin
                && reply.status == 307
                && (target.scheme() == "https" || target.scheme() == url.scheme())
            {
                reply = match self.exchange_unless_down(call, &target)? {
                    Ok(reply) => reply,
                    // A standby names the old leader for a while after it has died.
                    Err(down) => match self.exchange(call, &url)? {
                        again if again.status == 307 => return Err(down),
                        again => again,
                    },
                };
            } else {
                let message = format!(
                    "{} redirects to {}, and freshcred does not follow that with a credential",
                    reply.origin,
                    address::origin(&target)
                );
                return Err(Error::unavailable(message)
                    .hint("use the final address; if that is a gateway's login page, put its token in `headers`"));
            }
            url = target;
        }
        Ok(reply)
    }

    /// As [`Self::send`], but follows no redirect.
    pub(crate) fn send_once(&self, call: &Call) -> Result<Reply> {
        if let Some(guard) = &self.guard {
            let holds = |secret: &str| call.holds(secret, self.settings.headers());
            guard.allow(&self.server(&call.url), holds)?;
        }
        self.exchange(call, &call.url)
    }

    /// The origin or the socket that a request goes to.
    fn server(&self, url: &Url) -> String {
        self.settings.socket_for(url).map_or_else(|| address::origin(url), str::to_owned)
    }

    fn exchange(&self, call: &Call, url: &Url) -> Result<Reply> {
        self.exchange_unless_down(call, url)?
    }

    /// The inner error means that there was no connection, so nothing was sent.
    fn exchange_unless_down(&self, call: &Call, url: &Url) -> Result<Result<Reply>> {
        let origin = self.server(url);
        let client = self.client(url)?;
        let mut headers = call.headers_for(url, self.settings.headers())?;
        headers.entry(USER_AGENT).or_insert(dial::AGENT);
        if let Some(login) = dial::basic_login(url) {
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let body = whole(call.body.as_ref().map_or("", Secret::expose).to_owned());
        let request = client.request(call.method.clone(), path, headers, body)?;
        let sent_at = self.clock.now().wall;
        let silence = self.silences.of(&origin);
        mutex::lock(&silence).allow(url.path(), sent_at, || self.does_answer(url))?;
        let timed_out = |error: &Error| {
            let until = self.clock.now().wall + self.timeout;
            mutex::lock(&silence).timed_out(url.path(), error, sent_at, until);
        };
        let deadline = Deadline::after(self.timeout)?;
        let outcome = deadline.wait(client.send(request, self.timeout));
        let (response, connection) = match outcome.unwrap_or(Err(Fault::Timeout)) {
            Ok(response) => response,
            Err(fault) => {
                let error = fault.explain(&origin, client.dialer.proxy.as_ref(), self.timeout);
                return match fault {
                    Fault::Proxy(_) | Fault::Connect(_) => {
                        Ok(Err(Error { is_unsent: true, ..error }))
                    }
                    Fault::Exchange(_) => Err(error),
                    Fault::Timeout => Err(error).inspect_err(timed_out),
                };
            }
        };
        let (head, body) = response.into_parts();
        let (status, headers) = (head.status.as_u16(), head.headers);
        debug!("{} {origin}{} -> {status}", call.method, url.path());
        let body = os::read_limited(deadline.reader(body), call.limit, 0);
        let body = body.map_err(|cause| {
            if cause.kind() == ErrorKind::FileTooLarge {
                return Error::other(format!("cannot read the reply of {origin}: {cause}"))
                    .hint("check that the address and the path are right");
            }
            let error = Error::unavailable(format!(
                "the reply of {origin} broke off, or took longer than {}",
                duration::format(self.timeout)
            ))
            .hint(reply::route_hint(&origin, status));
            if cause.kind() == ErrorKind::TimedOut {
                timed_out(&error);
            }
            error
        })?;
        mutex::lock(&silence).answered(url.path());
        client.keep(connection);
        Ok(Ok(Reply::new(origin, status, headers, body, sent_at)))
    }

    /// Whether a URL's server gives any reply at all to a request for its root.
    fn does_answer(&self, url: &Url) -> bool {
        let mut root = url.clone();
        root.set_path("/");
        root.set_query(None);
        let probe = self.with_timeout_at_most(self.timeout / 4);
        probe.exchange(&Call::get(root.clone()), &root).is_ok()
    }

    /// The client for a URL's origin. Fails if a credential may not be sent there.
    fn client(&self, url: &Url) -> Result<Arc<Client>> {
        self.pooled_client(url, self.settings.digest(&[&address::origin(url)]))
    }

    /// As [`Self::client`]. `key` tells it from the others in the pool.
    fn pooled_client(&self, url: &Url, key: Digest) -> Result<Arc<Client>> {
        self.ensure_tls(url)?;
        let mut pool = mutex::lock(&self.pool.0);
        if let Some(client) = pool.get(&key) {
            return Ok(Arc::clone(client));
        }
        let client = Arc::new(Client::new(self.dialer(url, self.tls()?)?));
        // A proxy may be asked for any number of origins.
        if pool.len() >= MOST_CLIENTS {
            pool.retain(|_, other| Arc::strong_count(other) > 1);
        }
        pool.insert(key, Arc::clone(&client));
        Ok(client)
    }

    fn ensure_tls(&self, url: &Url) -> Result<()> {
        let allows_http =
            address::is_loopback(url) || self.settings.get(Settings::ALLOW_HTTP).is_some();
        if url.scheme() == "https" || allows_http {
            return Ok(());
        }
        let origin = address::origin(url);
        Err(Error::config(format!("{origin} does not use TLS, so no credential is sent to it"))
            .hint("use https, or set `allow_http = true`"))
    }

    fn tls(&self) -> Result<Arc<rustls::ClientConfig>> {
        tls::client_config(&self.settings).map(Arc::new)
    }

    fn dialer(&self, url: &Url, tls: Arc<rustls::ClientConfig>) -> Result<Dialer> {
        Ok(Dialer {
            server: url.clone(),
            socket: self.settings.socket_for(url).map(str::to_owned),
            proxy: self.proxy(url)?,
            tls,
            server_name: tls::server_name(&self.settings)?,
            is_public_only: self.is_public_only,
        })
    }

    fn proxy(&self, url: &Url) -> Result<Option<proxy::Proxy>> {
        Ok(match self.settings.get(Settings::PROXY) {
            _ if self.settings.socket_for(url).is_some() => None,
            Some("") => None,
            Some(proxy) => Some(proxy::Proxy::configured(proxy)?),
            None if address::is_loopback(url) => None,
            None => self.proxy_variables.clone()?.proxy_for(url),
        })
    }
}
