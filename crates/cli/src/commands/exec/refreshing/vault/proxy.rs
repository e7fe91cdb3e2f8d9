//! Sends a client's request on to Vault, with the current token in place of the run's secret.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use freshcred_core::{Demand, Error, Fields, Result, SIZE_LIMIT, Secret, mutex};
use freshcred_net::http::{Address, Relay};
use freshcred_net::listener::{self, Body, error_reply, whole};
use http_body_util::{BodyExt as _, Limited};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use url::Url;

use super::super::supply::Supply;
use super::tokens::{self, Issued};

const TOKEN: &str = "x-vault-token";
const NAMESPACE: &str = "x-vault-namespace";

/// A body up to this size is kept, so that the request can be sent again. A larger one is streamed.
const LONGEST_KEPT: u64 = 1 << 20;

/// How long requests go straight to the leader that a standby has named.
const LEADER_KEPT: Duration = Duration::from_secs(10);

/// The least time between two checks of the token. Most denials are only a policy's.
const CHECK_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Proxy {
    supply: Arc<Supply>,
    relay: Relay,
    /// The server's base URL, with no final slash.
    server: String,
    namespace: Option<HeaderValue>,
    secret: Secret,
    issued: Issued,
    /// The leader's origin, and when a standby named it.
    leader: Mutex<Option<(String, Instant)>>,
    /// When the token was last checked. It is held during a check, so that other requests wait for that.
    checked: tokio::sync::Mutex<Option<Instant>>,
}

impl Proxy {
    pub(super) fn new(
        supply: Arc<Supply>,
        relay: Relay,
        address: &Address,
        namespace: Option<String>,
        secret: Secret,
    ) -> Self {
        let server = address.join("/").as_str().trim_end_matches('/').to_owned();
        let namespace = namespace.and_then(|name| name.try_into().ok());
        let (issued, leader, checked) = Default::default();
        Self { supply, relay, server, namespace, secret, issued, leader, checked }
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Option<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let in_header = head.headers.get(TOKEN).and_then(|token| token.to_str().ok());
        let presented = in_header.or_else(|| listener::bearer(&head.headers))?.to_owned();
        let is_login = listener::is_secret(&presented, &self.secret);
        if !(is_login || self.issued.has(&presented)) || leaves_the_api(head.uri.path()) {
            return None;
        }
        listener::trust(&head.extensions);
        if listener::bearer(&head.headers) == Some(&presented) {
            head.headers.remove(header::AUTHORIZATION);
        }
        let reply = self.forward(head, body, if is_login { None } else { Some(presented) }).await;
        Some(reply.unwrap_or_else(|error| error_reply(StatusCode::BAD_GATEWAY, &error.to_string())))
    }

    /// `own_token` is one that the command has made. Without one, the login's is sent.
    async fn forward(
        &self,
        mut head: Parts,
        body: Incoming,
        own_token: Option<String>,
    ) -> Result<Response<Body>> {
        if let Some(namespace) = &self.namespace {
            head.headers.entry(NAMESPACE).or_insert_with(|| namespace.clone());
        }
        let is_inspected = tokens::may_be_in_reply(&head);
        if is_inspected {
            head.headers.remove(header::ACCEPT_ENCODING);
        }
        let mut login = self.login_token().await?;
        let token = own_token.as_deref().unwrap_or(login.expose());

        let reply = if body.size_hint().upper().is_some_and(|size| size <= LONGEST_KEPT) {
            let body = read(body).await?;
            let mut reply = self.send_to_leader(&head, &body, token).await?;
            if reply.status() == StatusCode::FORBIDDEN
                && own_token.is_none()
                && let Some(new) = self.replacement_for(&login).await
            {
                login = new;
                reply = self.send_to_leader(&head, &body, login.expose()).await?;
            }
            reply
        } else {
            let mut reply = self.send(&head, body.boxed(), token).await?;
            // The body is gone, so the client is asked to send it here again.
            if self.note_leader(&reply) {
                let here = head.headers[header::HOST].to_str().unwrap_or_default();
                let location = format!("http://{here}{}", head.uri).try_into();
                reply.headers_mut().extend(location.ok().map(|url| (header::LOCATION, url)));
            }
            reply
        };
        if !is_inspected {
            return Ok(reply.map(Incoming::boxed));
        }
        let (mut reply, body) = reply.into_parts();
        reply.headers.remove(header::CONTENT_LENGTH);
        let body = self.issued.inspect(&read(body).await?, login.expose(), &self.secret);
        Ok(Response::from_parts(reply, whole(body)))
    }

    async fn login_token(&self) -> Result<Secret> {
        Ok(self.supply.valid().await?.fields.expose(Fields::TOKEN).into())
    }

    /// Asks Vault about a token that it has denied something. Returns a new one if that was dead.
    async fn replacement_for(&self, denied: &Secret) -> Option<Secret> {
        let mut checked = self.checked.lock().await;
        if checked.is_none_or(|time| time.elapsed() >= CHECK_PAUSE) {
            let (supply, demand) =
                (Arc::clone(&self.supply), Demand { recheck: true, ..Demand::default() });
            let _ = tokio::task::spawn_blocking(move || supply.update(demand).map(drop)).await;
            *checked = Some(Instant::now());
        }
        self.login_token().await.ok().filter(|token| token != denied)
    }

    /// Follows a standby's redirect, which the client would follow with the run's secret.
    async fn send_to_leader(
        &self,
        head: &Parts,
        body: &Bytes,
        token: &str,
    ) -> Result<Response<Incoming>> {
        let reply = self.send(head, whole(body.clone()), token).await?;
        if self.note_leader(&reply) {
            self.send(head, whole(body.clone()), token).await
        } else {
            Ok(reply)
        }
    }

    async fn send(&self, head: &Parts, body: Body, token: &str) -> Result<Response<Incoming>> {
        let leader =
            mutex::lock(&self.leader).clone().filter(|(_, named)| named.elapsed() < LEADER_KEPT);
        let base = leader.as_ref().map_or(&self.server, |(origin, _)| origin);
        let request = Request::builder()
            .method(&head.method)
            .uri(format!("{base}{}", head.uri))
            .header(TOKEN, token);
        let mut request =
            request.body(body).map_err(|_| Error::other("the request is not valid HTTP"))?;
        for (name, value) in head.headers.iter().filter(|(name, _)| *name != TOKEN) {
            request.headers_mut().append(name, value.clone());
        }
        // After a failure, the configured server may name another leader.
        self.relay.send(request).await.inspect_err(|_| *mutex::lock(&self.leader) = None)
    }

    /// Whether a reply is a standby's redirect. As for the Vault CLI, it may not lead from https to http.
    fn note_leader(&self, reply: &Response<Incoming>) -> bool {
        let location = reply
            .headers()
            .get(header::LOCATION)
            .and_then(|url| Url::parse(url.to_str().ok()?).ok());
        let (StatusCode::TEMPORARY_REDIRECT, Some(leader)) = (reply.status(), location) else {
            return false;
        };
        let is_safe = leader.scheme() == "https" || self.server.starts_with("http://");
        if !is_safe || !leader.path().starts_with("/v1/") {
            return false;
        }
        *mutex::lock(&self.leader) = Some((leader.origin().ascii_serialization(), Instant::now()));
        true
    }
}

/// A gateway may resolve `..`, and so send the login's headers to something else on that host.
fn leaves_the_api(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/");
    path.split(['/', '\\']).any(|part| part == "..")
}

async fn read(body: Incoming) -> Result<Bytes> {
    let all = Limited::new(body, SIZE_LIMIT).collect().await;
    all.map(|all| all.to_bytes())
        .map_err(|error| Error::unavailable(format!("cannot read a body: {error}")))
}
