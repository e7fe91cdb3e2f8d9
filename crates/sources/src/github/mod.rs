//! `source = "github-actions"`: the OIDC token of the running job.

use freshcred_core::config::{Item, Key, Shape, SourceKind, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Grant, Hasher, Kind, Result, Source, Value, os};
use freshcred_net::http::{self, Call, Transport};
use freshcred_net::oauth::{self, Token};

use crate::site::Site;

const REQUEST_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const REQUEST_TOKEN: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";

pub(crate) const KIND: SourceKind = SourceKind {
    name: "github-actions",
    keys: &[
        &[Key::new("audience", Shape::Text, "The aud claim. Default: the repository owner's URL.")],
        http::KEYS,
    ],
    build: |table| Ok(Box::new(Actions::read(table)?)),
};

pub(crate) struct Actions {
    audience: Option<String>,
    request_url: Value,
    request_token: Value,
    transport: Transport,
}

impl Actions {
    fn read(table: &Table) -> Result<Self> {
        Ok(Self {
            audience: table.optional("audience", Item::text)?,
            request_url: table.implied(Value::env(REQUEST_URL)),
            request_token: table.implied(Value::env(REQUEST_TOKEN)),
            transport: Transport::read(table)?,
        })
    }

    pub(crate) fn site(&self) -> Option<Site> {
        let url = http::endpoint(REQUEST_URL, &os::var(REQUEST_URL)?).ok()?;
        let address = http::Address::parse(&url.origin().ascii_serialization()).ok()?;
        Some(Site::new(&address, "/", &self.transport))
    }
}

impl Source for Actions {
    /// The request token is a JWT, which as an input counts by its claims alone. Those are not
    /// documented, so nothing says that two jobs differ in them.
    fn identify(&self, key: &mut Hasher) -> Result<()> {
        for name in [REQUEST_URL, REQUEST_TOKEN] {
            key.add(os::var(name).ok_or_else(|| {
                Error::new(Kind::Absent, format!("the variable {name} is not set")).hint(
                    "run this in a GitHub Actions job that has `permissions: id-token: write`",
                )
            })?);
        }
        Ok(())
    }

    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let mut url = http::endpoint(REQUEST_URL, cx.token(&self.request_url)?.expose())?;
        if let Some(audience) = &self.audience {
            url.query_pairs_mut().append_pair("audience", audience);
        }
        let http = self.transport.open(cx)?;
        let reply = http.send(&Call::get(url).bearer(&cx.token(&self.request_token)?))?;
        if reply.is_success() {
            return Ok(Token::jwt(&reply, reply.require("/value")?)?.grant());
        }
        let hint =
            "the request token works only while its job runs: check `audience`, or rerun the job";
        Err(match reply.find("/message") {
            Some(said) => oauth::failure(&reply, said, hint),
            // GitHub's own denial may have no body, so only a known gateway takes the blame.
            None if self.transport.headers.is_empty() => oauth::failure(&reply, "no token", hint),
            None => http.foreign(&reply),
        })
    }
}
