//! `source = "rancher"`: a Rancher token that always expires.

mod client;
mod cluster;
mod endpoint;
mod idle;
mod login;
mod record;
mod sweep;
mod token;

use std::time::Duration;

use freshcred_core::cache::Held;
use freshcred_core::config::{Item, Key, Shape, SourceKind, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Fields, Grant, Kind, Life, Result, Secret, Source, Timestamp, Value};

use self::client::{Client, is_unauthorized};
use self::endpoint::Endpoint;
pub use self::idle::IdleToken;
use self::login::{Account, PROVIDERS};
pub(crate) use self::record::REVOKER;
use self::record::{KEEPER, PARENT};
pub use self::sweep::Sweep;
use crate::http::{self, Address, Transport, segment};

const DEFAULT_TTL: Duration = Duration::from_secs(3600);

pub(crate) const KIND: SourceKind = SourceKind {
    name: "rancher",
    keys: &[
        &[
            Key::new("address", Shape::Text, "Rancher's URL."),
            Key::new("token", Shape::Value, "An API token with no scope."),
            Key::new("username", Shape::Value, "Who to log in as, in place of `token`."),
            Key::new("password", Shape::Value, "That user's password."),
            Key::new("provider", Shape::OneOf(PROVIDERS), "Who knows the user. Default: local."),
            Key::new("cluster", Shape::Text, "The id or name of the cluster to scope tokens to."),
            Key::new("ttl", Shape::Duration, "The life to ask for. Default: 1h."),
            Key::new("endpoint", Shape::Text, "The URL of the cluster's authorized endpoint."),
            Key::new("endpoint_ca_file", Shape::Text, "The CA of that endpoint."),
        ],
        http::KEYS,
    ],
    build: |table| Ok(Box::new(Rancher::read(table)?)),
};

pub struct Rancher {
    address: Address,
    transport: Transport,
    parent: Parent,
    cluster: Option<String>,
    ttl: Duration,
    endpoint: Option<Endpoint>,
}

/// What tokens are made with.
enum Parent {
    Token(Value),
    Account(Account),
}

impl Rancher {
    fn read(table: &Table) -> Result<Self> {
        let parent = match table.optional("token", Item::value)? {
            Some(token) => Parent::Token(token),
            None if table.has("username") => Parent::Account(Account::read(table)?),
            None => {
                return Err(table
                    .error("there is nothing to log in with")
                    .hint("set `token`, or `username` and `password`"));
            }
        };
        let cluster = table.optional("cluster", |item| match item.str()?.trim() {
            "" => Err(item.expected("a cluster's id or name")),
            cluster => Ok(cluster.to_owned()),
        })?;
        let transport = Transport::read(table)?;
        Ok(Self {
            address: Address::read(&table.require("address")?)?,
            ttl: table.optional("ttl", Item::ttl)?.unwrap_or(DEFAULT_TTL),
            endpoint: Endpoint::read(table, &transport)?,
            transport,
            parent,
            cluster,
        })
    }

    /// A connection that has no token yet.
    fn connect(&self, cx: &mut Context) -> Result<Client> {
        let http = self.transport.open_at(cx, &self.address)?;
        Ok(Client { http, address: self.address.clone(), bearer: Secret::default() })
    }

    fn as_parent<T>(&self, cx: &mut Context, work: impl FnOnce(&Client) -> Result<T>) -> Result<T> {
        let server = self.connect(cx)?;
        match &self.parent {
            Parent::Account(account) => account.session(cx, &server, work),
            Parent::Token(value) => {
                let client = server.with(cx.token(value)?);
                if token::name(&client.bearer).is_empty() {
                    return Err(Error::config("`token` is not a Rancher token, so it is not sent")
                        .hint("use the whole bearer token, which reads NAME:SECRET"));
                }
                work(&client)
            }
        }
    }

    /// A password or a command's output must not be stored, and a credential may end too soon.
    fn may_record_parent(&self) -> bool {
        matches!(
            self.parent,
            Parent::Token(Value::Text(_) | Value::Env { .. } | Value::File { .. })
        )
    }

    fn mint(&self, parent: &Client, name: &str) -> Result<Grant> {
        let cluster =
            self.cluster.as_ref().map(|wanted| cluster::resolve(parent, wanted)).transpose()?;
        let cluster = cluster.as_deref();
        let minted = token::create(parent, name, cluster, self.ttl)?;
        let keeper = match cluster {
            _ if self.may_record_parent() => None,
            None => Some(minted.bearer.clone()),
            // A scoped token cannot read or delete itself. Made second, its keeper outlasts it.
            Some(_) => {
                let purpose = format!("checks and revokes {}", token::name(&minted.bearer));
                let made = token::create(parent, &purpose, None, self.ttl);
                Some(made.inspect_err(|_| token::discard(parent, &minted.bearer))?.bearer)
            }
        };
        let deleter = keeper.as_ref().map_or((PARENT, &parent.bearer), |keeper| (KEEPER, keeper));
        let server = match (&self.endpoint, cluster) {
            (Some(endpoint), _) => endpoint.address.to_string(),
            (None, Some(id)) => format!("{}/k8s/clusters/{}", self.address, segment(id)),
            (None, None) => self.address.to_string(),
        };
        let fields = Fields::token(minted.bearer.clone()).with("server", server);
        Ok(Grant {
            checkable: true,
            revocation: Some(record::new(parent, &minted.bearer, cluster, deleter)),
            handle: keeper.map(|keeper| Fields::default().with(KEEPER, keeper)).unwrap_or_default(),
            ..Grant::new(fields, Life::Until(minted.expires_at))
        })
    }

    /// Asks the parent whether a token is dead.
    fn ask_parent(&self, cx: &mut Context, name: &str) -> Result<()> {
        let ask = |parent: &Client| token::judge(parent, token::look_up(parent, name)?);
        if matches!(self.parent, Parent::Token(_)) {
            return self.as_parent(cx, ask);
        }
        // One login for each token: while Rancher is at fault, no session can be logged out.
        let verdict = cx.remember(&["Rancher's verdict", self.address.as_str(), name], |cx| {
            let answer = self.as_parent(cx, |session| Ok(ask(session)))?;
            let is_dead =
                answer.is_err_and(|error| error.kind == Kind::Rejected && error.parent.is_none());
            Ok(Fields::default().with("dead", is_dead.to_string()))
        })?;
        Err(if verdict.expose("dead") == "true" {
            Error::new(Kind::Rejected, "Rancher says that the token was deleted or disabled")
                .hint("check that the user is still enabled")
        } else {
            Error::refused("Rancher turns away the token that checks this one")
                .hint("if this one fails too, run `freshcred forget`")
        })
    }

    /// Has the engine replace an API token that comes from another credential.
    fn blame_parent(&self, error: Error) -> Error {
        match &self.parent {
            Parent::Token(Value::Credential { definition, .. })
                if client::was_unauthorized(&error) =>
            {
                Error { parent: Some(definition.name.clone()), ..error.kind(Kind::Rejected) }
            }
            _ => error,
        }
    }
}

impl Source for Rancher {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        // Before the mint, after which nothing may fail.
        let endpoint =
            self.endpoint.as_ref().map(|endpoint| Ok((endpoint, endpoint.transport.open(cx)?)));
        let (endpoint, name) = (endpoint.transpose()?, cx.name().to_owned());
        let grant = self.as_parent(cx, |parent| {
            self.mint(parent, &name).map_err(|error| self.blame_parent(error))
        })?;
        if let Some((endpoint, http)) = endpoint {
            endpoint.wait_for(cx, &http, &grant.fields.expose(Fields::TOKEN).into());
        }
        Ok(grant)
    }

    fn check(&self, cx: &mut Context, held: &Held) -> Result<Option<Timestamp>> {
        let served = held.fields.expose(Fields::TOKEN).into();
        let name = token::name(&served);
        if let Some(keeper) = held.handle.get(KEEPER) {
            let keeper = self.connect(cx)?.with(keeper.clone());
            let reply = token::look_up(&keeper, name)?;
            // Whatever ended the token may have ended its keeper too.
            if !is_unauthorized(&reply) {
                return token::judge(&keeper, reply).map(|()| None);
            }
        }
        self.ask_parent(cx, name).map(|()| None)
    }

    fn route(&self, cx: &mut Context) -> Result<Fields> {
        Ok(self.connect(cx)?.details())
    }
}
