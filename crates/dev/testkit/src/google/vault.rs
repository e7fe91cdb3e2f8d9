//! Vault's `gcp` auth method, whose real form fetches keys and accounts from Google.

use serde_json::{Value, json};

use super::{GOOGLE_KEY, signed_by_account};
use crate::http::{Handler, Request, Response};
use crate::lab::Vault;
use crate::unix_now;

/// `vault`, with a mount `gcp` that has the iam role `deploy` and the gce role `machine`.
/// A login gives a real token, made with `settings`.
pub fn gcp_auth(vault: &'static Vault, settings: Value) -> impl Handler {
    move |request: &Request| {
        if request.path() != "/v1/auth/gcp/login" {
            return vault.relay(request);
        }
        let body = request.json();
        let mut fields = body.as_object().into_iter().flat_map(|fields| fields.keys());
        if fields.any(|name| name != "role" && name != "jwt") {
            return Response::json(422, json!({ "errors": ["unknown fields"] }));
        }
        let text = |name: &str| body[name].as_str().unwrap_or_default();
        if let Err(cause) = check(text("role"), text("jwt")) {
            return Response::json(400, json!({ "errors": [cause] }));
        }
        let mut settings = settings.clone();
        settings["policies"] = json!(["lab"]);
        Response::json(200, vault.write("auth/token/create-orphan", settings))
    }
}

fn check(role: &str, jwt: &str) -> Result<(), String> {
    let now = unix_now();
    let (claims, longest) = match role {
        "deploy" => {
            let own = signed_by_account(jwt, now).filter(|(email, claims)| claims["sub"] == *email);
            (own.map(|(_, claims)| claims), 900)
        }
        "machine" => {
            let has_instance =
                |claims: &Value| claims["google"]["compute_engine"]["instance_id"].is_string();
            (GOOGLE_KEY.verify(jwt, now).filter(has_instance), 3660)
        }
        _ => return Err(format!("role {role:?} not found")),
    };
    let claims = claims.ok_or("unable to verify the JWT")?;
    if claims["exp"].as_i64() > Some(now + longest) {
        return Err(format!("role requires that JWTs expire within {longest} seconds"));
    }
    if !claims["aud"].as_str().is_some_and(|own| own.ends_with(&format!("vault/{role}"))) {
        return Err(format!("at least one of the JWT claim 'aud' must end in \"vault/{role}\""));
    }
    Ok(())
}
