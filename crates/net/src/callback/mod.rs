//! The loopback port to which a provider sends the browser back (RFC 8252, section 7.3).

pub mod wire;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use freshcred_core::cache::PERSON_TIMEOUT;
use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Result, Secret, duration, os, text};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use url::{Host, Url};

use crate::server::{self, Server, Stream, Trust};
use crate::{browser, http};

/// The settings of every source with a browser login.
pub const KEYS: &[Key] = &[
    Key::new("redirect_url", Shape::Text, "For a browser login: the registered redirect URL."),
    Key::new(
        "redirect_port",
        Shape::List(&Shape::Number),
        "For a browser login: the port to listen on, or several to try.",
    ),
];

const POLL: Duration = Duration::from_millis(20);
/// How long the browser may take to read its page.
const TIME_TO_REPLY: Duration = Duration::from_secs(2);
pub(crate) const MOST_CONNECTIONS: usize = 64;
/// Browsers send every cookie that any program on `localhost` has set.
pub(crate) const LONGEST_HEAD: usize = 256 << 10;

/// The URL that the provider sends the browser back to, and the port to listen on.
pub struct Redirect {
    url: Url,
    /// The first that is free is used. 0 is any.
    ports: Vec<u16>,
    /// Providers compare the text, and parsing adds a slash to a bare host.
    ends_in_slash: bool,
}

/// The listening port, which closes when this is dropped.
pub struct Callback {
    /// The redirect URL to give to the provider.
    pub url: String,
    path: String,
    listeners: Vec<TcpListener>,
}

/// The request that completes the login, and where to report it.
struct Awaited {
    path: String,
    state: String,
    arrivals: mpsc::Sender<(wire::Answer, Tab)>,
}

/// The browser's tab, which has brought the provider's answer and waits for a page.
struct Tab {
    page: oneshot::Sender<(StatusCode, String)>,
    /// Nothing is sent on this. It ends when the tab's connection is closed.
    closed: mpsc::Receiver<Infallible>,
}

impl Redirect {
    /// Reads [`KEYS`]. `default` is the URL to use if `redirect_url` is not set.
    pub fn read(table: &Table, default: &str) -> Result<Self> {
        let given = table.optional("redirect_url", Item::str)?;
        let text = given.unwrap_or(default);
        let mut url =
            http::endpoint("`redirect_url`", text).map_err(|error| table.error(error.message))?;
        let ports = table.get("redirect_port").map(|item| item.list()).unwrap_or_default();
        let mut ports = ports.iter().map(Item::integer).collect::<Result<Vec<u16>>>()?;
        if ports.is_empty() && !is_local(&url) {
            return Err(table
                .error("`redirect_url` is not a plain http address on this machine")
                .hint("use http://127.0.0.1/…, or set `redirect_port` to the local port that it is forwarded to"));
        }
        if ports.is_empty() {
            ports.push(url.port().unwrap_or(0));
        } else if given.is_none() {
            let _ = url.set_port(None);
        }
        Ok(Self { ports, url, ends_in_slash: text.ends_with('/') })
    }

    /// The URL to register with a provider that takes any port on this machine (RFC 8252, 7.3).
    pub fn url_for_any_port(&self) -> String {
        let mut url = self.url.clone();
        if is_local(&url) {
            let _ = url.set_port(None);
        }
        url.into()
    }

    /// Opens the port.
    pub fn listen(&self) -> Result<Callback> {
        let address: IpAddr = match self.url.host() {
            Some(Host::Ipv4(address)) if address.is_loopback() => address.into(),
            Some(Host::Ipv6(address)) if address.is_loopback() => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let bind = |address: IpAddr, port| {
            let listener = TcpListener::bind((address, port))?;
            std::io::Result::Ok((listener.local_addr()?.port(), listener))
        };
        let mut attempts = self.ports.iter().map(|port| bind(address, *port));
        let first = attempts.next().expect("there is always a port");
        let bound = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error));
        let (port, listener) = bound.map_err(|error| {
            let ports: Vec<_> = self.ports.iter().map(u16::to_string).collect();
            Error::config(format!(
                "cannot listen on port {} for the login: {error}",
                ports.join(" or ")
            ))
            .hint("end the program that uses it, or give another in `redirect_port`")
        })?;
        let mut listeners = vec![listener];
        // A browser may take this name for either address.
        if self.url.host_str() == Some("localhost") {
            listeners.extend(bind(Ipv6Addr::LOCALHOST.into(), port).map(|(_, second)| second));
        }
        let mut url = self.url.clone();
        if is_local(&url) && url.port().is_none() {
            let _ = url.set_port(Some(port));
        }
        let text =
            if self.ends_in_slash { url.as_str() } else { url.as_str().trim_end_matches('/') };
        Ok(Callback { url: text.to_owned(), path: url.path().to_owned(), listeners })
    }
}

impl Callback {
    /// Opens `page`, waits for the browser to come back with `state`, and passes the code and the
    /// issuer to `redeem`. The browser is answered last, so that it claims no success too early.
    pub fn log_in<T>(
        &self,
        cx: &mut Context,
        page: &Url,
        state: &str,
        redeem: impl FnOnce(&mut Context, &Secret, Option<&str>) -> Result<T>,
    ) -> Result<T> {
        let (arrivals, arrived) = mpsc::channel();
        let awaited = Awaited { path: self.path.clone(), state: state.to_owned(), arrivals };
        let _server = self.serve(awaited).map_err(|error| {
            Error::config(format!("cannot wait for the browser: {error}"))
                .hint("check the limits on processes and open files")
        })?;
        browser::open(cx.env(), &format!("to log in for `{}`, open", cx.name()), page);
        let (answer, tab) = wait(cx, &arrived)?;
        let code = match answer.code {
            Ok(code) => code,
            Err(reason) => {
                tab.show(StatusCode::FORBIDDEN, &format!("The login was denied: {reason}"));
                return Err(denied(cx, &reason));
            }
        };
        cx.conceal(&code);
        let outcome = redeem(cx, &code, answer.issuer.as_deref());
        match outcome {
            Ok(_) => tab.show(StatusCode::OK, "You are logged in, and can close this tab."),
            Err(_) => tab.show(StatusCode::FORBIDDEN, "The login failed. Your terminal says why."),
        }
        outcome
    }

    fn serve(&self, awaited: Awaited) -> std::io::Result<Server> {
        let ports = self.listeners.iter().map(TcpListener::try_clone).collect::<Result<_, _>>()?;
        let awaited = Arc::new(awaited);
        server::serve_ports(ports, MOST_CONNECTIONS, move |stream, admission| {
            Arc::clone(&awaited).serve_connection(stream, admission.trust)
        })
    }
}

impl Awaited {
    /// Answers one request, and closes the connection.
    async fn serve_connection(self: Arc<Self>, stream: Stream, trust: Trust) {
        // Holds the other end of `Tab::closed` until the page has been written.
        let open = std::sync::OnceLock::new();
        let service = service_fn(|request: Request<Incoming>| {
            let (page, shown) = oneshot::channel();
            if request.method() == Method::GET
                && let Some(answer) =
                    wire::parse(&request.uri().to_string(), &self.path, &self.state)
            {
                trust.give();
                let (sender, closed) = mpsc::channel();
                let _ = open.set(sender);
                let _ = self.arrivals.send((answer, Tab { page, closed }));
            }
            async {
                let stray = "This is not the login that is in progress.";
                let (status, message) =
                    shown.await.unwrap_or((StatusCode::NOT_FOUND, stray.into()));
                Ok::<_, Infallible>(wire::page(status, &message))
            }
        });
        let mut settings = http1::Builder::new();
        settings.keep_alive(false).half_close(true).max_header_size(LONGEST_HEAD);
        let _ = settings.serve_connection(TokioIo::new(stream), service).await;
    }
}

impl Tab {
    /// Returns when the page has been sent. The login works even if the browser has gone.
    fn show(self, status: StatusCode, message: &str) {
        let _ = self.page.send((status, message.to_owned()));
        let _ = self.closed.recv_timeout(TIME_TO_REPLY);
    }
}

/// Polls, so that the time limit follows the injected clock.
fn wait<T>(cx: &Context, arrived: &mpsc::Receiver<T>) -> Result<T> {
    let started = cx.now();
    while cx.now().since(started) < PERSON_TIMEOUT {
        if let Ok(arrival) = arrived.try_recv() {
            return Ok(arrival);
        }
        cx.sleep(POLL);
        cx.ensure_wanted()?;
    }
    Err(timed_out(cx, PERSON_TIMEOUT))
}

/// Returns 256 random bits in hex, for a `state`, a nonce or a PKCE verifier.
pub fn random_token() -> String {
    text::hex(&os::random::<32>())
}

pub(crate) fn denied(cx: &Context, reason: &str) -> Error {
    Error::login_needed(cx.name(), format!("the login was denied: {}", text::printable(reason)))
}

pub(crate) fn timed_out(cx: &Context, waited: Duration) -> Error {
    Error::login_needed(cx.name(), format!("nobody logged in within {}", duration::format(waited)))
}

fn is_local(url: &Url) -> bool {
    url.scheme() == "http" && http::is_loopback(url)
}
