//! What the double answers.

use serde_json::{Value, json};

use super::{CLUSTERS, PASSWORD, State, Token, USER, USERNAME};
use crate::http::{Request, Response};

const EXT: &str = "/apis/ext.cattle.io/v1/tokens";

pub(super) fn answer(state: &mut State, request: &Request) -> Response {
    if let Some(response) = state.fault.as_mut().and_then(|fault| fault(request)) {
        return response;
    }
    let action = request.query("action").unwrap_or_default();
    match (request.path(), state.is_old) {
        ("/v1-public/login", false) => return log_in(state, request),
        ("/v3-public/localProviders/local", true) if action == "login" => {
            return log_in(state, request);
        }
        ("/v1/logout", true) => return no_route(),
        (path, _) if path.contains("-public/") => return no_route(),
        _ => {}
    }
    let Some(caller) = authenticate(state, request) else { return unauthorized() };
    match request.route() {
        ("POST", "/v1/logout") => log_out(state, &caller),
        ("POST", "/v3/tokens") if action == "logout" => log_out(state, &caller),
        (_, path) if path.starts_with("/v3/tokens") && caller.is_ext() => unauthorized(),
        ("POST", "/v3/tokens") => create(state, false, &request.json(), "clusterId"),
        ("POST", EXT) => create(state, true, &request.json()["spec"], "clusterName"),
        ("GET", "/v3/tokens") => {
            let own = state.tokens.values().filter(|token| !token.is_ext() && token.user == USER);
            let data: Vec<_> = own.map(Token::show).collect();
            Response::json(200, json!({ "data": data, "pagination": { "limit": 1000 } }))
        }
        // The user is an administrator, and so sees everybody's.
        ("GET", EXT) => {
            let items: Vec<_> =
                state.tokens.values().filter(|token| token.is_ext()).map(Token::show).collect();
            Response::json(200, json!({ "kind": "TokenList", "metadata": {}, "items": items }))
        }
        ("GET", "/v3/clusters") => list_clusters(request),
        (method, path) => match path.rsplit_once('/').unwrap_or_default() {
            ("/v3/tokens", name) => one_token(state, &caller, method, name),
            (EXT, name) => one_token(state, &caller, method, &format!("ext/{name}")),
            ("/v3/clusters", id) if CLUSTERS.iter().any(|(own, _)| *own == id) => {
                Response::json(200, json!({ "id": id }))
            }
            ("/v3/clusters", _) => error(404, "NotFound"),
            _ => no_route(),
        },
    }
}

pub(super) fn answer_at_endpoint(state: &mut State, request: &Request) -> Response {
    let token = request.bearer().and_then(|bearer| state.live(bearer));
    if token.is_none_or(|token| token.cluster.as_deref() != Some("c-m-prod")) {
        return Response::empty(401);
    }
    let is_late = state.sync_lag > 0;
    state.sync_lag -= usize::from(is_late);
    Response::empty(if is_late { 401 } else { 200 })
}

/// A scoped v3 token works only below its cluster's paths, so it cannot even delete itself.
fn authenticate(state: &State, request: &Request) -> Option<Token> {
    let token = state.live(request.bearer()?).filter(|_| !state.is_faulty)?;
    let is_within = |id| {
        ["k8s", "v3"].iter().any(|api| request.path().starts_with(&format!("/{api}/clusters/{id}")))
    };
    (token.is_ext() || token.cluster.as_ref().is_none_or(is_within)).then(|| token.clone())
}

fn log_in(state: &mut State, request: &Request) -> Response {
    let body = request.json();
    if body["type"] != "localProvider"
        || body["username"] != USERNAME
        || body["password"] != PASSWORD
    {
        return unauthorized();
    }
    let (kind, minutes) =
        if body["responseType"] == "json" { ("session", 960) } else { ("kubeconfig", 43_200) };
    let token = Token { kind, ttl: minutes * 60_000, ..Token::named("") };
    issue(state, state.has_ext_sessions, token)
}

fn log_out(state: &mut State, caller: &Token) -> Response {
    if !caller.is_ext() {
        state.tokens.remove(&caller.name);
    }
    Response::empty(200)
}

/// The cluster is not checked, and the TTL is cut down in silence.
fn create(state: &mut State, is_ext: bool, spec: &Value, cluster_key: &str) -> Response {
    let asked = spec["ttl"].as_i64().filter(|ttl| *ttl > 0);
    let token = Token {
        ttl: asked.into_iter().chain(state.max_ttl).min().unwrap_or(0),
        description: spec["description"].as_str().unwrap_or_default().to_owned(),
        cluster: spec[cluster_key].as_str().map(str::to_owned),
        ..Token::named("")
    };
    issue(state, is_ext, token)
}

fn issue(state: &mut State, is_ext: bool, token: Token) -> Response {
    let token = state.make(is_ext, token);
    let mut shown = token.show();
    if !is_ext {
        shown["token"] = token.bearer().into();
    } else if state.is_old {
        shown["status"]["value"] = token.secret().into();
    } else {
        shown["status"]["bearerToken"] = token.bearer().into();
    }
    Response::json(201, shown)
}

fn one_token(state: &mut State, caller: &Token, method: &str, name: &str) -> Response {
    let visible =
        state.tokens.get(name).filter(|token| token.is_ext() || token.user == caller.user);
    match (method, visible) {
        (_, None) if name.starts_with("ext/") => {
            let message = format!("tokens.ext.cattle.io {:?} not found", &name["ext/".len()..]);
            Response::json(
                404,
                json!({ "kind": "Status", "code": 404, "reason": "NotFound", "message": message }),
            )
        }
        (_, None) => not_found(&format!("tokens.management.cattle.io {name:?} not found")),
        ("GET", Some(token)) => Response::json(200, token.show()),
        ("DELETE", Some(token))
            if token.kind == "session" && !token.is_ext() && name == caller.name =>
        {
            error(400, "ServerError")
        }
        ("DELETE", Some(_)) => {
            state.tokens.remove(name);
            Response::empty(if state.deletes_with_200 { 200 } else { 204 })
        }
        _ => error(405, "MethodNotAllowed"),
    }
}

fn list_clusters(request: &Request) -> Response {
    let name = request.query("name");
    let start = request.query("marker").and_then(|marker| marker.parse().ok()).unwrap_or(0);
    let matching = CLUSTERS.iter().filter(|(_, own)| name.as_ref().is_none_or(|name| name == own));
    let mut data: Vec<_> =
        matching.skip(start).map(|(id, name)| json!({ "id": id, "name": name })).collect();
    // As behind a proxy, the link does not name the host that was asked.
    let next = (data.len() > 2)
        .then(|| format!("https://rancher.invalid/v3/clusters?marker={}", start + 2));
    data.truncate(2);
    Response::json(200, json!({ "data": data, "pagination": { "next": next } }))
}

/// One answer for every cause.
fn unauthorized() -> Response {
    let message = "Unauthorized 401: must authenticate";
    Response::json(401, json!({ "type": "error", "status": "401", "message": message }))
}

fn error(status: u16, code: &str) -> Response {
    Response::json(
        status,
        json!({ "type": "error", "status": status, "code": code, "message": code }),
    )
}

/// Rancher's own 404 about a token. Only `message` says whether the token is gone.
pub fn not_found(message: &str) -> Response {
    Response::json(
        404,
        json!({ "type": "error", "status": 404, "code": "NotFound", "message": message }),
    )
}

fn no_route() -> Response {
    Response::text(404, "404 page not found")
}
