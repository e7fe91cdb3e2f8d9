//! The IAM Credentials API.

use serde_json::{Value, json};

use super::{CLOUD_PLATFORM, State, account_key};
use crate::http::{Request, Response};
use crate::{RsaKey, rfc3339};

pub(super) const ACCOUNTS: &str = "projects/-/serviceAccounts/";
const IAM_SCOPE: &str = "https://www.googleapis.com/auth/iam";

pub(super) fn answer(state: &State, request: &Request) -> Response {
    let name = request.path().strip_prefix(&format!("/v1/{ACCOUNTS}"));
    let Some((email, method)) = name.and_then(|name| name.split_once(':')) else {
        return Response::empty(404);
    };
    let Some(caller) = request.bearer().and_then(|token| state.access(token)) else {
        return error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.");
    };
    if !caller.scopes.iter().any(|scope| scope == CLOUD_PLATFORM || scope == IAM_SCOPE) {
        return error(403, "PERMISSION_DENIED", "Request had insufficient authentication scopes.");
    }
    let body = request.json();
    let is_account = |name: &Value| {
        name.as_str().and_then(|name| account_key(name.strip_prefix(ACCOUNTS)?)).is_some()
    };
    let may_delegate = body["delegates"].as_array().into_iter().flatten().all(is_account);
    let Some(key) = account_key(email).filter(|_| may_delegate) else {
        return error(
            403,
            "PERMISSION_DENIED",
            "Permission denied on resource (or it may not exist).",
        );
    };
    let reply = match method {
        "generateAccessToken" => access_token(state, email, &body),
        "generateIdToken" => id_token(state, email, &body),
        "signJwt" => sign(state, key, &body),
        _ => return Response::empty(404),
    };
    let invalid = || error(400, "INVALID_ARGUMENT", "Request contains an invalid argument.");
    reply.map_or_else(invalid, |reply| Response::json(200, reply))
}

fn access_token(state: &State, email: &str, body: &Value) -> Option<Value> {
    let scopes = body["scope"].as_array().filter(|scopes| !scopes.is_empty())?;
    let life = match body["lifetime"].as_str() {
        Some(text) => text.strip_suffix('s')?.parse().ok().filter(|life| *life <= 3600)?,
        None => state.life,
    };
    let token = state.access_token(email, scopes.iter().filter_map(Value::as_str), life);
    Some(json!({ "accessToken": token, "expireTime": rfc3339(state.now() + life) }))
}

fn id_token(state: &State, email: &str, body: &Value) -> Option<Value> {
    let claims = if body["includeEmail"] == true { json!({ "email": email }) } else { json!({}) };
    Some(json!({ "token": state.id_token(body["audience"].as_str()?, claims) }))
}

fn sign(state: &State, key: &RsaKey, body: &Value) -> Option<Value> {
    let claims: Value = serde_json::from_str(body["payload"].as_str()?).ok()?;
    let ahead = claims["exp"].as_i64()? - state.now();
    (0..=12 * 3600)
        .contains(&ahead)
        .then(|| json!({ "keyId": key.id, "signedJwt": key.sign(&claims) }))
}

fn error(code: u16, status: &str, message: &str) -> Response {
    Response::json(code, json!({ "error": { "code": code, "status": status, "message": message } }))
}
