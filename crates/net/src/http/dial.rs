//! Opens a connection to one server: directly, through a proxy or over a Unix socket, and with TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tower_service::Service as _;
use url::Url;

use super::fault::{Cause, Fault};
use super::proxy::{Protocol, Proxy};
use super::{address, tls};
use crate::server::Stream;

/// The `User-Agent` of freshcred's own requests.
pub(super) const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("freshcred/", env!("CARGO_PKG_VERSION")));

pub(super) struct Dialer {
    /// Only its scheme, host and port count.
    pub(super) server: Url,
    #[allow(dead_code, reason = "Windows has no Unix sockets")]
    pub(super) socket: Option<String>,
    pub(super) proxy: Option<Proxy>,
    pub(super) tls: Arc<ClientConfig>,
    /// Replaces the host in every TLS handshake. As in Go, that includes one with a proxy.
    pub(super) server_name: Option<ServerName<'static>>,
    /// The server may have only a public address. A proxy resolves its name, and so decides that.
    pub(super) is_public_only: bool,
}

impl Dialer {
    /// The proxy, if it is sent the requests themselves and is not asked for a tunnel.
    pub(super) fn forwarding_proxy(&self) -> Option<&Proxy> {
        let proxy = self.proxy.as_ref()?;
        (proxy.protocol == Protocol::Http && self.server.scheme() == "http").then_some(proxy)
    }

    pub(super) async fn connect(&self) -> Result<Stream, Fault> {
        self.secure(self.reach().await?, &self.server).await.map_err(Fault::Connect)
    }

    /// A connection to the server on which nothing has been sent yet.
    pub(super) async fn reach(&self) -> Result<Stream, Fault> {
        match &self.proxy {
            Some(proxy) => self.through(proxy).await.map_err(Fault::Proxy),
            None => self.open(&self.server).await.map_err(Fault::Connect),
        }
    }

    async fn open(&self, url: &Url) -> Result<Stream, Cause> {
        freshcred_core::with_unix_sockets! {
            if let Some(path) = &self.socket {
                return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
            }
        }
        // The name is resolved once, so that the addresses that are checked are those that are used.
        let mut addresses = Vec::from_iter(lookup_host(host_and_port(url)).await?);
        if self.is_public_only && self.proxy.is_none() {
            addresses.retain(|address| super::is_public(address.ip()));
            if addresses.is_empty() {
                return Err(
                    "its address is not public, so `confine.hosts` must name it in full".into()
                );
            }
        }
        Ok(Box::new(connect_to_any(addresses.into_iter()).await?))
    }

    /// Starts TLS if `url` is an `https` one.
    async fn secure(&self, stream: Stream, url: &Url) -> Result<Stream, Cause> {
        if url.scheme() != "https" {
            return Ok(stream);
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let name = match &self.server_name {
            Some(name) => name.clone(),
            None => host.to_owned().try_into()?,
        };
        let connector = TlsConnector::from(Arc::clone(&self.tls));
        Ok(Box::new(connector.connect(name, tls::buffered(stream)).await?))
    }

    async fn through(&self, proxy: &Proxy) -> Result<Stream, Cause> {
        let (at, server) = (uri(&proxy.url)?, uri(&self.server)?);
        let stream = match proxy.protocol {
            Protocol::Http => {
                let stream = self.secure(self.open(&proxy.url).await?, &proxy.url).await?;
                if self.forwarding_proxy().is_some() {
                    return Ok(stream);
                }
                return tunnel(stream, proxy, &host_and_port(&self.server)).await;
            }
            Protocol::Socks4 { resolves_names } => {
                SocksV4::new(at, tcp()).local_dns(!resolves_names).call(server).await?
            }
            Protocol::Socks5 => {
                let mut socks = SocksV5::new(at, tcp()).local_dns(false);
                if let Some((user, password)) = address::login(&proxy.url) {
                    socks = socks.with_auth(user, password);
                }
                socks.call(server).await?
            }
        };
        Ok(Box::new(stream.into_inner()))
    }
}

/// Connects to the first of a name's addresses that answers. The next is tried as soon as one fails
/// or is slow, while the earlier attempts go on (RFC 8305).
async fn connect_to_any(
    mut addresses: impl Iterator<Item = SocketAddr>,
) -> Result<TcpStream, Cause> {
    const HEAD_START: Duration = Duration::from_millis(250);
    let (mut attempts, mut first_error) = (JoinSet::new(), None::<Cause>);
    loop {
        if let Some(address) = addresses.next() {
            attempts.spawn(tcp().call(format!("http://{address}").parse()?));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream.into_inner()),
                Err(error) => _ = first_error.get_or_insert(error.into()),
            },
            Ok(None) => return Err(first_error.unwrap_or_else(|| "the name has no address".into())),
            Err(_) => {}
        }
    }
}

/// Asks an HTTP proxy to connect `stream` to `server`.
async fn tunnel(stream: Stream, proxy: &Proxy, server: &str) -> Result<Stream, Cause> {
    let request = Request::connect(server).header(HOST, server).header(USER_AGENT, AGENT);
    let mut request = request.body(String::new())?;
    if let Some(login) = basic_login(&proxy.url) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, login);
    }
    // Some proxies read header names in their usual case only.
    let (mut connection, driver) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver.with_upgrades());
    let response = connection.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}

/// The user name and password in a URL, as a header of HTTP Basic.
pub(super) fn basic_login(url: &Url) -> Option<HeaderValue> {
    let (user, password) = address::login(url)?;
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).try_into().ok()
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_keepalive(Some(Duration::from_secs(15)));
    connector
}

/// The host and port in the form that hyper's connectors take. They add no TLS.
fn uri(url: &Url) -> Result<Uri, Cause> {
    Ok(format!("http://{}", host_and_port(url)).parse()?)
}

fn host_and_port(url: &Url) -> String {
    const SOCKS_PORT: u16 = 1080;
    let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
    format!("{}:{port}", url.host_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    /// Linux drops the packets for a socket whose queue is full, as a machine that is off does.
    #[test]
    fn an_address_that_is_dead_or_refuses_is_passed_over() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let bound = || {
                let socket = TcpSocket::new_v4().unwrap();
                socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
                (socket.local_addr().unwrap(), socket)
            };
            let [(dead, full), (refusing, _closed), (live, open)] = [bound(), bound(), bound()];
            let _listeners = (full.listen(0).unwrap(), open.listen(8).unwrap());
            let _queued = TcpStream::connect(dead).await.unwrap();
            let dead = (std::env::consts::OS == "linux").then_some(dead);
            let stream = connect_to_any(dead.into_iter().chain([refusing, live])).await.unwrap();
            assert_eq!(stream.peer_addr().unwrap(), live);
            assert!(connect_to_any([refusing].into_iter()).await.is_err());
        });
    }
}
