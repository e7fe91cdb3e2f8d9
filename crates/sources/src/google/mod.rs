//! `source = "google"`: an access token, an ID token or a signed JWT.
//!
//! The `origin` says where credentials are found. They make a `principal`, which gives the tokens.

mod federation;
mod file;
mod iam;
mod key;
mod metadata;
mod origin;
mod principal;
mod user;

use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, SourceKind, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Grant, Hasher, Json, Result, Source, Timestamp};
use freshcred_net::http::{self, Address, Transport};
use serde_json::json;

use self::iam::Target;
use self::origin::Origin;
use self::principal::{Session, Unsigned};
use crate::site::Site;

const KINDS: &[&str] = &["access-token", "id-token", "signed-jwt"];

/// Vault refuses an expiry over 15 minutes ahead, and allows nothing for skew.
const SIGNED_LIFE: Duration = Duration::from_secs(300);

pub(crate) const KIND: SourceKind = SourceKind {
    name: "google",
    keys: &[
        &[
            Key::new("kind", Shape::OneOf(KINDS), "What to obtain. Default: access-token."),
            Key::new("credentials_file", Shape::Text, "Default: Application Default Credentials."),
            Key::new(
                "workload_identity_provider",
                Shape::Text,
                "The full name of the provider that accepts subject_token.",
            ),
            Key::new("subject_token", Shape::Value, "The JWT to exchange at the provider."),
            Key::new(
                "impersonate",
                Shape::Texts,
                "A service account's email, after those of any delegates.",
            ),
            Key::new("scopes", Shape::Texts, "For access-token: the OAuth scopes."),
            Key::new("audience", Shape::Text, "For id-token and signed-jwt: the aud claim."),
            Key::new("claims", Shape::Any, "For signed-jwt: more claims."),
            Key::new(
                "ttl",
                Shape::Duration,
                "The life of a signed-jwt (default: 5m), or of an impersonated access-token.",
            ),
            Key::new(
                "endpoints",
                Shape::Table(&[ENDPOINT_KEYS]),
                "Base URLs in place of Google's: oauth, sts, iam.",
            ),
        ],
        http::KEYS,
    ],
    build: |table| Ok(Box::new(Google::read(table)?)),
};

const ENDPOINT_KEYS: &[Key] = &[
    Key::new("oauth", Shape::Text, "In place of https://oauth2.googleapis.com."),
    Key::new("sts", Shape::Text, "In place of https://sts.googleapis.com."),
    Key::new("iam", Shape::Text, "In place of https://iamcredentials.googleapis.com."),
];

pub(crate) struct Google {
    product: Product,
    origin: Origin,
    impersonate: Option<Target>,
    endpoints: Endpoints,
    transport: Transport,
}

enum Product {
    AccessToken { scopes: Vec<String> },
    IdToken { audience: String },
    SignedJwt { audience: Option<String>, claims: Option<Json>, ttl: Duration },
}

/// Each wins over Google's own address, and over the one in a credentials file.
#[derive(Default)]
struct Endpoints {
    oauth: Option<Address>,
    sts: Option<Address>,
    iam: Option<Address>,
}

impl Google {
    fn read(table: &Table) -> Result<Self> {
        let product = Product::read(table)?;
        let mut impersonate = table.optional("impersonate", Target::read)?;
        if let (Product::AccessToken { .. }, Some(target)) = (&product, &mut impersonate) {
            target.lifetime = table.optional("ttl", Item::ttl)?;
        }
        Ok(Self {
            product,
            origin: Origin::read(table)?,
            impersonate,
            endpoints: table.optional("endpoints", Endpoints::read)?.unwrap_or_default(),
            transport: Transport::read(table)?,
        })
    }

    pub(crate) fn site(&self) -> Option<Site> {
        let Endpoints { oauth, sts, iam } = &self.endpoints;
        let (given, usual) = match self.origin {
            Origin::File { .. } => (oauth.as_ref().or(sts.as_ref()), principal::TOKEN_URL),
            Origin::Provider(_) => (sts.as_ref(), federation::STS_URL),
            // The metadata server is a part of this machine, and has no TLS.
            Origin::Machine(_) => return None,
        };
        let address = given.or(iam.as_ref()).cloned().or_else(|| Address::parse(usual).ok())?;
        Some(Site::new(&address, "", &self.transport))
    }
}

impl Source for Google {
    fn identify(&self, key: &mut Hasher) -> Result<()> {
        self.origin.identify(key)
    }

    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let principal = self.origin.principal(cx)?.acting_as(self.impersonate.clone());
        let http = self.transport.open(cx)?;
        let session =
            &mut Session { cx, http, transport: &self.transport, endpoints: &self.endpoints };
        let token = match &self.product {
            Product::AccessToken { scopes } => principal.access_token(session, scopes)?,
            Product::IdToken { audience } => principal.id_token(session, audience)?,
            Product::SignedJwt { audience, claims, ttl } => {
                let mut claims =
                    claims.as_ref().map_or(Ok(json!({})), |claims| session.cx.json(claims))?;
                if let Some(audience) = audience {
                    claims["aud"] = audience.as_str().into();
                }
                let issued = Timestamp::from_seconds(session.cx.now().seconds());
                principal.sign(session, &Unsigned { claims, issued, ttl: *ttl })?
            }
        };
        Ok(Grant { display_name: principal.email().map(str::to_owned), ..token.grant() })
    }
}

impl Product {
    fn read(table: &Table) -> Result<Self> {
        Ok(match table.optional("kind", |item| item.one_of(KINDS))? {
            Some("id-token") => Self::IdToken { audience: table.require("audience")?.text()? },
            Some("signed-jwt") => Self::read_signed_jwt(table)?,
            _ => Self::AccessToken { scopes: table.texts("scopes")? },
        })
    }

    fn read_signed_jwt(table: &Table) -> Result<Self> {
        let has_audience = crate::jwt::own_claims(table)?.is_some_and(|claims| claims.has("aud"));
        Ok(Self::SignedJwt {
            audience: if has_audience { None } else { Some(table.require("audience")?.text()?) },
            claims: table.optional("claims", Item::object)?,
            ttl: table.optional("ttl", Item::ttl)?.unwrap_or(SIGNED_LIFE),
        })
    }
}

impl Endpoints {
    fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        table.allow(&[ENDPOINT_KEYS])?;
        let address = |name| table.optional(name, Address::read);
        Ok(Self { oauth: address("oauth")?, sts: address("sts")?, iam: address("iam")? })
    }
}
