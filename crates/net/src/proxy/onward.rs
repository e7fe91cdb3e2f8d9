//! The ways to the hosts that get no credential from this proxy.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};

use freshcred_core::engine::Context;
use freshcred_core::{Environment, Result, Transport, debug};
use hyper::StatusCode;
use tokio::io::copy_bidirectional_with_sizes;

use super::Target;
use super::allowed::Way;
use super::exchange::TUNNEL_BUFFER;
use super::refusal::Refusal;
use crate::http::{Http, Relay};
use crate::server::{self, Admission, Server, Stream};

/// Decides whether a borrower may reach a server.
pub type Limit = Box<dyn Fn(&Target) -> Option<Way> + Send + Sync>;

pub struct Onward {
    /// Directly, or through the person's own proxy.
    usual: Relay,
    /// The same, for public addresses only.
    public: Relay,
    /// Through the proxy of a lender or of a run that this one is inside, for each of its hosts.
    outer: BTreeMap<Target, Relay>,
    /// With `None`, the command may reach any server.
    limit: Option<Limit>,
}

impl Onward {
    /// `env` has the variables that the command would have had without any run's proxy. `runs` has
    /// the proxy's URL and the hosts of each run that this one is inside, outermost first.
    pub fn open(
        cx: &mut Context,
        env: &dyn Environment,
        runs: &[(String, Vec<Target>)],
        limit: Option<Limit>,
    ) -> Result<Self> {
        let mut outer = BTreeMap::new();
        for (url, hosts) in runs {
            let way = Self::through(cx, url)?;
            outer.extend(hosts.iter().map(|host| (host.clone(), way.clone())));
        }
        let usual = client(cx, None)?.with_proxies_of(env);
        let mut public = usual.clone();
        public.is_public_only = true;
        Ok(Self { usual: Relay::new(usual), public: Relay::new(public), outer, limit })
    }

    /// The way through the proxy at `url`.
    pub fn through(cx: &mut Context, url: &str) -> Result<Relay> {
        client(cx, Some(url.to_owned())).map(Relay::new)
    }

    /// With `is_unread`, no outer run is to add its credential.
    pub(super) fn to(&self, target: &Target, is_unread: bool) -> Result<Relay, Refusal> {
        if let Some(outer) = self.outer.get(target).filter(|_| !is_unread) {
            return Ok(outer.clone());
        }
        match self.limit.as_ref().map_or(Some(Way::Usual), |limit| limit(target)) {
            Some(Way::Usual) => Ok(self.usual.clone()),
            Some(Way::IfPublic) => Ok(self.public.clone()),
            Some(Way::Own(way)) => Ok(way),
            None => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("{target} is not allowed; add it to `confine.hosts` in the set"),
            )),
        }
    }
}

fn client(cx: &mut Context, proxy: Option<String>) -> Result<Http> {
    Http::open(cx, &Transport { proxy, allow_http: true, ..Transport::default() })
}

/// A port of a sandbox's own loopback, which stands for the same port outside. Most clients use no
/// proxy for loopback.
pub struct LoopbackPort(TcpListener, Target);

impl LoopbackPort {
    /// `None` if the server is not on loopback.
    pub fn open(target: &Target) -> Option<io::Result<Self>> {
        let address = target
            .address()
            .or((target.name() == "localhost").then_some(Ipv4Addr::LOCALHOST.into()));
        let port =
            TcpListener::bind((address.filter(|address| address.is_loopback())?, target.port()));
        Some(port.map(|port| Self(port, target.clone())))
    }

    /// Passes each connection on by `way`.
    pub fn serve(self, way: Relay) -> io::Result<Server> {
        let url = self.1.url();
        server::serve_ports(vec![self.0], server::MOST_CONNECTIONS, move |client, admission| {
            let (way, url, Admission { trust, has_room }) = (way.clone(), url.clone(), admission);
            trust.give();
            async move {
                match has_room.then(|| way.tunnel(&url)) {
                    Some(tunnel) => match tunnel.await {
                        Ok(server) => join(client, server).await,
                        Err(error) => debug!("{error}"),
                    },
                    None => debug!("{url} has too many connections"),
                }
            }
        })
    }
}

/// Passes bytes both ways until both have ended.
pub(super) async fn join(mut client: Stream, mut server: Stream) {
    let _ =
        copy_bidirectional_with_sizes(&mut client, &mut server, TUNNEL_BUFFER, TUNNEL_BUFFER).await;
}
