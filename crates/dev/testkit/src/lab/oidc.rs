//! The real `oidc-provider`, behind a relay that adds TLS, counts requests and can play an outage.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::daemon::Daemon;
use super::port::Port;
use super::unique;
use crate::Ca;
use crate::http::{Client, Request, Response, Server, Tls, with_form};
use crate::jwt::Signer;

/// Answers a client's request. Calling its second argument gets the provider's own answer.
type Meddler = dyn Fn(&Request, &dyn Fn() -> Response) -> Response + Send + Sync;

/// The one process behind every [`Provider`].
pub(super) struct Node {
    address: String,
    _daemon: Daemon,
    _port: Port,
}

/// Its clients are `cli` (public, with rotation and reuse detection), `vault`, and for client
/// credentials `basic`, `post` and `signed`. Any name logs in.
pub struct Provider {
    pub ca_pem: String,
    /// The key of the client `signed`.
    pub client_key: Signer,
    pub relay: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Default)]
struct State {
    /// The issuer's URL and settings, which go to `provider.mjs` with each request.
    lab: Value,
    meddler: Option<Arc<Meddler>>,
}

impl Node {
    pub(super) fn start(package: &Path) -> Self {
        let (port, module) = (Port::claim(), package.join("lib/index.js"));
        let files = [("provider.mjs", include_str!("../../oidc/provider.mjs"))];
        let args = ["provider.mjs", &module.to_string_lossy(), &port.to_string()];
        let mut daemon = Daemon::start("node", &files, &args);
        let address = format!("http://127.0.0.1:{port}");
        let client = Client::new(&address, &Ca::generate().pem());
        daemon.wait_until(|| client.is_ok("/", &[]));
        Self { address, _daemon: daemon, _port: port }
    }

    fn ask(&self, client: &reqwest::blocking::Client, request: &Request, lab: &str) -> Response {
        let method = request.method.parse().expect("an HTTP method");
        let call = client.request(method, format!("{}{}", self.address, request.target));
        let call =
            request.headers.iter().fold(call, |call, (name, value)| call.header(name, value));
        let call = call.header("x-forwarded-proto", "https").header("x-lab-settings", lab);
        let reply = call.body(request.body.clone()).send().expect("a reply from the provider");
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        let response = Response::text(status, reply.bytes().expect("a body"));
        let is_passed = |name| matches!(name, "content-type" | "date" | "location" | "set-cookie");
        headers
            .iter()
            .filter(|(name, _)| is_passed(name.as_str()))
            .fold(response, |response, (name, value)| {
                response.header(name.as_str(), value.to_str().expect("text"))
            })
    }
}

impl Provider {
    /// The secret of every client that has one. In Basic authentication it works only form-encoded.
    pub const SECRET: &str = "100%+secret:/ &";

    pub(super) fn new(node: &'static Node, ttl: u64) -> Self {
        let (ca, client_key) = (Ca::generate(), Signer::generate());
        // A connection that Node is about to close must not be reused.
        let client =
            Client::builder(&ca.pem()).pool_max_idle_per_host(0).build().expect("a client");
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let relay = Server::https(Tls::new(&ca), move |request| {
            let State { lab, meddler } = shared.lock().expect("no panic under the lock").clone();
            let ask = || node.ask(&client, request, &lab.to_string());
            meddler.map_or_else(ask, |meddle| meddle(request, &ask))
        });
        let provider = Self { ca_pem: ca.pem(), client_key, relay, state };
        let settings = settings(ttl, &provider.client_key);
        provider.state().lab = json!({ "issuer": provider.issuer(), "settings": settings });
        provider
    }

    /// For later ID tokens. Sessions live on, since the provider keeps them for the whole process.
    pub fn set_ttl(&self, ttl: u64) {
        self.state().lab["settings"]["ttl"]["IdToken"] = ttl.into();
    }

    pub fn issuer(&self) -> &str {
        self.relay.url()
    }

    /// Has every later request pass through `meddler`.
    pub fn meddle(
        &self,
        meddler: impl Fn(&Request, &dyn Fn() -> Response) -> Response + Send + Sync + 'static,
    ) {
        self.state().meddler = Some(Arc::new(meddler));
    }

    /// The token requests of one `grant_type` so far.
    pub fn grants(&self, grant_type: &str) -> Vec<Request> {
        let is_meant =
            |request: &Request| request.form("grant_type").as_deref() == Some(grant_type);
        self.relay.requests().into_iter().filter(is_meant).collect()
    }

    /// Posts a form as the client `cli`, and returns the reply's JSON.
    pub fn post(&self, path: &str, form: &[(&str, &str)]) -> Value {
        let client = Client::builder(&self.ca_pem).build().expect("a client");
        let call = client.post(format!("{}{path}", self.issuer()));
        let reply = with_form(call, &[form, &[("client_id", "cli")]].concat()).send();
        serde_json::from_str(&reply.and_then(|reply| reply.text()).expect("a reply"))
            .unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under the lock")
    }
}

fn settings(ttl: u64, client_key: &Signer) -> Value {
    let machine = |id, method| {
        json!({
            "client_id": id, "client_secret": Provider::SECRET, "token_endpoint_auth_method": method,
            "grant_types": ["client_credentials"], "response_types": [], "redirect_uris": [],
        })
    };
    let mut signed = machine("signed", "private_key_jwt");
    signed["jwks"] = json!({ "keys": [client_key.public_jwk()] });
    let cli = json!({
        "client_id": "cli", "application_type": "native", "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
        "redirect_uris": ["http://127.0.0.1/callback"],
    });
    let vault = json!({
        "client_id": "vault", "client_secret": Provider::SECRET, "application_type": "native",
        "redirect_uris": ["http://localhost/oidc/callback"],
    });
    let on = json!({ "enabled": true });
    json!({
        "clients": [cli, vault, signed, machine("basic", "client_secret_basic"), machine("post", "client_secret_post")],
        "features": { "deviceFlow": on, "clientCredentials": on, "revocation": on, "introspection": on },
        "ttl": { "IdToken": ttl },
        "cookies": { "keys": [unique("cookies")] },
    })
}
