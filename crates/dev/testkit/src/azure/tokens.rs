//! Entra's token endpoint. An error here is an AADSTS code.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::{Value, json};

use super::{APPLICATION, CLIENT, FEDERATION, KEY, Login, SECRET, State, TRUSTED_SUBJECT, origin};
use crate::http::Request;
use crate::{github, jwt, unix_now};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) fn issue(request: &Request, tenant: &str, state: &mut State) -> Result<Value, u32> {
    let form = |name| request.form(name).unwrap_or_default();
    if let Some(code) = state.faults.pop() {
        return Err(code);
    }
    require(form("client_id") == CLIENT, 700016)?;
    let login = match form("grant_type").as_str() {
        "client_credentials" => {
            authenticate(request)?;
            require(form("scope").contains("/.default"), 70011)?;
            return Ok(access(state, tenant, CLIENT, &resource(&form("scope"))?));
        }
        "authorization_code" => {
            let login = state.codes.remove(&form("code")).ok_or(54005_u32)?;
            let challenge = BASE64.encode(digest(&SHA256, form("code_verifier").as_bytes()));
            require(login.challenge == Some(challenge), 501481)?;
            require(login.redirect == form("redirect_uri") && !login.user.is_empty(), 50011)?;
            login
        }
        "device_code" | "urn:ietf:params:oauth:grant-type:device_code" => {
            let user = state.device_user.clone().ok_or(70016_u32)?;
            Login { user, ..state.codes.remove(&form("device_code")).ok_or(70019_u32)? }
        }
        "refresh_token" => {
            let login = state.sessions.get(&form("refresh_token")).ok_or(50173_u32)?.clone();
            let wanted = resource(&form("scope"))?;
            let is_guarded = state.guarded_resource.as_ref() == Some(&wanted);
            require(!is_guarded || resource(&login.scope)? == wanted, 50076)?;
            state.sessions.remove(&form("refresh_token"));
            Login { nonce: None, ..login }
        }
        _ => return Err(70003),
    };
    require(login.tenant == tenant, 700005)?;
    let scope = request.form("scope").unwrap_or_else(|| login.scope.clone());
    let mut reply = access(state, tenant, &login.user, &resource(&scope)?);
    let now = unix_now();
    let mut claims = json!({
        "iss": format!("{}/{tenant}/v2.0", origin(request)), "aud": CLIENT, "iat": now, "exp": now + 3600,
        "tid": tenant, "oid": login.user, "sub": login.user,
        "preferred_username": format!("{}@acme.test", login.user),
    });
    if let Some(nonce) = &login.nonce {
        claims["nonce"] = json!(nonce);
    }
    reply["id_token"] = json!(KEY.sign(&claims));
    reply["client_info"] =
        json!(BASE64.encode(json!({ "uid": login.user, "utid": tenant }).to_string()));
    if scope.split(' ').any(|scope| scope == "offline_access") {
        let token = state.unique("refresh-token");
        reply["refresh_token"] = json!(token);
        state.sessions.insert(token, login);
    }
    Ok(reply)
}

fn access(state: &mut State, tenant: &str, subject: &str, resource: &str) -> Value {
    let now = unix_now();
    let token = KEY.sign(&json!({
        "aud": resource, "tid": tenant, "oid": subject, "uti": state.unique("access"),
        "iat": now, "exp": now + state.ttl,
    }));
    json!({ "access_token": token, "token_type": "Bearer", "expires_in": state.ttl })
}

/// The one resource that a list of scopes names.
fn resource(scope: &str) -> Result<String, u32> {
    let is_login_scope = |scope: &&str| ["openid", "profile", "offline_access"].contains(scope);
    match scope.split_whitespace().filter(|own| !is_login_scope(own)).collect::<Vec<_>>()[..] {
        [one] => Ok(one.rsplit_once('/').ok_or(70011_u32)?.0.to_owned()),
        _ => Err(70011),
    }
}

fn authenticate(request: &Request) -> Result<(), u32> {
    let Some(assertion) = request.form("client_assertion") else {
        return require(request.form("client_secret").as_deref() == Some(SECRET), 7000215);
    };
    require(request.form("client_assertion_type").as_deref() == Some(JWT_BEARER), 900144)?;
    require(jwt::header(&assertion).is_object(), 50027)?;
    let (claims, now) = (jwt::claims(&assertion), unix_now() as f64);
    let time = |name: &str| claims[name].as_f64();
    require(time("exp") > Some(now) && time("nbf") <= Some(now + 300.0), 700024)?;
    if claims["iss"] != CLIENT {
        require(github::KEY.has_signed(&assertion), 700211)?;
        require(claims["aud"] == FEDERATION, 700212)?;
        return require(claims["sub"] == TRUSTED_SUBJECT, 700213);
    }
    let is_signed =
        names_certificate(&jwt::header(&assertion)) && APPLICATION.0.has_signed(&assertion);
    require(is_signed && claims["sub"] == CLIENT && claims["jti"].is_string(), 700027)?;
    let url = json!(origin(request) + request.path());
    require(claims["aud"] == url || claims["aud"] == json!([url]), 700023)
}

/// Microsoft's own clients pad the thumbprint, and one uses the standard alphabet.
fn names_certificate(header: &Value) -> bool {
    [("x5t#S256", &SHA256), ("x5t", &SHA1_FOR_LEGACY_USE_ONLY)].into_iter().any(|(name, hash)| {
        let given = header[name].as_str().unwrap_or_default().trim_end_matches('=');
        given.replace('+', "-").replace('/', "_")
            == BASE64.encode(digest(hash, APPLICATION.1.der()))
    })
}

fn require(holds: bool, code: u32) -> Result<(), u32> {
    if holds { Ok(()) } else { Err(code) }
}
