//! The Security Token Service: roles, and sessions that an MFA code has been given for.

use std::time::Duration;

use freshcred_core::config::{Item, Table};
use freshcred_core::engine::Context;
use freshcred_core::{Error, Json, Result, Secret, Timestamp, Value};
use freshcred_net::http::{Call, Http, Reply};
use freshcred_net::json;

use super::api::{self, Client, Failure};
use super::keys::Keys;
use super::mfa::Device;
use super::network::{self, Network, STS};

/// The longest session that temporary keys can start.
pub(super) const CHAINED_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub(super) struct Role {
    pub(super) arn: String,
    pub(super) session_name: Option<String>,
    pub(super) external_id: Option<Value>,
    source_identity: Option<String>,
    tags: Vec<(String, String)>,
    policy: Option<Json>,
}

/// One request for temporary keys.
pub(super) struct Request<'a> {
    pub(super) network: &'a Network,
    pub(super) role: Option<&'a Role>,
    pub(super) ttl: Option<Duration>,
}

type Form = Vec<(String, Secret)>;

impl Role {
    pub(super) fn of(arn: String) -> Self {
        Self { arn, ..Self::default() }
    }

    /// A web identity takes its tags and its source identity from its token, and has no external ID.
    pub(super) fn read(table: &Table, is_web_identity: bool) -> Result<Option<Self>> {
        let Some(arn) = table.optional("role_arn", Item::text)? else { return Ok(None) };
        let policy = |item: &Item| {
            let is_document = item.table().is_ok_and(|policy| policy.has("Statement"));
            if is_document { item.object() } else { item.value().map(Json::Value) }
        };
        let mut role = Self {
            session_name: table.optional("session_name", Item::text)?,
            policy: table.optional("policy", policy)?,
            ..Self::of(arn)
        };
        if !is_web_identity {
            role.external_id = table.optional("external_id", Item::value)?;
            role.source_identity = table.optional("source_identity", Item::text)?;
            for tag in table.optional("tags", Item::table)?.iter().flat_map(Table::items) {
                role.tags.push((tag.key.to_owned(), tag.text()?));
            }
        }
        Ok(Some(role))
    }

    fn form(&self, cx: &mut Context) -> Result<Form> {
        let session_name = match &self.session_name {
            Some(name) => name.clone(),
            None => usual_session_name(cx),
        };
        let mut form = vec![field("RoleArn", &*self.arn), field("RoleSessionName", session_name)];
        if let Some(id) = &self.external_id {
            form.push(field("ExternalId", cx.token(id)?));
        }
        form.extend(self.source_identity.as_deref().map(|name| field("SourceIdentity", name)));
        for (number, (key, value)) in (1..).zip(&self.tags) {
            form.push(field(&format!("Tags.member.{number}.Key"), &**key));
            form.push(field(&format!("Tags.member.{number}.Value"), &**value));
        }
        if let Some(policy) = &self.policy {
            form.push(field("Policy", json::as_text(&cx.json(policy)?)));
        }
        Ok(form)
    }
}

impl Request<'_> {
    /// Assumes the role, or with none starts a session. With a `device`, sends a code of it.
    pub(super) fn with_keys(
        &self,
        cx: &mut Context,
        keys: &Keys,
        device: Option<&Device>,
    ) -> Result<Keys> {
        let mut form =
            self.form(cx, if self.role.is_some() { "AssumeRole" } else { "GetSessionToken" })?;
        let region = self.region(device);
        let http = Http::open(cx, &self.network.transport)?;
        let client = Client { http, keys: keys.clone(), service: STS, region };
        let verdict = match device {
            Some(device) => {
                form.extend([
                    field("SerialNumber", &*device.serial),
                    field("TokenCode", device.code(cx)?),
                ]);
                client.ask_once(self.call(region, &form), 0, has_keys)?
            }
            None => client.ask(|| self.call(region, &form), has_keys)?,
        };
        let reply = verdict.or_explain(|failure, error| {
            let hint = match device {
                Some(_) => "check the code, `mfa_serial`, and any role's trust policy",
                None => "check `role_arn`, `external_id`, and that the role's trust policy allows these keys",
            };
            let is_chained = keys.session_token().is_some();
            self.explain_duration(&failure, client.explain(&failure, error, hint), is_chained)
        })?;
        let mut new = read_keys(&reply)?;
        if let (None, Some(device)) = (&new.display_name, device) {
            new.set_account(account_of(&device.serial));
            new.display_name = Some(device.serial.clone());
        }
        Ok(new)
    }

    /// Assumes the role with another issuer's token. The request is not signed.
    pub(super) fn with_web_identity(&self, cx: &mut Context, token: &Value) -> Result<Keys> {
        let mut form = self.form(cx, "AssumeRoleWithWebIdentity")?;
        form.push(field("WebIdentityToken", cx.token(token)?));
        let call = self.call(self.region(None), &form);
        let verdict = Http::open(cx, &self.network.transport)?.ask::<Failure>(&call, has_keys)?;
        let parent = token.credentials().next().map(|parent| parent.name.as_str());
        let hint = "check the token's issuer, audience and subject against the role's trust policy";
        read_keys(&verdict.or_explain(|failure, error| {
            self.explain_duration(&failure, failure.explain(error, parent, hint), false)
        })?)
    }

    /// The configured region, or else the first one of the role's or the device's partition.
    pub(super) fn region(&self, device: Option<&Device>) -> &str {
        let arn = self.role.map(|role| &*role.arn).or(device.map(|device| &*device.serial));
        self.network
            .region
            .as_deref()
            .unwrap_or_else(|| network::first_region(arn.unwrap_or_default()))
    }

    fn form(&self, cx: &mut Context, action: &str) -> Result<Form> {
        let mut form = vec![field("Action", action), field("Version", "2011-06-15")];
        if let Some(role) = self.role {
            form.extend(role.form(cx)?);
        }
        form.extend(self.ttl.map(|ttl| field("DurationSeconds", ttl.as_secs().to_string())));
        Ok(form)
    }

    fn call(&self, region: &str, form: &Form) -> Call {
        let pairs: Vec<_> =
            form.iter().map(|(name, value)| (name.as_str(), value.expose())).collect();
        // STS answers in JSON if it is asked to, and servers that copy its API do not.
        Call::form_with_blanks(self.network.address(STS, region).join("/"), &pairs)
            .header("accept", "text/xml")
    }

    /// STS refuses a life that is too long, and does not shorten it.
    fn explain_duration(&self, failure: &Failure, error: Error, is_chained: bool) -> Error {
        let is_about_duration = error.message.to_lowercase().contains("durationseconds");
        match self.ttl {
            _ if failure.code != "ValidationError" || !is_about_duration => error,
            Some(ttl) if is_chained && ttl > CHAINED_LIMIT => error.hint(
                "a role that is assumed with temporary keys is chained, and lasts one hour at most: \
                 lower `ttl` or `duration_seconds` to 1h, and freshcred assumes it again in time",
            ),
            _ => error.hint("set `ttl` or `duration_seconds` between 15m and the role's maximum session duration"),
        }
    }
}

/// Temporary keys with all the rights of a user's own, since the console takes no others.
pub(super) fn federate(cx: &mut Context, network: &Network, keys: &Keys) -> Result<Keys> {
    let request = Request { network, role: None, ttl: Some(CHAINED_LIMIT) };
    let mut form = request.form(cx, "GetFederationToken")?;
    let all =
        r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}"#;
    form.extend([field("Name", format!("{:.32}", usual_session_name(cx))), field("Policy", all)]);
    let (http, region) = (Http::open(cx, &network.transport)?, request.region(None));
    let client = Client { http, keys: keys.clone(), service: STS, region };
    let hint = "allow this user sts:GetFederationToken, or use a role";
    read_keys(&client.require(|| request.call(region, &form), has_keys, hint)?)
}

fn has_keys(reply: &Reply) -> bool {
    api::element(reply, "AccessKeyId").is_some()
}

fn read_keys(reply: &Reply) -> Result<Keys> {
    let require = |name| api::element(reply, name).ok_or_else(|| reply.missing(name));
    let expiry =
        Timestamp::parse(&require("Expiration")?).ok_or_else(|| reply.missing("Expiration"))?;
    let (id, secret) = (require("AccessKeyId")?, require("SecretAccessKey")?);
    let mut keys = Keys::new(id.into(), secret.into(), Some(require("SessionToken")?.into()));
    let arn = api::element(reply, "Arn");
    keys.set_account(arn.as_deref().and_then(account_of));
    (keys.expires_at, keys.display_name) = (Some(reply.local(expiry)), arn);
    keys.had_wrong_clock = api::shows_wrong_clock(reply);
    Ok(keys)
}

fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4)
}

/// `freshcred-USER`, so that the audit log shows who it was. STS allows 64 of a few characters.
fn usual_session_name(cx: &Context) -> String {
    let user = ["USER", "USERNAME"].into_iter().find_map(|name| cx.env().var(name).ok()?);
    let name = user.map_or("freshcred".to_owned(), |user| format!("freshcred-{user}"));
    name.chars().filter(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(*c)).take(64).collect()
}

fn field(name: &str, value: impl Into<Secret>) -> (String, Secret) {
    (name.to_owned(), value.into())
}
