//! A run's HTTPS proxy. For a listed host it ends the command's TLS, and adds a credential to each
//! request (`host.rs`). Any other connection is passed on unread, for a borrower only if
//! `allowed.rs` allows it.
//!
//! The server that a connection names when it is opened chooses both the credential and the
//! destination. Nothing that comes later can change either.

mod additions;
mod allowed;
mod certificates;
mod exchange;
mod host;
mod mask;
mod onward;
mod path;
mod refusal;
mod replay;
mod reply;
mod secrecy;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::{Error, Result, Secret, Timestamp, debug};
use hyper::body::Incoming;
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;

pub use self::additions::{Additions, HostSettings, Keeper};
pub use self::allowed::{Allowed, Way};
use self::exchange::Exchange;
use self::host::Host;
pub use self::host::Listed;
pub use self::mask::{Masker, Secrets};
use self::onward::join;
pub use self::onward::{Limit, LoopbackPort, Onward};
pub use self::path::{Path, Paths};
use self::refusal::Refusal;
pub use self::target::{HTTPS_PORT, Target};
use crate::http::Relay;
use crate::listener::{self, Body, Handler, streamed, whole};
use crate::server::{Stream, Trust};

/// The user name in the proxy's URL. Its password is the run's secret.
pub const USER: &str = "freshcred";

/// With this user name, every host is passed on unread. It is for a client that the run gives another
/// credential for a listed host.
pub const UNREAD_USER: &str = "unread";

struct Proxy<K> {
    /// What follows `Basic` in a request that has the run's secret, for each of the two user names.
    login: Secret,
    unread_login: Secret,
    hosts: BTreeMap<Target, Arc<Host<K>>>,
    onward: Onward,
}

/// The URL with which `user` logs in to the proxy at the listener with the URL `base`.
pub fn url(base: &str, user: &str, secret: &str) -> String {
    base.replace("://", &format!("://{user}:{secret}@"))
}

/// Returns the proxy's handler for the listener, and its CA as PEM.
pub fn start<K: Keeper>(
    listed: BTreeMap<Target, Listed<K>>,
    onward: Onward,
    secret: &Secret,
    now: Timestamp,
) -> Result<(Arc<Handler>, String)> {
    let made = certificates::make(&Vec::from_iter(listed.keys()), now)
        .map_err(|error| Error::other(format!("cannot make the run's CA: {error}")))?;
    let hosts = listed.into_iter().map(|(target, listed)| {
        let tls = Arc::clone(&made.servers[&target]);
        (target.clone(), Host::new(target, listed, tls))
    });
    let [login, unread_login] = [USER, UNREAD_USER]
        .map(|user| STANDARD.encode(format!("{user}:{}", secret.expose())).into());
    let proxy = Arc::new(Proxy { login, unread_login, hosts: hosts.collect(), onward });
    let handler: Arc<Handler> = Arc::new(move |request| {
        let proxy = Arc::clone(&proxy);
        Box::pin(
            async move { Some(proxy.answer(request).await.unwrap_or_else(Refusal::into_reply)) },
        )
    });
    Ok((handler, made.ca))
}

impl<K: Keeper> Proxy<K> {
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let is_unread = has_login(request.headers(), &self.unread_login);
        if !is_unread && !has_login(request.headers(), &self.login) {
            let cause = "the request lacks this run's secret; use the whole URL in HTTPS_PROXY";
            return Err(Refusal::new(StatusCode::PROXY_AUTHENTICATION_REQUIRED, cause));
        }
        listener::trust(request.extensions());
        let is_plain = request.uri().scheme_str() == Some("http");
        let name = request.uri().authority().map_or("", |authority| authority.as_str());
        let target = Target::parse(name, if is_plain { 80 } else { HTTPS_PORT })
            .ok_or_else(|| Refusal::of_request("the server's name is not a plain HOST:PORT"))?;
        let host = self.hosts.get(&target).filter(|_| !is_unread);
        let way = || self.onward.to(&target, is_unread);
        if request.method() == Method::CONNECT {
            return connect(request, &target, host, way).await;
        }
        // Some clients send an `https` request to a proxy as it is, and ask for no tunnel.
        match (request.uri().scheme_str(), host) {
            (Some("https"), Some(host)) => host.answer(request).await,
            (Some("http"), Some(_)) => {
                Err(Refusal::of_request(format!("{target} is reached only with TLS")))
            }
            (Some(scheme @ ("http" | "https")), None) => {
                let origin = format!("{scheme}://{name}");
                let exchange = Exchange::new(request, &origin)?;
                let mut reply = exchange.send_first(&way()?, &HeaderMap::new()).await?;
                exchange.finish(&mut reply, &Secrets::default(), Box::new(|| {}))?;
                Ok(reply.map(streamed))
            }
            _ => Err(Refusal::of_request("the URL is not an http or https one")),
        }
    }
}

/// Gives the connection to a listed `host`, or else passes it on by `way`.
async fn connect<K: Keeper>(
    request: Request<Incoming>,
    target: &Target,
    host: Option<&Arc<Host<K>>>,
    way: impl FnOnce() -> Result<Relay, Refusal>,
) -> Result<Response<Body>, Refusal> {
    let trust = request.extensions().get::<Trust>().cloned().unwrap_or_default();
    let client = hyper::upgrade::on(request);
    let client = async { Some(Box::new(TokioIo::new(client.await.ok()?)) as Stream) };
    if let Some(host) = host.cloned() {
        tokio::spawn(async move {
            if let Some(client) = client.await {
                host.serve(client, &trust).await;
            }
        });
    } else {
        let server = way()?.tunnel(&target.url()).await?;
        debug!("the proxy passes a connection to {target} on unread");
        tokio::spawn(async move {
            let _counts_as_open = trust;
            if let Some(client) = client.await {
                join(client, server).await;
            }
        });
    }
    Ok(Response::new(whole("")))
}

fn has_login(headers: &HeaderMap, login: &Secret) -> bool {
    let value = headers.get(PROXY_AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, shown)| {
        scheme.eq_ignore_ascii_case("basic") && listener::is_secret(shown.trim(), login)
    })
}
