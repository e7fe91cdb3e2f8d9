//! The loopback port to which a provider sends the browser back (RFC 8252, section 7.3).

pub mod wire;

use std::collections::VecDeque;
use std::io::{ErrorKind, Read as _, Write as _};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::time::Duration;

use freshcred_core::cache::PERSON_TIMEOUT;
use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Result, Secret, duration, os, text};
use url::{Host, Url};

use crate::{browser, http};

/// The settings of every source with a browser login.
pub const KEYS: &[Key] = &[
    Key::new("redirect_url", Shape::Text, "For a browser login: the registered redirect URL."),
    Key::new("redirect_port", Shape::Number, "For a browser login: the port to listen on."),
];

const POLL: Duration = Duration::from_millis(20);
const MOST_CONNECTIONS: usize = 64;
/// Browsers send every cookie that any program on `localhost` has set.
const LONGEST_HEAD: usize = 256 << 10;

/// The URL that the provider sends the browser back to, and the port to listen on.
pub struct Redirect {
    url: Url,
    /// 0 for any.
    port: u16,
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

/// A connection, and what it has sent so far.
struct Connection {
    stream: TcpStream,
    head: Vec<u8>,
}

impl Redirect {
    /// Reads [`KEYS`]. `default` is the URL to use if `redirect_url` is not set.
    pub fn read(table: &Table, default: &str) -> Result<Self> {
        let given = table.optional("redirect_url", Item::str)?;
        let text = given.unwrap_or(default);
        let mut url =
            http::endpoint("`redirect_url`", text).map_err(|error| table.error(error.message))?;
        let port = table.optional("redirect_port", Item::integer)?;
        if port.is_none() && !is_local(&url) {
            return Err(table
                .error("`redirect_url` is not a plain http address on this machine")
                .hint("use http://127.0.0.1/…, or set `redirect_port` to the local port that it is forwarded to"));
        }
        if given.is_none() && port.is_some() {
            let _ = url.set_port(None);
        }
        Ok(Self { port: port.or(url.port()).unwrap_or(0), url, ends_in_slash: text.ends_with('/') })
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
            listener.set_nonblocking(true)?;
            std::io::Result::Ok((listener.local_addr()?.port(), listener))
        };
        let (port, listener) = bind(address, self.port).map_err(|error| {
            Error::config(format!("cannot listen on port {} for the login: {error}", self.port))
                .hint("end the program that uses it, or set `redirect_port`")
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
        browser::open(cx.env(), &format!("to log in for `{}`, open", cx.name()), page);
        let (connection, answer) = self.wait(cx, state)?;
        let code = match answer.code {
            Ok(code) => code,
            Err(reason) => {
                connection.reply("403 Forbidden", &format!("The login was denied: {reason}"));
                return Err(denied(cx, &reason));
            }
        };
        cx.conceal(&code);
        let outcome = redeem(cx, &code, answer.issuer.as_deref());
        match outcome {
            Ok(_) => connection.reply("200 OK", "You are logged in, and can close this tab."),
            Err(_) => {
                connection.reply("403 Forbidden", "The login failed. Your terminal says why.")
            }
        }
        outcome
    }

    /// Serves all connections in turn, since browsers open some that they never use.
    fn wait(&self, cx: &Context, state: &str) -> Result<(Connection, wire::Answer)> {
        let (started, mut connections) = (cx.now(), VecDeque::new());
        while cx.now().since(started) < PERSON_TIMEOUT {
            let arrivals = self.listeners.iter().filter_map(|listener| listener.accept().ok());
            connections.extend(arrivals.filter_map(|(stream, _)| Connection::new(stream)));
            connections.drain(..connections.len().saturating_sub(MOST_CONNECTIONS));
            for mut connection in std::mem::take(&mut connections) {
                if !connection.has_finished() {
                    connections.push_back(connection);
                } else if let Some(answer) = wire::parse(&connection.head, &self.path, state) {
                    return Ok((connection, answer));
                } else {
                    connection.reply("404 Not Found", "This is not the login that is in progress.");
                }
            }
            cx.sleep(POLL);
        }
        Err(timed_out(cx, PERSON_TIMEOUT))
    }
}

impl Connection {
    fn new(stream: TcpStream) -> Option<Self> {
        stream.set_nonblocking(true).ok()?;
        Some(Self { stream, head: Vec::new() })
    }

    /// Reads what has arrived, and returns whether that is all that will be read.
    fn has_finished(&mut self) -> bool {
        let room = (LONGEST_HEAD - self.head.len()) as u64;
        let read = (&self.stream).take(room).read_to_end(&mut self.head);
        !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            || self.head.windows(4).any(|bytes| bytes == b"\r\n\r\n")
    }

    /// Errors are ignored: the login works even if the browser has gone.
    fn reply(mut self, status: &str, message: &str) {
        let _ = self.stream.write_all(wire::page(status, message).as_bytes());
    }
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
