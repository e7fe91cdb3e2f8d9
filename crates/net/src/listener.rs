//! An HTTP server on loopback, for one command. Other users and web pages can reach loopback too,
//! so it checks `Host`, and keeps only connections that have shown a secret.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::{Secret, debug};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt as _, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HOST, HeaderMap};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use subtle::ConstantTimeEq as _;
use tokio::io::{AsyncWriteExt as _, BufReader};

use crate::server::{self, Admission, MOST_WITH_PROXY, Server, Stream, Trust};

const LONGEST_HEAD: usize = 64 << 10;

/// How long a connection stays open if it shows no secret.
const TIME_TO_AUTHENTICATE: Duration = Duration::from_secs(5);

/// How long it then stays open between two requests. Vault has the same limit.
const LONGEST_IDLE: Duration = Duration::from_secs(300);

/// The body of a request or a reply, whole or streamed.
pub type Body = BoxBody<Bytes, BodyError>;

pub type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// The reply to a request, or `None` if the request lacks the secret.
pub type Answer = Pin<Box<dyn Future<Output = Option<Response<Body>>> + Send>>;

pub type Handler = dyn Fn(Request<Incoming>) -> Answer + Send + Sync;

/// All that a listener answers.
#[derive(Default)]
pub struct Handlers {
    /// For the requests to the listener itself, by the first part of their path.
    pub own: BTreeMap<&'static str, Arc<Handler>>,
    /// For those that name another server.
    pub proxy: Option<Arc<Handler>>,
}

/// An open port that is not served yet.
pub struct Port {
    socket: TcpListener,
    /// `127.0.0.1:PORT`.
    host: String,
}

/// A port that is being served. Dropping this closes it, with all its connections.
pub type Listener = Server;

impl Port {
    /// Opens any free port.
    pub fn open() -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        Ok(Self { host: socket.local_addr()?.to_string(), socket })
    }

    /// The base URL, with no final slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    /// Answers requests on one thread of its own, which the handlers must not block.
    pub fn serve(self, handlers: Arc<Handlers>) -> io::Result<Listener> {
        let wanted =
            if handlers.proxy.is_some() { MOST_WITH_PROXY } else { server::MOST_CONNECTIONS };
        let (most, route) = (server::most_proxied_connections(wanted), handlers.at(self.host));
        let when_full: Arc<Handler> = Arc::new(move |_| too_many(most));
        server::serve_ports(
            vec![self.socket],
            most,
            move |stream, Admission { trust, has_room }| {
                let handler = if has_room { &route } else { &when_full };
                serve_connection(stream, Arc::clone(handler), trust)
            },
        )
    }

    pub fn number(&self) -> u16 {
        self.socket.local_addr().map_or(0, |address| address.port())
    }

    /// Passes each connection on to a lender's socket, with `opening` sent first. The lender closes
    /// those that show no secret.
    pub fn pass_to(self, socket: PathBuf, opening: String) -> io::Result<Listener> {
        let most = server::most_proxied_connections(MOST_WITH_PROXY);
        server::serve_ports(
            vec![self.socket],
            most,
            move |client, Admission { trust, has_room }| {
                let (socket, opening) = (socket.clone(), opening.clone());
                trust.give();
                async move {
                    if !has_room {
                        return serve_connection(
                            client,
                            Arc::new(move |_| too_many(most)),
                            Trust::default(),
                        )
                        .await;
                    }
                    let open = async {
                        let mut lender = server::connect_local(&socket).await?;
                        lender.write_all(opening.as_bytes()).await.map(|()| lender)
                    };
                    match open.await {
                        Ok(lender) => pass_on(client, lender).await,
                        Err(_) => {
                            serve_connection(client, Arc::new(|_| no_lender()), Trust::default())
                                .await
                        }
                    }
                }
            },
        )
    }
}

impl Handlers {
    /// Answers a connection that a borrower has accepted at its own `port`.
    pub async fn serve_passed(self: Arc<Self>, stream: Stream, port: u16) {
        let trust = Trust::default();
        serve_connection(stream, self.at(format!("127.0.0.1:{port}")), trust.clone()).await;
        // A tunnel counts against the socket's limit for as long as it is open.
        while trust.has_clones() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The handler for the port at `host`.
    fn at(self: Arc<Self>, host: String) -> Arc<Handler> {
        Arc::new(move |request| {
            // Guards against DNS rebinding: such a page still sends its own host name.
            let is_own = request.headers().get(HOST).is_some_and(|named| *named == host);
            let handler = match request.uri().authority() {
                None if is_own => {
                    request.uri().path().split('/').nth(1).and_then(|first| self.own.get(first))
                }
                None => None,
                Some(_) => self.proxy.as_ref(),
            };
            match handler {
                Some(handler) => handler(request),
                None => Box::pin(async { None }),
            }
        })
    }
}

/// Ends soon after the lender has closed its side, whatever the client does, so that a stranger cannot
/// keep a place.
async fn pass_on(client: Stream, lender: Stream) {
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (mut from_lender, mut to_lender) = tokio::io::split(lender);
    let mut upward = tokio::task::JoinSet::new();
    upward.spawn(async move {
        let mut from_client = BufReader::with_capacity(LONGEST_HEAD, &mut from_client);
        let _ = tokio::io::copy_buf(&mut from_client, &mut to_lender).await;
        to_lender.shutdown().await
    });
    let mut from_lender = BufReader::with_capacity(LONGEST_HEAD, &mut from_lender);
    let _ = tokio::io::copy_buf(&mut from_lender, &mut to_client).await;
    let _ = to_client.shutdown().await;
    let _ = tokio::time::timeout(TIME_TO_AUTHENTICATE, upward.join_next()).await;
}

async fn serve_connection(stream: Stream, handler: Arc<Handler>, trust: Trust) {
    let answer = |request| {
        let answer = handler(request);
        async move { answer.await.unwrap_or_else(refusal) }
    };
    let mut connection = pin!(serve_http(stream, &trust, answer));
    let is_open = tokio::time::timeout(TIME_TO_AUTHENTICATE, &mut connection).await.is_err();
    if is_open && trust.is_given() {
        connection.await;
    }
}

/// Answers the requests of one connection, until it is closed or upgraded.
pub(crate) async fn serve_http<Reply: Future<Output = Response<Body>>>(
    stream: Stream,
    trust: &Trust,
    answer: impl Fn(Request<Incoming>) -> Reply,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(trust.clone());
        let reply = answer(request);
        async move { Ok::<_, Infallible>(reply.await) }
    });
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE).max_buf_size(LONGEST_HEAD);
    // The buffer can grow beyond its limit, so that alone lets some longer heads through.
    settings.max_header_size(LONGEST_HEAD);
    let outcome = settings.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    if let Some(error) = outcome.err().filter(hyper::Error::is_parse) {
        debug!("a client's request is refused, since it is not valid HTTP: {error}");
    }
}

/// Keeps the connection of a request open, since the request has shown a secret.
pub fn trust(extensions: &hyper::http::Extensions) {
    if let Some(trust) = extensions.get::<Trust>() {
        trust.give();
    }
}

/// Compares in constant time.
pub fn is_secret(presented: &str, secret: &Secret) -> bool {
    presented.as_bytes().ct_eq(secret.expose().as_bytes()).into()
}

/// The token in an `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A body that is not streamed.
pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// A body that is passed on as it comes.
pub fn streamed(body: Incoming) -> Body {
    body.map_err(BodyError::from).boxed()
}

/// A reply of JSON.
pub fn json_reply(status: StatusCode, body: &Value) -> Response<Body> {
    let reply = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    reply
        .header(CACHE_CONTROL, "no-store")
        .body(whole(body.to_string()))
        .expect("the headers are valid")
}

/// An error, in a form that both Vault's clients and OAuth's can show.
pub fn error_reply(status: StatusCode, cause: &str) -> Response<Body> {
    let cause = format!("freshcred exec: {cause}");
    let code = if status.is_server_error() { "temporarily_unavailable" } else { "access_denied" };
    json_reply(status, &json!({ "errors": [cause], "error": code, "error_description": cause }))
}

fn refusal() -> Response<Body> {
    let cause = "permission denied: the request lacks this run's token, or names another host";
    last_reply(StatusCode::FORBIDDEN, cause)
}

fn too_many(most: usize) -> Answer {
    let cause = format!("the command already has {most} connections open; close some");
    Box::pin(async move { Some(last_reply(StatusCode::SERVICE_UNAVAILABLE, &cause)) })
}

fn no_lender() -> Answer {
    let cause = "the lender has ended, or cannot be reached";
    Box::pin(async move { Some(last_reply(StatusCode::BAD_GATEWAY, cause)) })
}

/// An error that ends its connection.
fn last_reply(status: StatusCode, cause: &str) -> Response<Body> {
    let mut reply = error_reply(status, cause);
    reply.headers_mut().insert(CONNECTION, "close".parse().expect("it is a valid header"));
    reply
}
