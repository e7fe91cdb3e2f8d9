//! `source = "jwt"`: a token signed here, with no server.

use std::path::PathBuf;
use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::{Context, Retention};
use freshcred_core::{
    Declaration, Environment, Error, Fields, Grant, Hasher, Json, Kind, Life, Result, Secret,
    Source, SourceKind, Value, os, text,
};
use freshcred_net::signing::{self, JwtSigner, generate_key};
use serde_json::json;

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "jwt",
    keys: &[&[
        Key::new("key_file", Shape::Text, "An RSA, ECDSA or Ed25519 private key in PEM form."),
        Key::new(
            "generate_key",
            Shape::Flag,
            "Make a P-256 key if there is none: in key_file, or else in the state folder.",
        ),
        Key::new("key_id", Shape::Text, "The kid header."),
        Key::new("claims", Shape::Any, "The claims. iat, exp and jti are added."),
        Key::new("ttl", Shape::Duration, "The token's lifetime. Default: 1h."),
    ]],
    read: Jwt::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct Jwt {
    key_file: Option<PathBuf>,
    generates_key: bool,
    key_id: Option<String>,
    claims: Option<Json>,
    ttl: Duration,
}

impl Jwt {
    fn read(table: &Table) -> Result<Self> {
        let (key_file, generates_key) =
            (table.optional("key_file", Item::path)?, table.flag("generate_key")?);
        match &key_file {
            Some(path) => drop(table.implied(Value::file(path))),
            None if generates_key => {}
            None => {
                return Err(table
                    .error("there is no key to sign with")
                    .hint("set `key_file`, or `generate_key = true`"));
            }
        }
        signing::read_claims(table)?;
        Ok(Self {
            key_file,
            generates_key,
            key_id: table.optional("key_id", Item::text)?,
            claims: table.optional("claims", Item::object)?,
            ttl: table.optional("ttl", Item::ttl)?.unwrap_or(Duration::from_secs(3600)),
        })
    }

    fn key(&self, cx: &mut Context) -> Result<Secret> {
        if let Some(path) = &self.key_file {
            return cx.value(&Value::file(path));
        }
        let name = cx.name().to_owned();
        let kept = cx.once(&["jwt key", &name], Retention::Always, |_| {
            Ok(Fields::default().with("key", generate_key()?.serialize_pem()))
        })?;
        Ok(kept.expose("key").into())
    }
}

impl Source for Jwt {
    /// The key file counts as an input, so it must exist before the inputs are read.
    fn identify(&self, _key: &mut Hasher, _: &dyn Environment) -> Result<()> {
        let (Some(path), true) = (&self.key_file, self.would_create_input()) else { return Ok(()) };
        let created = os::create_once(path, generate_key()?.serialize_pem().as_bytes());
        created.map_err(|error| {
            Error::io("create", path, &error)
                .kind(Kind::Config)
                .hint("set `key_file` to a path that you may write to")
        })
    }

    fn would_create_input(&self) -> bool {
        self.generates_key && self.key_file.as_ref().is_some_and(|path| !path.exists())
    }

    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let signer = JwtSigner::parse(self.key(cx)?.expose())
            .map_err(|error| error.context("`key_file`"))?;
        let mut claims = self.claims.as_ref().map_or(Ok(json!({})), |claims| cx.json(claims))?;
        let expires = signing::set_times(&mut claims, cx.now(), self.ttl);
        if claims["jti"].is_null() {
            claims["jti"] = text::hex(&os::random::<16>()).into();
        }
        let token = signer.sign(&claims, self.key_id.as_deref())?;
        Ok(Grant::new(
            Fields::token(token).with("public_key", signer.public_key()),
            Life::Until(expires),
        ))
    }
}
