//! Providers at which kubelogin's defaults work. Each is a double that refuses what the real one does.

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Ca, Running, unix_now};
use serde_json::{Value, json};

use super::*;

/// A name that does not resolve: the double is reached as a proxy. Its port is the default one.
const ISSUER: &str = "http://id.test:80/as";
const SECRET: &str = "client_secret = 'hush'\n";
const DEVICE: &str = "flow = 'device'\n";

struct Double {
    server: Server,
    sandbox: Sandbox,
    browser: Browser,
}

impl Double {
    /// `stated` is added to the discovery document. `refusal` gives the error for a request to
    /// an endpoint, if it is refused. An authorization code is taken for the login's nonce.
    fn new(
        settings: &str,
        stated: Value,
        refusal: fn(&str, &Request) -> Option<&'static str>,
    ) -> Self {
        let server = Server::http(move |request: &Request| {
            let endpoint = request.path().rsplit('/').next().expect("a path");
            if let Some(error) = refusal(endpoint, request) {
                let (code, text) = error.split_once(": ").unwrap_or((error, ""));
                return Response::json(400, json!({ "error": code, "error_description": text }));
            }
            let body = match endpoint {
                "device" => json!({
                    "device_code": "d", "user_code": "U", "interval": 0.01, "verification_uri": ISSUER,
                }),
                "token" => {
                    let id_token = Signer::generate().sign(&json!({
                        "iss": ISSUER, "aud": "cli", "sub": "alice", "exp": unix_now() + 3600,
                        "nonce": request.form("code"),
                    }));
                    json!({ "access_token": "a", "id_token": id_token, "refresh_token": "r" })
                }
                "revoke" => json!({}),
                _ => {
                    let mut document = json!({
                        "issuer": ISSUER,
                        "authorization_endpoint": format!("{ISSUER}/auth"),
                        "device_authorization_endpoint": format!("{ISSUER}/device"),
                        "token_endpoint": format!("{ISSUER}/token"),
                        "revocation_endpoint": format!("{ISSUER}/revoke"),
                        "scopes_supported": ["openid", "email", "offline_access"],
                    });
                    document
                        .as_object_mut()
                        .expect("an object")
                        .extend(stated.as_object().expect("an object").clone());
                    document
                }
            };
            Response::json(200, body)
        });
        let route = format!("proxy = '{}'\nallow_http = true\n", server.url());
        let mut sandbox = configured(sso(ISSUER, "cli") + &route + settings);
        let browser = Browser::install(&mut sandbox, &Ca::generate().pem());
        Self { server, sandbox, browser }
    }

    fn start_login(&self) -> Running {
        alone(&self.sandbox, "login sso").spawn()
    }

    fn approve(&self, tab: usize) {
        let nonce = parameter(&self.browser, tab, "nonce").expect("a nonce");
        self.browser.visit(&way_back(&self.browser, tab, &format!("code={nonce}&iss={ISSUER}")));
    }

    /// Logs in with no browser to open, by visiting the URL that is printed.
    fn log_in_with_no_display(&self) -> Outcome {
        let script = r#"unset BROWSER
            { freshcred login sso 2>&1; echo "exit $?"; } | while read -r line; do
              echo "$line"
              case $line in *", open "*) echo "${line##* }" >>tabs ;; esac
            done"#;
        let login = self.sandbox.sh(script).without_terminal().spawn();
        self.approve(1);
        login.wait()
    }

    fn requests(&self, endpoint: &str) -> Vec<Request> {
        let all = self.server.requests().into_iter();
        all.filter(|request| request.path().ends_with(endpoint)).collect()
    }
}

#[test]
fn an_issuer_may_state_its_default_port() {
    let double = Double::new("", json!({}), |_, _| None);
    let login = double.start_login();
    double.approve(1);
    login.wait().success().stdout_has("as alice");
    assert_eq!(parameter(&double.browser, 1, "prompt").unwrap(), "consent");
}

#[test]
fn microsofts_providers_get_no_consent_prompt() {
    for stated in [
        json!({ "cloud_instance_name": "microsoftonline.com" }),
        json!({ "microsoft_multi_refresh_token": true }),
        // The browser is the test's own, and visits nothing.
        json!({ "authorization_endpoint": "https://acme.b2clogin.com/authorize" }),
    ] {
        let double = Double::new("", stated, |_, _| None);
        let login = double.start_login();
        assert_eq!(parameter(&double.browser, 1, "prompt"), None);
        assert!(parameter(&double.browser, 1, "scope").unwrap().contains("offline_access"));
        double.approve(1);
        login.wait().success();
    }
}

#[test]
fn with_no_display_the_browser_flow_follows_a_set_redirect_or_a_refused_device_grant() {
    for (settings, device_requests) in [("redirect_port = 0", 0), ("", 1)] {
        let double = Double::new(settings, json!({}), |endpoint, _| {
            (endpoint == "device").then_some("unauthorized_client")
        });
        double.log_in_with_no_display().stdout_has("exit 0");
        assert_eq!(double.requests("/device").len(), device_requests);
    }
}

#[test]
fn keycloaks_device_flow_gets_the_challenge_that_it_requires() {
    let double = Double::new(DEVICE, json!({}), |endpoint, request| {
        (endpoint == "device" && request.form("code_challenge_method").is_none())
            .then_some("invalid_request")
    });
    double.start_login().wait().success();
    let challenge = double.requests("/device")[1].form("code_challenge").unwrap();
    let verifier = double.requests("/token")[0].form("code_verifier").unwrap();
    let digest = "openssl dgst -sha256 -binary | openssl base64 | tr +/ -_ | tr -d =";
    assert_eq!(double.sandbox.sh(digest).stdin(verifier).run().line(), challenge);
}

#[test]
fn dexs_device_flow_gets_the_secret_in_the_form() {
    let double = Double::new(&format!("{DEVICE}{SECRET}"), json!({}), |_, _| None);
    double.start_login().wait().success();
    let start = &double.requests("/device")[0];
    assert_eq!(start.form("client_secret").unwrap(), "hush");
    assert_eq!((start.header("authorization"), start.form("code_challenge")), (None, None));
}

#[test]
fn the_secret_is_sent_the_way_that_the_client_is_registered_for() {
    let only_post: fn(&str, &Request) -> _ =
        |_, request| request.header("authorization").map(|_| "invalid_client");
    let only_basic: fn(&str, &Request) -> _ =
        |_, request| request.form("client_secret").map(|_| "invalid_client");
    for refusal in [only_post, only_basic] {
        let double = Double::new(&format!("{DEVICE}{SECRET}"), json!({}), refusal);
        for command in ["login sso", "get sso --refresh", "logout sso"] {
            alone(&double.sandbox, command).run().success();
        }
        assert_eq!(double.requests("/revoke").len(), 1);
    }
    let fixed =
        Double::new(&format!("{DEVICE}{SECRET}client_auth = 'basic'"), json!({}), only_post);
    fixed.start_login().wait().code(REFUSED);
    assert_eq!(fixed.requests("/device").len(), 1);
}

#[test]
fn default_scopes_that_are_refused_give_way_to_openid_alone() {
    // Keycloak refuses `offline_access` only when the code is redeemed.
    for answer in ["error=invalid_scope", "code=offline"] {
        let double = Double::new("", json!({}), |_, request| {
            (request.form("code").as_deref() == Some("offline"))
                .then_some("not_allowed: Offline tokens not allowed for the user or client")
        });
        let login = double.start_login();
        double.browser.visit(&way_back(&double.browser, 1, answer));
        assert_eq!(parameter(&double.browser, 2, "scope").unwrap(), "openid");
        double.approve(2);
        login.wait().success().stderr_has("`openid` alone");
    }

    let chosen = Double::new(&format!("{DEVICE}scopes = ['email']"), json!({}), |endpoint, _| {
        (endpoint == "device").then_some("invalid_scope")
    });
    chosen.start_login().wait().code(REFUSED).stderr_has("`scopes`");
    assert_eq!(chosen.requests("/device").len(), 1);
}

#[test]
fn a_client_that_may_not_refresh_logs_in_again() {
    let double = Double::new(DEVICE, json!({}), |_, request| {
        request.form("refresh_token").map(|_| "unauthorized_client")
    });
    double.start_login().wait().success();
    attended(&double.sandbox, "get sso --refresh").run().success();
    assert_eq!(double.requests("/device").len(), 2);
}

#[test]
fn a_redirect_with_a_port_is_sent_exactly_as_dex_needs_it() {
    let port = lab::Port::claim();
    let url = format!("http://localhost:{port}");
    let double = Double::new(&format!("redirect_url = '{url}'"), json!({}), |_, _| None);
    let login = double.start_login();
    double.approve(1);
    login.wait().success();
    assert_eq!(parameter(&double.browser, 1, "redirect_uri").unwrap(), url);
    assert_eq!(double.requests("/token")[0].form("redirect_uri").unwrap(), url);
}
