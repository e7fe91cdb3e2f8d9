//! `source = "aws-codeartifact"`: a token for the repositories of one domain.

use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Environment, Fields, Grant, Hasher, Life, Result, Secret, Site, Source, SourceKind,
};
use freshcred_net::http::{self, Call};
use serde::Deserialize;

use super::child::{self, Child};
use super::network::{self, CODEARTIFACT};
use super::{api, sigv4};

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "aws-codeartifact",
    keys: &[
        child::KEYS,
        &[
            Key::required("domain", Shape::Text, "The domain's name."),
            Key::new(
                "owner",
                Shape::Text,
                "The account that owns the domain. Default: the keys' account.",
            ),
            Key::new("ttl", Shape::Duration, "The lifetime to ask for, from 15m. Default: 12h."),
        ],
        network::KEYS,
        http::KEYS,
    ],
    read: CodeArtifact::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct CodeArtifact {
    child: Child,
    query: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    authorization_token: Secret,
    expiration: f64,
}

impl CodeArtifact {
    fn read(table: &Table) -> Result<Self> {
        let mut pairs = vec![("domain", table.require("domain")?.text()?)];
        pairs.extend(table.optional("owner", Item::text)?.map(|owner| ("domain-owner", owner)));
        let seconds = |ttl: Duration| ("duration", ttl.as_secs().to_string());
        pairs.extend(table.optional("ttl", Item::ttl)?.map(seconds));
        Ok(Self { child: Child::read(table)?, query: sigv4::query(&pairs) })
    }
}

impl Source for CodeArtifact {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let (client, address) = self.child.client(cx, CODEARTIFACT)?;
        let reply = client.require(
            || Call::post_empty(address.join(&format!("/v1/authorization-token?{}", self.query))),
            |reply| reply.has_any(&["authorizationToken"]),
            "check `domain` and `owner`, and allow codeartifact:GetAuthorizationToken and sts:GetServiceBearerToken",
        )?;
        let issued: Issued = reply.parse()?;
        let life = Life::Until(api::local_time(&reply, issued.expiration));
        Ok(client.keys.token(Fields::token(issued.authorization_token), life))
    }

    fn identify(&self, key: &mut Hasher, _: &dyn Environment) -> Result<()> {
        self.child.identify(&[CODEARTIFACT], key)
    }

    fn issuer(&self, _: &dyn Environment) -> Option<Site> {
        self.child.site(CODEARTIFACT)
    }
}
