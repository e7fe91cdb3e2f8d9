//! Google's libraries get an external account's file. They exchange the run's secret for an access
//! token at the listener, as they would a subject token at Google.

use std::future::ready;
use std::sync::Arc;

use freshcred_core::config::{Key, Shape};
use freshcred_core::{Definition, Digest, Fields, Result, Secret};
use freshcred_net::listener::{self, Body, error_reply, json_reply};
use freshcred_run::{Supply, Wiring};
use freshcred_sources::google::QUOTA_PROJECT;
use http_body_util::{BodyExt as _, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use serde_json::json;

use crate::consumers::refreshing::{Clients, text_of};
use crate::install::paths;

pub(in crate::consumers) const CLIENTS: Clients = Clients {
    key: Key::new("google", Shape::Text, "A Google access token, for Google's libraries."),
    read: |item| item.parent(),
    replaced: REPLACED,
    replaced_if_inherited: "",
    use_listener: true,
    plan: |_, definition, _| Ok(Box::new(move |wiring| wire(wiring, &definition))),
    follow,
    fits: |_, definition| definition.kind == "google",
};

/// The variables that give credentials to Google's libraries, to Terraform's provider and backend,
/// and to gcloud.
const REPLACED: &str = "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_OAUTH_ACCESS_TOKEN \
    GOOGLE_CREDENTIALS GOOGLE_BACKEND_CREDENTIALS GOOGLE_CLOUD_KEYFILE_JSON GCLOUD_KEYFILE_JSON \
    GOOGLE_GHA_CREDS_PATH CLOUDSDK_AUTH_ACCESS_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN_FILE \
    CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE";

const LONGEST_FORM: usize = 16 << 10;

fn wire(wiring: &mut Wiring, definition: &Arc<Definition>) -> Result<()> {
    let supply = wiring.supply(definition, None, |_, served| served.token().map(drop))?;
    let quota_project = supply.current().and_then(|first| first.fields.get(QUOTA_PROJECT).cloned());
    let secret = wiring.serve_on_listener("google", |secret| {
        move |request| Box::pin(answer(request, secret.clone(), Arc::clone(&supply)))
    });
    // gcloud sends no secret there, and prints the URL in its errors. So this one opens nothing else.
    let info_secret = wiring.serve_on_listener("google-info", |secret| {
        move |request| Box::pin(ready(vouch(&request, &secret)))
    });
    wiring.lending.iter().for_each(|lending| lending.allow_if_confined("*.googleapis.com"));
    let directions = json!({
        "secret": secret.expose(),
        "info_secret": info_secret.expose(),
        QUOTA_PROJECT: quota_project.as_ref().map(Secret::expose),
    });
    CLIENTS.direct(wiring, directions)
}

fn follow(wiring: &mut Wiring, directions: &serde_json::Value) -> Result<()> {
    let (url, secret) = (wiring.listener_url()?, text_of(directions, "secret"));
    let secret_file = paths::path_text(&wiring.write("google.secret", secret)?)?;
    let mut account = json!({
        "type": "external_account",
        // It names no project, which a library would go and look up.
        "audience": "freshcred",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{url}/google/token"),
        "token_info_url": format!("{url}/google-info/{}", text_of(directions, "info_secret")),
        "credential_source": { "file": secret_file },
    });
    if let Some(project) = directions[QUOTA_PROJECT].as_str() {
        account[QUOTA_PROJECT] = project.into();
    }
    let path = wiring.write("google.json", account.to_string())?;
    wiring.set("GOOGLE_APPLICATION_CREDENTIALS", &path);
    wiring.set("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", path);
    Ok(())
}

/// gcloud asks whose token it has, and keeps tokens under that name. Each run has another name, so
/// that gcloud never takes an earlier run's token.
fn vouch(request: &Request<Incoming>, secret: &Secret) -> Option<Response<Body>> {
    let presented = request.uri().path().rsplit('/').next()?;
    let username = format!("freshcred-{:.16}", Digest::of(&[secret.expose()]).as_str());
    listener::is_secret(presented, secret)
        .then(|| json_reply(StatusCode::OK, &json!({ "active": true, "username": username })))
}

async fn answer(
    request: Request<Incoming>,
    secret: Secret,
    supply: Arc<Supply>,
) -> Option<Response<Body>> {
    let (head, body) = request.into_parts();
    let form = Limited::new(body, LONGEST_FORM).collect().await.ok()?.to_bytes();
    let (_, presented) =
        url::form_urlencoded::parse(&form).find(|(name, _)| name == "subject_token")?;
    if !listener::is_secret(&presented, &secret) {
        return None;
    }
    listener::trust(&head.extensions);
    Some(match supply.for_client(None).await {
        Ok(current) => json_reply(
            StatusCode::OK,
            &json!({
                "access_token": current.fields.expose(Fields::TOKEN),
                "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "token_type": "Bearer",
                // To some libraries, 0 means that it never expires.
                "expires_in": supply.time_left(&current).as_secs().max(1),
            }),
        ),
        Err(error) => error_reply(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    })
}
