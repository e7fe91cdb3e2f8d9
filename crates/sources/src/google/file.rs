//! Reads a credentials file. No error quotes its values: they are secrets.

use std::time::Duration;

use freshcred_core::{Error, Fields, Result, Secret};
use freshcred_net::{http, json};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::aws::AwsSubject;
use super::federation::{Federation, Subject, SubjectFile};
use super::iam::Target;
use super::principal::Principal;

const TYPES: &str =
    "service_account, authorized_user, impersonated_service_account or external_account";

pub(super) fn parse(text: &str) -> Result<Principal> {
    let json = serde_json::from_str(text)
        .map_err(|error| malformed(format!("it is not JSON (line {})", error.line())))?;
    Object(&json).principal()
}

/// The domain of the cloud that the credentials are for, if the file names one.
pub(super) fn universe(text: &str) -> Option<String> {
    let json = serde_json::from_str(text).ok()?;
    let (file, key) = (Object(&json), "universe_domain");
    file.text(key).or_else(|| file.at("source_credentials").text(key))
}

#[derive(Clone, Copy)]
struct Object<'a>(&'a Value);

impl<'a> Object<'a> {
    fn principal(self) -> Result<Principal> {
        Ok(match self.require("type")? {
            "service_account" => Principal::Key(self.parse()?),
            "authorized_user" => Principal::User(self.parse()?),
            "impersonated_service_account" => {
                let caller = self.at("source_credentials").principal();
                let caller = caller.map_err(|error| error.context("`source_credentials`"))?;
                caller.acting_as(Some(self.target()?))
            }
            "external_account" => {
                let impersonates = self.text("service_account_impersonation_url").is_some();
                let federated = Principal::Federated(self.federation()?);
                federated.acting_as(if impersonates { Some(self.target()?) } else { None })
            }
            _ => {
                return Err(unsupported(
                    "its `type` is not supported",
                    &format!("a file of type {TYPES}"),
                ));
            }
        })
    }

    fn target(self) -> Result<Target> {
        let target = Target::from_url(self.require("service_account_impersonation_url")?)
            .ok_or_else(|| malformed("`service_account_impersonation_url` names no account"))?;
        let lifetime =
            self.at("service_account_impersonation").0["token_lifetime_seconds"].as_u64();
        Ok(Target {
            delegates: self.texts("delegates"),
            scopes: self.texts("scopes"),
            lifetime: lifetime.map(Duration::from_secs),
            ..target
        })
    }

    fn federation(self) -> Result<Federation> {
        let client_secret = Secret::from(self.text("client_secret").unwrap_or_default());
        Ok(Federation {
            audience: self.require("audience")?.into(),
            subject_type: self.require("subject_token_type")?.into(),
            subject: self.at("credential_source").subject()?,
            token_url: self.text("token_url"),
            user_project: self.text("workforce_pool_user_project"),
            client: self.text("client_id").map(|id| (id, client_secret)),
        })
    }

    fn subject(self) -> Result<Subject> {
        let format = self.at("format");
        let field = match format.text("type").as_deref() {
            None | Some("text") => None,
            Some("json") => Some(format.require("subject_token_field_name")?.to_owned()),
            Some(_) => {
                return Err(malformed("the subject token's `format` is neither text nor json"));
            }
        };
        match (self.text("file"), self.text("url"), self.text("environment_id")) {
            (Some(path), _, None) => Ok(Subject::File(SubjectFile { path: path.into(), field })),
            (_, metadata, Some(id)) if id == "aws1" => {
                let origin =
                    |url: String| http::Address::origin_of(&http::endpoint("`url`", &url)?);
                Ok(Subject::Aws(AwsSubject {
                    verification_url: Some(self.require("regional_cred_verification_url")?.into()),
                    metadata: metadata.map(origin).transpose()?,
                }))
            }
            (None, Some(url), None) => {
                let headers = self.0["headers"].as_object().into_iter().flatten();
                let headers = headers.fold(Fields::default(), |all, (name, value)| {
                    all.with(&name.to_lowercase(), value.as_str().unwrap_or_default())
                });
                Ok(Subject::Url { url: http::endpoint("`url`", &url)?, headers, field })
            }
            _ => Err(unsupported(
                "its `credential_source` is not a file, a URL or AWS",
                "`workload_identity_provider` with a `subject_token`",
            )),
        }
    }

    fn parse<T: DeserializeOwned>(self) -> Result<T> {
        json::parse(self.0).map_err(|name| malformed(format!("it has no `{name}`")))
    }

    fn at(self, name: &str) -> Self {
        Self(&self.0[name])
    }

    fn require(self, name: &str) -> Result<&'a str> {
        let text = self.0[name].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| malformed(format!("it has no `{name}`")))
    }

    fn text(self, name: &str) -> Option<String> {
        self.require(name).ok().map(str::to_owned)
    }

    fn texts(self, name: &str) -> Vec<String> {
        let elements = self.0[name].as_array().into_iter().flatten();
        elements.filter_map(Value::as_str).map(str::to_owned).collect()
    }
}

fn malformed(cause: impl Into<String>) -> Error {
    Error::config(cause).hint("use the file as gcloud or the Google Cloud console wrote it")
}

fn unsupported(cause: &str, instead: &str) -> Error {
    Error::config(cause)
        .hint(format!("use {instead}, or run gcloud through `source = \"command\"`"))
}
