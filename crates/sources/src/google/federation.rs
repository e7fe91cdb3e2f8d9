//! Workload identity federation: another issuer's token, exchanged for Google's (RFC 8693).

use std::convert::Infallible;
use std::path::PathBuf;

use freshcred_core::config::Item;
use freshcred_core::jwt::Claims;
use freshcred_core::{Error, Fields, Hasher, Result, Secret, Transport, Value, os};
use freshcred_net::http::{Call, Http, Reply, Verdict};
use freshcred_net::oauth::{self, Token};
use freshcred_protocols::kube::CHANGING_CLAIMS;
use serde_json::json;
use url::Url;

use super::aws::{self, AwsSubject};
use super::connection::{CLOUD_PLATFORM, Connection};

pub(super) const STS_URL: &str = "https://sts.googleapis.com/v1/token";

#[derive(Clone)]
pub(super) struct Federation {
    /// The provider's full name.
    pub(super) audience: String,
    pub(super) subject: Subject,
    pub(super) subject_type: String,
    pub(super) token_url: Option<String>,
    pub(super) user_project: Option<String>,
    pub(super) client: Option<(String, Secret)>,
}

/// Where the token to exchange is. With a `field`, it is inside a JSON object.
#[derive(Clone)]
pub(super) enum Subject {
    Value(Value),
    File(SubjectFile),
    Url { url: Url, headers: Fields, field: Option<String> },
    Aws(AwsSubject),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct SubjectFile {
    pub(super) path: PathBuf,
    pub(super) field: Option<String>,
}

impl Federation {
    /// Takes the provider's name as gcloud prints it, or as a JWT's audience spells it.
    pub(super) fn read(provider: &Item, subject: Subject) -> Result<Self> {
        let name = provider.str()?.trim_start_matches("https:");
        let name = name.trim_start_matches("//iam.googleapis.com/");
        if !(name.starts_with("projects/") && name.contains("/providers/")) {
            return Err(provider.expected("a provider's full name").hint(
                "write projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME",
            ));
        }
        Ok(Self {
            audience: format!("//iam.googleapis.com/{name}"),
            subject_type: match subject {
                Subject::Aws(_) => aws::TOKEN_TYPE.into(),
                _ => "urn:ietf:params:oauth:token-type:jwt".into(),
            },
            subject,
            token_url: None,
            user_project: None,
            client: None,
        })
    }

    /// Whether the subject token may come from a server that answers each machine differently.
    pub(super) fn may_ask_machine(&self) -> bool {
        matches!(
            self.subject,
            Subject::Url { .. } | Subject::Aws(AwsSubject { metadata: Some(_), .. })
        )
    }

    pub(super) fn subject_file(&self) -> Option<&SubjectFile> {
        match &self.subject {
            Subject::File(file) => Some(file),
            _ => None,
        }
    }

    pub(super) fn access_token(&self, google: &mut Connection, scope: &str) -> Result<Token> {
        let url = match &google.endpoints.sts {
            Some(base) => base.join("/v1/token"),
            None => google.endpoint("`token_url`", self.token_url.as_deref().unwrap_or(STS_URL))?,
        };
        let subject = self.subject.token(google, &self.audience)?;
        google.cx.conceal(&subject);
        // A client names its own project.
        let project = if self.client.is_none() { self.user_project.as_ref() } else { None };
        let options = project.map(|project| json!({ "userProject": project }).to_string());
        let form = [
            ("grant_type", oauth::TOKEN_EXCHANGE),
            ("audience", &self.audience),
            ("scope", if scope.is_empty() { CLOUD_PLATFORM } else { scope }),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token", subject.expose()),
            ("subject_token_type", &self.subject_type),
            ("options", &options.unwrap_or_default()),
        ];
        let mut call = Call::form(url, &form);
        if let Some((id, secret)) = &self.client {
            google.cx.conceal(secret);
            call = call.basic(id, secret);
        }
        let hint = "check the subject token's issuer, audience and expiry against the provider";
        Token::access(&oauth::request_token(&google.http, &call, |_| hint)?)
    }
}

impl Subject {
    fn token(&self, google: &mut Connection, audience: &str) -> Result<Secret> {
        match self {
            Self::Aws(aws) => aws.token(google, audience),
            Self::Value(value) => google.cx.token(value),
            Self::File(file) => {
                let content = google.cx.token(&file.input())?;
                file.token_in(content.expose())
            }
            Self::Url { url, headers, field } => {
                let mut call = Call::get(url.clone());
                for (name, value) in headers.iter() {
                    google.cx.conceal(value);
                    call = call.header(name, value.clone());
                }
                // This server is not Google, for which the config's headers are meant.
                let transport = Transport { headers: Vec::new(), ..google.transport.clone() };
                let field = field.as_deref();
                let reply = Http::open(google.cx, &transport)?
                    .ask::<Infallible>(&call, |reply| !token_in_reply(reply, field).is_empty())
                    .and_then(Verdict::into_reply)
                    .map_err(|error| {
                        let hint = "check `credential_source` in the credentials file";
                        error.context("cannot get the subject token").hint(hint)
                    })?;
                Ok(token_in_reply(&reply, field).into())
            }
        }
    }
}

impl SubjectFile {
    /// The engine counts a bare JWT by its claims. One inside JSON is left to [`Self::identify`].
    pub(super) fn input(&self) -> Value {
        Value::File { path: self.path.clone(), rotates: self.field.is_some() }
    }

    pub(super) fn identify(&self, key: &mut Hasher) -> Result<()> {
        if self.field.is_some()
            && let Some(content) = os::read_text(&self.path)?
        {
            let token = self.token_in(&content)?;
            let claims = Claims::identity_of(token.expose(), CHANGING_CLAIMS);
            key.add(claims.as_deref().unwrap_or(token.expose()));
        }
        Ok(())
    }

    fn token_in(&self, content: &str) -> Result<Secret> {
        let Some(field) = &self.field else { return Ok(content.into()) };
        let json: serde_json::Value = serde_json::from_str(content).unwrap_or_default();
        match json[field].as_str().unwrap_or_default().trim() {
            "" => Err(Error::config(format!("{} holds no subject token", self.path.display()))
                .hint("check `credential_source.format` in the credentials file")),
            token => Ok(token.into()),
        }
    }
}

/// Empty if the reply has no token, as a gateway's page has none.
fn token_in_reply<'r>(reply: &'r Reply, field: Option<&str>) -> &'r str {
    let token = match field {
        Some(field) => reply.json[field].as_str().unwrap_or_default().trim(),
        None => reply.text.expose().trim(),
    };
    if token.starts_with('<') { "" } else { token }
}
