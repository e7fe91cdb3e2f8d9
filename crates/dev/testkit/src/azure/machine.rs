//! The servers that give a machine or a job its identity.

use serde_json::json;

use super::{FEDERATION, KEY};
use crate::http::{Request, Response};
use crate::{github, unix_now};

/// The value of `IDENTITY_HEADER`.
pub const APP_SERVICE_SECRET: &str = "app-service-secret";

/// The value of `SYSTEM_ACCESSTOKEN`.
pub const PIPELINE_TOKEN: &str = "pipeline-access-token";

/// Answers as the metadata service, and at `/msi/token` as App Service. Like them it has cached
/// its token, of whose day ten minutes are left. The token's `oid` says which identity was picked.
pub fn managed_identity(request: &Request) -> Response {
    let is_app = request.path() == "/msi/token";
    let (version, header, resource_id) = match request.path() {
        "/msi/token" => ("2019-08-01", ("x-identity-header", APP_SERVICE_SECRET), "mi_res_id"),
        "/metadata/identity/oauth2/token" => ("2018-02-01", ("metadata", "true"), "msi_res_id"),
        _ => return Response::empty(404),
    };
    let picked = ["client_id", "object_id", resource_id].iter().find_map(|key| request.query(key));
    let identity = picked.unwrap_or_else(|| "system".to_owned());
    if request.query("api-version").as_deref() != Some(version)
        || request.header(header.0) != Some(header.1)
        || identity == "unassigned"
    {
        let body = match is_app {
            true => json!({ "statusCode": 400, "message": "Identity not found" }),
            false => {
                json!({ "error": "invalid_request", "error_description": "Identity not found" })
            }
        };
        return Response::json(400, body);
    }
    let end = unix_now() + 600;
    let token = KEY.sign(&json!({ "aud": request.query("resource"), "oid": identity, "exp": end }));
    let mut body =
        json!({ "access_token": token, "expires_on": end.to_string(), "client_id": identity });
    if !is_app {
        body["expires_in"] = json!("86399");
    }
    Response::json(200, body)
}

/// The token's subject is the service connection. It has the key of the GitHub double, which is the
/// one issuer that the application trusts.
pub(super) fn pipeline_token(request: &Request) -> Response {
    if request.method != "POST"
        || request.bearer() != Some(PIPELINE_TOKEN)
        || request.query("api-version").as_deref() != Some("7.1")
    {
        return Response::json(401, json!({ "message": "TF400813: Not authorized." }));
    }
    let subject = request.query("serviceConnectionId");
    let claims = json!({ "aud": FEDERATION, "sub": subject, "exp": unix_now() + 300 });
    Response::json(200, json!({ "oidcToken": github::KEY.sign(&claims) }))
}
