//! Terraform's Azure providers ask the listener for an assertion, as they would ask GitHub Actions.
//! They read a file only once, so a file would not do.

use std::sync::Arc;

use freshcred_core::config::{Key, Shape};
use freshcred_core::{Definition, Fields, Result, Secret};
use freshcred_net::listener::{self, Body, error_reply, json_reply};
use freshcred_run::{Supply, Wiring};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use serde_json::json;

use crate::consumers::refreshing::{Clients, text_of};

pub(in crate::consumers) const CLIENTS: Clients = Clients {
    key: Key::new(
        "azure",
        Shape::Text,
        "A JWT that Entra ID trusts, for Terraform's Azure providers.",
    ),
    read: |item| item.parent(),
    replaced: REPLACED,
    replaced_if_inherited: "",
    use_listener: true,
    plan: |_, definition, _| Ok(Box::new(move |wiring| wire(wiring, &definition))),
    follow,
    // Any JWT may be the one that Entra ID trusts.
    fits: |_, _| false,
};

/// The variables that are set here, and those of each login method that the providers try first.
const REPLACED: &str = "ARM_USE_OIDC ARM_OIDC_REQUEST_URL ARM_OIDC_REQUEST_TOKEN \
    ARM_CLIENT_CERTIFICATE ARM_CLIENT_CERTIFICATE_PATH ARM_CLIENT_CERTIFICATE_PASSWORD ARM_CLIENT_SECRET \
    ARM_CLIENT_SECRET_FILE_PATH ARM_OIDC_TOKEN ARM_OIDC_TOKEN_FILE_PATH ARM_USE_AKS_WORKLOAD_IDENTITY \
    ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID ARM_OIDC_AZURE_SERVICE_CONNECTION_ID";

const SERVERS: &str = "login.microsoftonline.com management.azure.com graph.microsoft.com";

fn wire(wiring: &mut Wiring, definition: &Arc<Definition>) -> Result<()> {
    let supply = wiring.supply(definition, None, |_, served| served.token().map(drop))?;
    let secret = wiring.serve_on_listener("azure", |secret| {
        move |request| Box::pin(answer(request, secret.clone(), Arc::clone(&supply)))
    });
    wiring.lending.iter().for_each(|lending| lending.allow_if_confined(SERVERS));
    CLIENTS.direct(wiring, json!({ "secret": secret.expose() }))
}

fn follow(wiring: &mut Wiring, directions: &serde_json::Value) -> Result<()> {
    let url = wiring.listener_url()?;
    wiring.set("ARM_USE_OIDC", "true");
    // GitHub's URL has a query, so some clients only append `&audience=`.
    wiring.set("ARM_OIDC_REQUEST_URL", format!("{url}/azure/token?api-version=2.0"));
    wiring.set("ARM_OIDC_REQUEST_TOKEN", text_of(directions, "secret"));
    Ok(())
}

async fn answer(
    request: Request<Incoming>,
    secret: Secret,
    supply: Arc<Supply>,
) -> Option<Response<Body>> {
    if !listener::is_secret(listener::bearer(request.headers())?, &secret) {
        return None;
    }
    listener::trust(request.extensions());
    Some(match supply.for_client(None).await {
        Ok(current) => {
            // With a service connection's variable set, a provider reads Azure Pipelines' member.
            let token = current.fields.expose(Fields::TOKEN);
            json_reply(StatusCode::OK, &json!({ "value": token, "oidcToken": token }))
        }
        Err(error) => error_reply(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    })
}
