//! `refreshing`: gives the command a way to fetch, in place of a value that would expire.
//!
//! Clients that can run a program ask the run's socket. The others ask a listener on loopback, or
//! use that listener as their proxy.
//! Each consumer says with a [`Wiring`] which of these its clients get, and by which variables.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use freshcred_core::engine::{Context, Engine, Served};
use freshcred_core::{Definition, Demand, Error, Result, Secret, mutex};
use freshcred_net::callback::random_token;
use freshcred_net::listener::{Answer, Handlers, Listener, Port};
use freshcred_net::proxy::{self, HostSettings, Listed, Onward, Target};
use hyper::Request;
use hyper::body::Incoming;

use crate::borrow::Lender;
use crate::frontend::Environment;
use crate::hosts::HostSupply;
use crate::inherited::WithoutRefreshing;
use crate::lend::Lending;
use crate::shared::Run;
use crate::supply::Supply;

/// Sets one family of clients up.
pub type Wire = Box<dyn FnOnce(&mut Wiring) -> Result<()> + Send>;

/// Gives one family of clients their variables and files. See [`Wiring::direct`].
pub type Follow = fn(&mut Wiring, &serde_json::Value) -> Result<()>;

/// What the command has been given so far.
pub struct Wiring {
    pub(crate) run: Arc<Run>,
    without_refreshing: Arc<WithoutRefreshing>,
    /// The variables that this run keeps from the command.
    pub withheld: BTreeSet<String>,
    pub(crate) environment: Environment,
    /// The credentials that went into the supplies.
    pub(crate) sources: Vec<Served>,
    /// By the credential's name.
    pub(crate) on_socket: BTreeMap<String, Arc<Supply>>,
    port: Option<Port>,
    pub(crate) handlers: Handlers,
    /// The hosts that get a credential from the proxy, and the proxy's secret.
    pub(crate) proxy: Option<(Vec<Target>, Secret)>,
    /// Set if this run lends.
    pub lending: Option<Lending>,
    /// Set if this run borrows.
    pub lender: Option<Lender>,
}

impl Wiring {
    pub(crate) fn new(
        run: &Arc<Run>,
        without_refreshing: WithoutRefreshing,
        withheld: BTreeSet<String>,
    ) -> Self {
        Self {
            run: Arc::clone(run),
            without_refreshing: Arc::new(without_refreshing),
            withheld,
            environment: Environment::new(),
            sources: Vec::new(),
            on_socket: BTreeMap::new(),
            port: None,
            handlers: Handlers::default(),
            proxy: None,
            lending: None,
            lender: None,
        }
    }

    /// Has `follow` called where the command is: here, or at each borrower, which finds it by `key`.
    /// So `directions` must hold nothing that the command may not have, and no path or port.
    pub fn direct(
        &mut self,
        key: &str,
        directions: serde_json::Value,
        follow: Follow,
    ) -> Result<()> {
        match &mut self.lending {
            Some(lending) => lending.directions.push((key.to_owned(), directions)),
            None => follow(self, &directions)?,
        }
        Ok(())
    }

    pub fn engine(&self) -> &Engine {
        &self.run.engine
    }

    /// The variables that the command would have without `refreshing`.
    pub fn without_refreshing(&self) -> Arc<dyn freshcred_core::Environment> {
        self.without_refreshing.clone()
    }

    /// Gives the command a variable.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.to_owned(), value.into());
    }

    /// Writes a private file, whose name must have a dot in it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.run.write_file(name, content.as_ref())
    }

    /// Obtains a credential, and keeps it current. `accept` is called for each new one, and fails
    /// if the clients could not use it. `server` is for [`Frontend::probe`](crate::Frontend::probe).
    pub fn supply(
        &mut self,
        definition: &Arc<Definition>,
        server: Option<serde_json::Value>,
        accept: impl Fn(&mut Context, &Served) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Arc<Supply>> {
        let server = server.unwrap_or_default();
        let (supply, sources) = Supply::start(&self.run, definition, server, Box::new(accept))?;
        self.sources.extend(sources);
        Ok(supply)
    }

    /// Lets helpers ask the run's socket for a credential by its name.
    pub fn serve_on_socket(&mut self, supply: Arc<Supply>) {
        self.on_socket.insert(supply.definition.name.clone(), supply);
    }

    /// Where the command finds that socket.
    pub fn socket_path(&self) -> Result<PathBuf> {
        self.lender
            .as_ref()
            .map_or_else(|| self.run.socket_path(), |lender| Ok(lender.socket.clone()))
    }

    /// Has the listener answer the paths that start with `/FIRST`. `route` is given a new secret,
    /// which it must require of each request. Returns that secret.
    pub fn serve_on_listener<Reply>(
        &mut self,
        first: &'static str,
        route: impl FnOnce(Secret) -> Reply,
    ) -> Secret
    where
        Reply: Fn(Request<Incoming>) -> Answer + Send + Sync + 'static,
    {
        let secret = Secret::from(random_token());
        self.handlers.own.insert(first, Arc::new(route(secret.clone())));
        secret
    }

    /// The base URL at which the command finds that listener.
    pub fn listener_url(&mut self) -> Result<String> {
        match &self.lender {
            Some(lender) => Ok(lender.url.clone()),
            None => self.own_url(),
        }
    }

    /// Has the listener act as a proxy that adds these hosts' credentials. Returns its CA as PEM.
    /// `outer` is for [`Onward::open`].
    pub fn serve_as_proxy(
        &mut self,
        hosts: BTreeMap<Target, HostSettings>,
        outer: Vec<(String, Vec<Target>)>,
    ) -> Result<String> {
        let (env, engine) = (self.without_refreshing(), self.run.engine.clone());
        let served: Vec<Target> =
            hosts.keys().chain(outer.iter().flat_map(|(_, hosts)| hosts)).cloned().collect();
        let mut listed = BTreeMap::new();
        for (target, settings) in hosts {
            let start = || {
                let anonymous =
                    engine.output(Demand::default(), |cx| settings.anonymous(cx, &*env))?;
                let paths = settings.paths.clone();
                let (keeper, sources) =
                    HostSupply::start(&self.run, &target, settings, env.clone())?;
                Ok((Listed { keeper, paths, anonymous }, sources))
            };
            let (host, sources) = start().map_err(|error: Error| error.context(&target))?;
            self.sources.extend(sources);
            listed.insert(target, host);
        }
        let secret = Secret::from(random_token());
        if let Some(lending) = self.lending.as_ref().filter(|lending| lending.is_confined()) {
            served.iter().for_each(|host| lending.allow_server_of(host.url().as_str(), None));
        }
        let limit = || self.lending.as_ref().map(Lending::limit);
        let ways =
            engine.output(Demand::default(), |cx| Onward::open(cx, &*env, &outer, limit()))?;
        let (handler, ca) = proxy::start(listed, ways, &secret, engine.now())?;
        (self.handlers.proxy, self.proxy) = (Some(handler), Some((served, secret)));
        Ok(ca)
    }

    /// The URL of this run's own proxy, with its secret in it.
    pub fn proxy_url(&mut self) -> Result<String> {
        self.proxy_url_for(proxy::USER)
    }

    /// The URL of a proxy that leads to the server at `address` and adds no credential, if a client
    /// that has its own needs one.
    pub fn way_round_proxy(&mut self, address: &str) -> Result<Option<String>> {
        if let Some(lender) = &self.lender {
            return Ok(Some(lender.proxy_url(proxy::UNREAD_USER)));
        }
        let name = address.strip_prefix("https://").and_then(|rest| rest.split('/').next());
        let target = name.and_then(|name| Target::parse(name, proxy::HTTPS_PORT));
        let is_served =
            self.proxy.as_ref().zip(target).is_some_and(|((all, _), one)| all.contains(&one));
        is_served.then(|| self.proxy_url_for(proxy::UNREAD_USER)).transpose()
    }

    /// Keeps a port open until the run ends.
    pub fn keep_open(&self, listener: std::io::Result<Listener>) -> Result<()> {
        mutex::lock(&self.run.listeners).push(listener.map_err(cannot_listen)?);
        Ok(())
    }

    fn proxy_url_for(&mut self, user: &str) -> Result<String> {
        let base = self.own_url()?;
        let (_, secret) = self.proxy.as_ref().expect("the proxy has been started");
        Ok(proxy::url(&base, user, secret.expose()))
    }

    fn own_url(&mut self) -> Result<String> {
        Ok(match &self.port {
            Some(port) => port.url(),
            None => self.port.insert(Port::open().map_err(cannot_listen)?).url(),
        })
    }

    /// Starts the listener, if any client needs it.
    pub(crate) fn listen(&mut self) -> Result<()> {
        let Some(port) = self.port.take() else { return Ok(()) };
        let handlers = Arc::new(std::mem::take(&mut self.handlers));
        self.keep_open(port.serve(handlers))
    }
}

pub(crate) fn cannot_listen(error: std::io::Error) -> Error {
    Error::other(format!("cannot listen on loopback for `refreshing`: {error}"))
        .hint("check that the loopback interface is up")
}
