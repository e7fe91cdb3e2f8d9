//! IAM Identity Center: its OIDC service and its access portal. A visit to a login page is a login.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest;
use serde_json::{Value, json};
use url::Url;

use super::START_URL;
use super::state::{Failure, Principal, Session, State};
use crate::http::{Request, Response};

pub(super) fn register(state: &mut State, request: &Request) -> Response {
    let (id, now) = (state.unique("client-"), state.now());
    state.identity_center.clients.insert(id.clone(), request.json());
    let client = json!({
        "clientId": id, "clientSecret": format!("secret-of-{id}"),
        "clientIdIssuedAt": now, "clientSecretExpiresAt": now + 90 * 86_400,
    });
    Response::json(200, client)
}

pub(super) fn authorize(state: &mut State, request: &Request) -> Result<Response, Failure> {
    let query = |name| request.query(name).ok_or_else(invalid_request);
    let client = state.identity_center.clients.get(&query("client_id")?);
    let client = client.ok_or_else(invalid_request)?;
    let mut target: Url = query("redirect_uri")?.parse().map_err(|_| invalid_request())?;
    let without_port = format!("http://{}{}", target.host_str().unwrap_or_default(), target.path());
    if client["redirectUris"][0] != without_port
        || client["issuerUrl"] != START_URL
        || query("code_challenge_method")? != "S256"
        || query("scopes")?.is_empty()
    {
        return Err(invalid_request());
    }
    let code = state.unique("code-");
    target.query_pairs_mut().append_pair("code", &code).append_pair("state", &query("state")?);
    state.identity_center.codes.insert(code, request.clone());
    Ok(Response::redirect(302, target.as_str()))
}

pub(super) fn start_device_login(
    state: &mut State,
    request: &Request,
) -> Result<Response, Failure> {
    client(state, &request.json())?;
    if request.json()["startUrl"] != START_URL {
        return Err(invalid_request());
    }
    let code = state.unique("USER-");
    let page = format!("http://{}/device", request.header("host").unwrap_or_default());
    state.identity_center.devices.insert(format!("device-{code}"), false);
    let login = json!({
        "deviceCode": format!("device-{code}"), "userCode": code, "expiresIn": 600, "interval": 1,
        "verificationUri": page, "verificationUriComplete": format!("{page}?user_code={code}"),
    });
    Ok(Response::json(200, login))
}

pub(super) fn approve_device(state: &mut State, request: &Request) -> Response {
    let code = format!("device-{}", request.query("user_code").unwrap_or_default());
    let Some(is_approved) = state.identity_center.devices.get_mut(&code) else {
        return Response::empty(404);
    };
    *is_approved = true;
    Response::text(200, "Approved")
}

pub(super) fn token(state: &mut State, request: &Request) -> Result<Response, Failure> {
    let body = request.json();
    let (client, center) = (client(state, &body)?, &mut state.identity_center);
    let field = |name: &str| body[name].as_str().unwrap_or_default();
    let new =
        Session { client: client.clone(), access_tokens: BTreeMap::new(), refresh_token: None };
    let mut session = match field("grantType") {
        "authorization_code" => {
            let visit = center.codes.remove(field("code")).ok_or_else(invalid_grant)?;
            let hash = digest::digest(&digest::SHA256, field("codeVerifier").as_bytes());
            if visit.query("code_challenge") != Some(URL_SAFE_NO_PAD.encode(hash))
                || visit.query("redirect_uri").as_deref() != Some(field("redirectUri"))
            {
                return Err(invalid_grant());
            }
            new
        }
        "urn:ietf:params:oauth:grant-type:device_code" => {
            if !*center.devices.get(field("deviceCode")).ok_or_else(invalid_grant)? {
                return Err(Failure::new(400, "AuthorizationPendingException", "Not approved yet"));
            }
            center.devices.remove(field("deviceCode"));
            new
        }
        "refresh_token" => {
            let found = center.sessions.iter().position(|session| {
                session.client == client
                    && session.refresh_token.as_deref() == Some(field("refreshToken"))
            });
            center.sessions.remove(found.ok_or_else(invalid_grant)?)
        }
        _ => return Err(invalid_request()),
    };
    let scopes = center.clients[&client]["scopes"].as_array();
    let may_refresh = scopes.is_some_and(|scopes| scopes.contains(&json!("sso:account:access")));
    let (token, life) = (state.unique("access-token-"), state.settings.access_token_life);
    let mut reply = json!({ "accessToken": token, "tokenType": "Bearer", "expiresIn": life });
    if may_refresh {
        session.refresh_token = Some(state.unique("refresh-token-"));
        reply["refreshToken"] = json!(session.refresh_token);
    }
    session.access_tokens.insert(token, state.now() + life);
    state.identity_center.sessions.push(session);
    Ok(Response::json(200, reply))
}

pub(super) fn role_credentials(state: &mut State, request: &Request) -> Result<Response, Failure> {
    session(state, request)?;
    let query = |name| request.query(name).ok_or_else(invalid_request);
    let (account, role) = (query("account_id")?, query("role_name")?);
    if role.contains("denied") {
        return Err(Failure::new(403, "ForbiddenException", "No access"));
    }
    let (key, expiry) = state.issue(Principal::of_role(&account, &role, "person"), 3600);
    let keys = json!({
        "accessKeyId": key.id, "secretAccessKey": key.secret,
        "sessionToken": key.session_token, "expiration": expiry * 1000,
    });
    Ok(Response::json(200, json!({ "roleCredentials": keys })))
}

pub(super) fn log_out(state: &mut State, request: &Request) -> Result<Response, Failure> {
    let index = session(state, request)?;
    state.identity_center.sessions.remove(index);
    Ok(Response::empty(200))
}

/// The index of the session that the request's access token belongs to.
fn session(state: &State, request: &Request) -> Result<usize, Failure> {
    let token = request.header("x-amz-sso_bearer_token").unwrap_or_default();
    let is_own = |session: &Session| session.access_tokens.get(token) > Some(&state.now());
    let found = state.identity_center.sessions.iter().position(is_own);
    found.ok_or_else(|| Failure::new(401, "UnauthorizedException", "The token is not valid"))
}

/// The ID of the client that has sent `body`.
fn client(state: &State, body: &Value) -> Result<String, Failure> {
    let id = body["clientId"].as_str().unwrap_or_default();
    if !state.identity_center.clients.contains_key(id)
        || body["clientSecret"] != format!("secret-of-{id}")
    {
        return Err(Failure::new(401, "InvalidClientException", "The client is not known"));
    }
    Ok(id.to_owned())
}

fn invalid_request() -> Failure {
    Failure::new(400, "InvalidRequestException", "A parameter is missing or wrong")
}

fn invalid_grant() -> Failure {
    Failure::new(400, "InvalidGrantException", "The grant is not valid")
}
