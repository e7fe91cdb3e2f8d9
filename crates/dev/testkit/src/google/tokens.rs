//! The OAuth token endpoint, and the Security Token Service.

use serde_json::json;

use super::{CLIENT, CLOUD_PLATFORM, PROVIDER, REFRESH_TOKEN, State, USER, signed_by_account};
use crate::github;
use crate::http::{Request, Response};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:";
const TYPE: &str = "urn:ietf:params:oauth:token-type:";

pub(super) fn grant(state: &State, request: &Request) -> Response {
    match field(request, "grant_type").as_str() {
        "refresh_token" => refresh(state, request),
        other if other == format!("{GRANT}jwt-bearer") => assertion(state, request),
        _ => refusal("unsupported_grant_type", "Invalid grant_type"),
    }
}

pub(super) fn exchange(state: &State, request: &Request) -> Response {
    let field = |name| field(request, name);
    if field("grant_type") != format!("{GRANT}token-exchange")
        || field("requested_token_type") != format!("{TYPE}access_token")
        || field("subject_token_type") != format!("{TYPE}jwt")
        || field("scope").is_empty()
    {
        return refusal("invalid_request", "A required field is missing or invalid.");
    }
    if field("audience") != format!("//iam.googleapis.com/{PROVIDER}") {
        return refusal(
            "invalid_target",
            "The target service indicated by the audience is invalid.",
        );
    }
    let Some(claims) = github::KEY.verify(&field("subject_token"), state.now()) else {
        return refusal("invalid_grant", "The ID Token is stale, or its signature is invalid.");
    };
    if claims["aud"] != format!("https://iam.googleapis.com/{PROVIDER}") {
        return refusal(
            "invalid_grant",
            "The audience in ID Token does not match the expected audience.",
        );
    }
    // A federated token ends with its subject token.
    let life = state.life.min(claims["exp"].as_i64().unwrap_or_default() - state.now());
    issue(state, claims["sub"].as_str().unwrap_or_default(), &field("scope"), life)
}

fn assertion(state: &State, request: &Request) -> Response {
    let Some((email, claims)) = signed_by_account(&field(request, "assertion"), state.now()) else {
        return refusal("invalid_grant", "Invalid JWT Signature.");
    };
    let time = |name: &str| claims[name].as_i64().unwrap_or_default();
    if time("exp") - time("iat") > 3600 || time("iat") > state.now() + 300 {
        return refusal("invalid_grant", "Invalid JWT: Token must be a short-lived token.");
    }
    if claims["iss"] != email || claims["aud"] != "https://oauth2.googleapis.com/token" {
        return refusal("invalid_grant", "Invalid JWT: Failed audience check.");
    }
    match (claims["scope"].as_str(), claims["target_audience"].as_str()) {
        (Some(scope), None) if !scope.is_empty() => issue(state, email, scope, state.life),
        (None, Some(audience)) => Response::json(
            200,
            json!({ "id_token": state.id_token(audience, json!({ "email": email })) }),
        ),
        _ => refusal("invalid_scope", "Invalid OAuth scope or ID token audience provided."),
    }
}

fn refresh(state: &State, request: &Request) -> Response {
    if field(request, "client_id") != CLIENT.0 || field(request, "client_secret") != CLIENT.1 {
        return Response::json(401, json!({ "error": "invalid_client" }));
    }
    if field(request, "refresh_token") != REFRESH_TOKEN {
        return refusal("invalid_grant", "Token has been expired or revoked.");
    }
    if request.form("scope").is_some_and(|scope| scope != CLOUD_PLATFORM) {
        return refusal("invalid_scope", "Bad Request");
    }
    issue(state, USER, CLOUD_PLATFORM, state.life)
}

fn issue(state: &State, principal: &str, scope: &str, life: i64) -> Response {
    let token = state.access_token(principal, scope.split(' '), life);
    Response::json(
        200,
        json!({ "access_token": token, "expires_in": life, "token_type": "Bearer" }),
    )
}

/// Empty unless the body is declared as a form.
fn field(request: &Request, name: &str) -> String {
    let is_form = request.header("content-type") == Some("application/x-www-form-urlencoded");
    request.form(name).filter(|_| is_form).unwrap_or_default()
}

fn refusal(code: &str, description: &str) -> Response {
    Response::json(400, json!({ "error": code, "error_description": description }))
}
