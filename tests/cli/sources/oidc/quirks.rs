//! What some providers do and the real one in the lab does not, played by a double.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Ca, unix_now};
use serde_json::{Value, json};

use super::*;

const DEVICE: &str = "flow = 'device'\n";
const MACHINE: &str = "flow = 'client-credentials'\n";

/// A provider whose token endpoint gives the replies that the test has lined up.
struct Double {
    server: Server,
    replies: Arc<Mutex<VecDeque<Response>>>,
    sandbox: Sandbox,
}

impl Double {
    fn new(settings: &str) -> Self {
        Self::at("", "", settings)
    }

    /// The config has `path` after the issuer's origin, and the discovery document `stated`.
    fn at(path: &str, stated: &'static str, settings: &str) -> Self {
        let replies = Arc::<Mutex<VecDeque<Response>>>::default();
        let queue = Arc::clone(&replies);
        let server = Server::http(move |request| {
            let origin = format!("http://{}", request.header("host").expect("a host"));
            match request.path() {
                "/token" => {
                    queue.lock().expect("no panic").pop_front().unwrap_or(Response::empty(500))
                }
                // As Google spells it, with no complete URL.
                "/device" => ok(json!({
                    "device_code": "device-code", "user_code": "WXYZ", "interval": 0.01,
                    "verification_url": format!("{origin}/enter"),
                })),
                _ => ok(json!({
                    "issuer": format!("{origin}{stated}"),
                    "authorization_endpoint": format!("{origin}/auth"),
                    "device_authorization_endpoint": format!("{origin}/device"),
                    "token_endpoint": format!("{origin}/token"),
                    "token_endpoint_auth_methods_supported": ["client_secret_post"],
                })),
            }
        });
        let sandbox = configured(sso(&format!("{}{path}", server.url()), "cli") + settings);
        Self { server, replies, sandbox }
    }

    /// Runs `freshcred ARGS` with nobody there, unless it is `login`.
    fn run(&self, args: &str, replies: impl IntoIterator<Item = Response>) -> Outcome {
        self.replies.lock().expect("no panic").extend(replies);
        alone(&self.sandbox, args).run()
    }

    /// A token reply with an ID token for alice, but for what `claims` and `members` change.
    fn tokens(&self, claims: Value, members: Value) -> Response {
        let usual = json!({ "iss": self.server.url(), "aud": "cli", "sub": "alice", "exp": unix_now() + 3600 });
        let id_token = Signer::generate().sign(&merged(usual, claims));
        ok(merged(json!({ "access_token": "access", "id_token": id_token }), members))
    }

    fn log_in(&self, members: Value) {
        let members = merged(json!({ "refresh_token": "refresh-1" }), members);
        self.run("login sso", [self.tokens(json!({}), members)]).success();
    }

    fn last_request(&self) -> Request {
        self.server.requests().pop().expect("a request")
    }

    #[track_caller]
    fn assert_life(&self, seconds: i64) {
        assert_about(self.sandbox.status("sso")["expires_in"].as_i64().expect("a life"), seconds);
    }
}

fn ok(body: Value) -> Response {
    Response::json(200, body)
}

fn error(status: u16, code: &str) -> Response {
    Response::json(status, json!({ "error": code }))
}

fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut()
        .expect("an object")
        .extend(changes.as_object().expect("an object").clone());
    base
}

#[test]
fn a_life_may_be_quoted_null_zero_or_missing() {
    let jwt = Signer::generate().sign(&json!({ "exp": unix_now() + 7200 }));
    let form =
        Response::text(200, "access_token=a&expires_in=900").header("Content-Type", "text/plain");
    let cases = [
        (ok(json!({ "access_token": "a", "expires_in": "3599", "expires_on": "1" })), 3599),
        (ok(json!({ "access_token": "a", "expires_in": null })), 600),
        (ok(json!({ "access_token": "a", "expires_in": 0 })), 600),
        (ok(json!({ "access_token": jwt, "token_type": "bEARER" })), 7200),
        (form, 900),
    ];
    for (reply, life) in cases {
        let double = Double::new(&format!("{MACHINE}client_secret = 's'\ncache_for = '10m'"));
        double.run("get sso", [reply]).success();
        double.assert_life(life);
        let request = double.last_request();
        assert_eq!(request.form("client_secret").unwrap(), "s");
        assert_eq!(request.header("accept"), Some("application/json"));
    }
}

#[test]
fn device_polling_reads_the_body_whatever_the_status() {
    let double = Double::new(&format!("{DEVICE}client_secret = 's'"));
    let replies = [
        error(428, "authorization_pending"),
        Response::text(200, "error=authorization_pending"),
        Response::empty(502),
        Response::raw(""),
        double.tokens(json!({ "email": "alice@example.com" }), json!({})),
    ];
    let outcome = double.run("login sso", replies);
    outcome.success().stdout_has("as alice@example.com").stderr_has("WXYZ").stderr_has("/enter");
    assert_eq!(double.server.count("/token"), 5);
    assert_eq!(double.last_request().form("client_secret").unwrap(), "s");

    let ends = [
        (error(403, "access_denied"), "was denied"),
        (error(400, "authorization_declined"), "was denied"),
        (error(400, "bad_verification_code"), "bad_verification_code"),
        (error(403, "expired_token"), "nobody logged in"),
    ];
    for (polls, (reply, said)) in (6..).zip(ends) {
        double.run("login sso", [reply]).code(REFUSED).stderr_has(said);
        assert_eq!(double.server.count("/token"), polls);
    }
}

#[test]
fn slow_down_adds_five_seconds_or_what_the_provider_asks_for() {
    let asked = ok(json!({ "error": "slow_down", "interval": 6 }));
    std::thread::scope(|threads| {
        for (reply, pause) in [(error(403, "slow_down"), 5), (asked, 6)] {
            threads.spawn(move || {
                let (double, started) = (Double::new(DEVICE), Instant::now());
                double.run("login sso", [reply, double.tokens(json!({}), json!({}))]).success();
                assert!(started.elapsed().as_secs() >= pause);
            });
        }
    });
}

#[test]
fn a_refresh_with_no_new_refresh_token_keeps_the_old_one() {
    let double = Double::new(DEVICE);
    double.log_in(json!({}));
    for _ in 0..2 {
        double.run("get sso --refresh", [double.tokens(json!({}), json!({}))]).success();
        assert_eq!(double.last_request().form("refresh_token").unwrap(), "refresh-1");
    }
}

#[test]
fn a_refresh_with_no_fit_id_token_leaves_the_old_one_its_own_life() {
    let cases = [
        (json!({}), json!({ "id_token": null, "expires_in": 86_400 }), "no ID token"),
        (json!({ "sub": "bob" }), json!({}), "somebody else"),
        (json!({ "exp": 1 }), json!({}), "has expired"),
        (json!({}), json!({ "error": "bad_refresh_token" }), "has ended"),
        (json!({}), json!({ "error": "invalid_request" }), "cannot be refreshed"),
    ];
    for (claims, members, said) in cases {
        let double = Double::new(DEVICE);
        double.log_in(json!({}));
        let token = double.sandbox.get("sso");
        let outcome = double.run("get sso --refresh", [double.tokens(claims, members)]);
        outcome.code(REFUSED).stderr_has(HINT).stderr_has(said);
        assert_eq!(double.sandbox.get("sso"), token);
        double.assert_life(3600);
        assert_eq!(double.server.count("/token"), 2);
    }
}

#[test]
fn an_access_token_is_refreshed_without_an_id_token_and_outlives_a_gateways_refusal() {
    let double = Double::new(&format!("{DEVICE}use = 'access-token'"));
    double.log_in(json!({}));
    double.run("get sso --refresh", [error(403, "forbidden")]).code(REFUSED).stderr_lacks(HINT);
    assert_eq!(
        double.run("get sso --refresh", [ok(json!({ "access_token": "next" }))]).line(),
        "next"
    );
    assert_eq!(double.sandbox.status("sso")["identity"], "alice");
}

#[test]
fn the_end_of_a_session_is_shown_unless_it_is_zero() {
    let double = Double::new(DEVICE);
    double.log_in(json!({ "refresh_expires_in": 36_000 }));
    assert_about(double.sandbox.status("sso")["next_login"]["in"].as_i64().unwrap(), 36_000);
    double.log_in(json!({ "refresh_expires_in": 0 }));
    let next = json!({ "needed": false, "at": null, "in": null });
    assert_eq!(double.sandbox.status("sso")["next_login"], next);
    // It has no revocation endpoint.
    let logout = double.run("logout sso", []);
    logout.success().stderr_has("is forgotten here").stderr_has("stays valid with no known end");
}

#[test]
fn an_issuer_may_end_in_a_slash_or_stand_for_any_tenant() {
    let cases = [("", "/", "/"), ("/common/v2.0", "/{tenantid}/v2.0", "/acme/v2.0")];
    for (path, stated, own) in cases {
        let double = Double::at(path, stated, DEVICE);
        let claims = json!({ "iss": format!("{}{own}", double.server.url()), "tid": "acme" });
        double.run("login sso", [double.tokens(claims, json!({}))]).success();
    }
    Double::at("", "/other", MACHINE).run("get sso", []).code(1).stderr_has("names another issuer");
}

#[test]
fn an_id_token_must_have_the_right_issuer_audience_and_nonce() {
    let mut double = Double::new("parameters = { prompt = 'select_account', hd = 'example.com' }");
    let browser = Browser::install(&mut double.sandbox, &Ca::generate().pem());
    let wrong = [("iss", "issuer"), ("aud", "audience"), ("nonce", "nonce")];
    for (tab, (claim, said)) in (1..).zip(wrong) {
        let login = alone(&double.sandbox, "login sso").spawn();
        let mut claims = json!({ "nonce": parameter(&browser, tab, "nonce") });
        claims[claim] = json!("another");
        double.replies.lock().unwrap().push_back(double.tokens(claims, json!({})));
        browser.visit(&way_back(&browser, tab, "code=c"));
        login.wait().code(REFUSED).stderr_has(&format!("wrong {said}"));
    }
    let sent = ["access_type", "prompt", "hd"].map(|name| parameter(&browser, 1, name).unwrap());
    assert_eq!(sent, ["offline", "select_account", "example.com"]);
}

#[test]
fn a_token_is_exchanged() {
    let double = Double::new(
        "flow = 'token-exchange'
         subject_token = 'from-ci'
         audience = 'cluster'
         parameters.actor_token = 'actor'",
    );
    double.run("get sso", [error(400, "invalid_target")]).code(REFUSED).stderr_has("`audience`");
    let reply = ok(json!({ "access_token": "exchanged", "token_type": "N_A", "expires_in": 600 }));
    assert_eq!(double.run("get sso --refresh", [reply]).line(), "exchanged");
    let names = ["subject_token", "subject_token_type", "audience", "actor_token"];
    let sent = names.map(|name| double.last_request().form(name).unwrap());
    assert_eq!(sent, ["from-ci", "urn:ietf:params:oauth:token-type:jwt", "cluster", "actor"]);
}

#[test]
fn endpoints_take_the_place_of_discovery() {
    let double = Double::new("");
    let own =
        format!("{DEVICE}use = 'access-token'\nscopes = ['repo']\n[credential.sso.endpoints]\n");
    let urls =
        format!("token = '{0}/token'\ndevice_authorization = '{0}/device'", double.server.url());
    double.sandbox.config(sso(double.server.url(), "cli") + &own + &urls);
    double.run("login sso", [Response::text(200, "access_token=gho&token_type=bearer")]).success();
    assert_eq!(double.sandbox.get("sso"), "gho");
    let requests = double.server.requests();
    assert_eq!(requests.iter().map(Request::path).collect::<Vec<_>>(), ["/device", "/token"]);
    assert_eq!(requests[0].form("scope").unwrap(), "repo");
}

#[test]
fn a_maintenance_page_with_status_200_does_not_end_the_session() {
    let double = Double::new(DEVICE);
    double.log_in(json!({}));
    let page = Response::text(200, "<html>Down for maintenance</html>");
    double.run("get sso --refresh", [page]).code(UNAVAILABLE);
    double.run("get sso --refresh", [double.tokens(json!({}), json!({}))]).success();
    assert_eq!(double.last_request().form("refresh_token").unwrap(), "refresh-1");
}

#[test]
fn dexs_500_asks_for_a_login_once_the_token_is_spent_and_keeps_the_refresh_token() {
    let double = Double::new(DEVICE);
    double.log_in(json!({}));
    let token = double.sandbox.get("sso");
    double.run("get sso --refresh", [error(500, "invalid_request")]).code(REFUSED).stderr_has(HINT);
    assert_eq!(double.sandbox.get("sso"), token);

    // Dex gives the same error while its storage is away.
    double.run("get sso --refresh", [double.tokens(json!({}), json!({}))]).success();
    assert_eq!(double.last_request().form("refresh_token").unwrap(), "refresh-1");

    // A worker tries first, and then the caller, which can ask the person.
    let replies = [
        error(500, "invalid_request"),
        error(500, "invalid_request"),
        double.tokens(json!({}), json!({})),
    ];
    double.replies.lock().unwrap().extend(replies);
    attended(&double.sandbox, "get sso --refresh").run().success();
    assert_eq!(double.server.count("/device"), 2);
}
