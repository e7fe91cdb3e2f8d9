//! The pages on which a person's login begins.

use serde_json::json;
use url::Url;

use super::{Login, State, origin};
use crate::http::{Request, Response};

/// A form that asks who is there.
pub(super) fn authorize(request: &Request, tenant: &str, state: &mut State) -> Response {
    let query = |name| request.query(name).unwrap_or_default();
    let redirect = query("redirect_uri");
    let port = redirect.strip_prefix("http://localhost:").unwrap_or_default();
    if port.parse::<u16>().is_err() {
        return Response::text(400, "AADSTS50011: The redirect URI is not registered.");
    }
    let login = Login {
        user: String::new(),
        tenant: tenant.to_owned(),
        scope: query("scope"),
        nonce: request.query("nonce"),
        state: query("state"),
        challenge: request.query("code_challenge"),
        redirect,
    };
    let code = state.unique("code");
    state.codes.insert(code.clone(), login);
    Response::text(200, format!(r#"<form action="/login/{code}"><input name="user"></form>"#))
}

pub(super) fn submit(request: &Request, code: &str, state: &mut State) -> Response {
    let Some(login) = state.codes.get_mut(code) else { return Response::empty(404) };
    login.user = request.form("user").unwrap_or_default();
    let back = Url::parse_with_params(&login.redirect, [("code", code), ("state", &login.state)]);
    Response::redirect(302, back.expect("a URL").as_str())
}

pub(super) fn device_code(request: &Request, tenant: &str, state: &mut State) -> Response {
    let (code, scope) = (state.unique("device"), request.form("scope").unwrap_or_default());
    state.codes.insert(code.clone(), Login { tenant: tenant.into(), scope, ..Login::default() });
    let started = json!({
        "device_code": code, "user_code": "ABCD1234", "message": "Enter ABCD1234",
        "verification_uri": format!("{}/device", origin(request)), "expires_in": 900, "interval": 1,
    });
    Response::json(200, started)
}
