//! `source = "aws-secret"` and `source = "aws-parameter"`: what is stored in Secrets Manager and in
//! Parameter Store.

use std::collections::BTreeMap;
use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Environment, Error, Fields, Grant, Hasher, Life, Result, Secret, Site, Source,
    SourceKind,
};
use freshcred_net::http::{self, Call, Reply};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::child::{self, Child};
use super::network::{self, SECRETS_MANAGER, SSM, Service};

const USUAL_CACHE_TIME: Duration = Duration::from_secs(300);

/// A reply has at most ten parameters, and an account at most 10,000 of the standard kind.
const MOST_PAGES: usize = 1000;

const CACHE_FOR: Key =
    Key::new("cache_for", Shape::Duration, "How long to keep it. 0s keeps nothing. Default: 5m.");

pub(crate) const SECRET_KIND: &dyn SourceKind = &Declaration {
    name: "aws-secret",
    keys: &[
        child::KEYS,
        &[
            Key::required("name", Shape::Text, "The secret's name or ARN."),
            Key::new("version_stage", Shape::Text, "The version's label. Default: AWSCURRENT."),
            CACHE_FOR,
        ],
        network::KEYS,
        http::KEYS,
    ],
    read: Stored::read_secret,
    renew: None,
    check: None,
    revokers: &[],
};

pub(crate) const PARAMETER_KIND: &dyn SourceKind = &Declaration {
    name: "aws-parameter",
    keys: &[
        child::KEYS,
        &[
            Key::new("name", Shape::Text, "One parameter, whose value is the token."),
            Key::new("path", Shape::Text, "A path, of which each parameter below is a field."),
            CACHE_FOR,
        ],
        network::KEYS,
        http::KEYS,
    ],
    read: Stored::read_parameter,
    renew: None,
    check: None,
    revokers: &[],
};

struct Stored {
    child: Child,
    what: Wanted,
    cache_for: Duration,
}

enum Wanted {
    Secret { name: String, stage: Option<String> },
    Parameter(String),
    Path(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SecretValue {
    secret_string: Option<Secret>,
    /// In base64.
    secret_binary: Option<Secret>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct OneParameter {
    parameter: Parameter,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    parameters: Vec<Parameter>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameter {
    name: String,
    value: Secret,
}

impl Stored {
    fn read_secret(table: &Table) -> Result<Self> {
        let name = table.require("name")?.text()?;
        Self::read(
            table,
            Wanted::Secret { name, stage: table.optional("version_stage", Item::text)? },
        )
    }

    fn read_parameter(table: &Table) -> Result<Self> {
        let what = match (table.optional("name", Item::text)?, table.get("path")) {
            (Some(name), None) => Wanted::Parameter(name),
            (None, Some(path)) if path.str()?.starts_with('/') => Wanted::Path(path.text()?),
            (None, Some(path)) => return Err(path.expected("a path that starts with /")),
            _ => {
                return Err(table
                    .error("it needs exactly one of `name` and `path`")
                    .hint("use `name` for one parameter, or `path` for all below a path"));
            }
        };
        Self::read(table, what)
    }

    fn read(table: &Table, what: Wanted) -> Result<Self> {
        let cache_for = table.optional("cache_for", Item::duration)?.unwrap_or(USUAL_CACHE_TIME);
        Ok(Self { child: Child::read(table)?, what, cache_for })
    }

    fn service(&self) -> Service {
        if matches!(self.what, Wanted::Secret { .. }) { SECRETS_MANAGER } else { SSM }
    }
}

impl Source for Stored {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let (client, address) = self.child.client(cx, self.service())?;
        let ask = |target: &str, action: &str, body: &Value| {
            let call = || {
                Call::post(address.join("/"), body)
                    .header("content-type", "application/x-amz-json-1.1")
                    .header("x-amz-target", format!("{target}.{action}"))
            };
            let hint = format!(
                "check the name and the region, and allow {}:{action} and any kms:Decrypt",
                self.service().name
            );
            let is_answer = |reply: &Reply| {
                reply.has_any(&["SecretString", "SecretBinary", "Parameter", "Parameters"])
            };
            client.require(call, is_answer, &hint)
        };
        let fields = match &self.what {
            Wanted::Secret { name, stage } => {
                let mut body = json!({ "SecretId": name });
                stage.iter().for_each(|stage| body["VersionStage"] = json!(stage));
                fields_of_secret(&ask("secretsmanager", "GetSecretValue", &body)?)?
            }
            Wanted::Parameter(name) => {
                let body = json!({ "Name": name, "WithDecryption": true });
                let found: OneParameter = ask("AmazonSSM", "GetParameter", &body)?.parse()?;
                Fields::token(found.parameter.value)
            }
            Wanted::Path(path) => {
                fields_below(path, |body| ask("AmazonSSM", "GetParametersByPath", body)?.parse())?
            }
        };
        let life =
            if self.cache_for.is_zero() { Life::Once } else { Life::CachedFor(self.cache_for) };
        Ok(Grant { is_copy: true, ..client.keys.token(fields, life) })
    }

    fn identify(&self, key: &mut Hasher, _: &dyn Environment) -> Result<()> {
        self.child.identify(&[self.service()], key)
    }

    fn issuer(&self, _: &dyn Environment) -> Option<Site> {
        self.child.site(self.service())
    }
}

/// The keys of a JSON object are the fields, and any other content is the token.
fn fields_of_secret(reply: &Reply) -> Result<Fields> {
    let SecretValue { secret_string, secret_binary } = reply.parse()?;
    let text = secret_string.or(secret_binary).ok_or_else(|| reply.missing("SecretString"))?;
    // Each value is kept as it is written, so that no number is rounded.
    let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(
        text.expose().trim_start_matches('\u{FEFF}'),
    );
    let Ok(members) = members else { return Ok(Fields::token(text)) };
    let mut fields = Fields::default();
    for (name, raw) in members.iter().filter(|(_, raw)| raw.get() != "null") {
        fields
            .set(name, serde_json::from_str(raw.get()).unwrap_or_else(|_| Secret::from(raw.get())));
    }
    if fields.is_empty() {
        return Err(Error::refused("the secret has no values").hint("store some in it"));
    }
    Ok(fields)
}

/// Each field is named by the rest of its parameter's name, with `_` for `/`.
fn fields_below(path: &str, ask: impl Fn(&Value) -> Result<Page>) -> Result<Fields> {
    let mut body = json!({ "Path": path, "Recursive": true, "WithDecryption": true });
    let mut fields = Fields::default();
    for _ in 0..MOST_PAGES {
        let page = ask(&body)?;
        for Parameter { name, value } in page.parameters {
            let rest = name.strip_prefix(path.trim_end_matches('/')).unwrap_or(&name);
            let field = rest.trim_start_matches('/').replace('/', "_");
            if fields.get(&field).is_some() {
                return Err(Error::config(format!("two parameters would be the field `{field}`"))
                    .hint(format!("rename {name}, or use a longer `path`")));
            }
            fields.set(&field, value);
        }
        match page.next_token.filter(|token| !token.is_empty()) {
            Some(token) => body["NextToken"] = token.into(),
            None if fields.is_empty() => {
                return Err(Error::refused(format!("there is no parameter below {path}"))
                    .hint("check `path` and the region; for one parameter, use `name`"));
            }
            None => return Ok(fields),
        }
    }
    Err(Error::config(format!(
        "{path} has more than the limit of {MOST_PAGES} pages of parameters"
    ))
    .hint("use a longer `path`"))
}
