//! The entries and records of Identity Center, MFA, Azure and a GitHub App, and of a Vault login
//! whose cache key left out its JWT's `jti`. Paths go through `/proc/self/cwd`, as in `sources.rs`.

use std::fs;
use std::path::Path;

use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{RsaKey, Sandbox, unix_now};
use serde_json::{Value, json};

use super::{CENTURY, copy_folder, new_stored_path, stored_folders, use_callers_clock};
use crate::support::*;

const CREDENTIALS: [&str; 8] =
    ["sso", "sso-role", "mfa", "mfa-role", "azure", "azure-child", "azure-app", "github-app"];

/// `{"alg":"none"}` and `{"iss":"keys","jti":"first"}`.
const JWT_WITHOUT_SUBJECT: &str = "eyJhbGciOiJub25lIn0.eyJpc3MiOiJrZXlzIiwianRpIjoiZmlyc3QifQ.c2ln";

/// A proxy that answers for every issuer, so that the stored addresses need no port.
fn issuers() -> Server {
    Server::http(|request: &Request| match request.path().trim_start_matches("http://") {
        "sts.test/" => Response::text(200, sts_reply(request)),
        "portal.test/logout" => Response::empty(200).header("x-amzn-requestid", "1"),
        "github.test/installation/token" | "vault.test/v1/auth/token/revoke-self" => {
            Response::empty(204)
        }
        _ => Response::json(200, reply(request)),
    })
}

fn end() -> i64 {
    unix_now() + CENTURY.cast_signed()
}

fn sts_reply(request: &Request) -> String {
    let (action, end) = (request.form("Action").unwrap_or_default(), rfc3339(end()));
    format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>ASIA{action}</AccessKeyId>\
         <SecretAccessKey>made-up</SecretAccessKey><SessionToken>session</SessionToken>\
         <Expiration>{end}</Expiration></Credentials></{action}Result></{action}Response>"
    )
}

fn reply(request: &Request) -> Value {
    let token = |refresh_token: Option<String>| {
        refresh_token.map_or("first".to_owned(), |token| format!("from-{token}"))
    };
    match request.path().trim_start_matches("http://") {
        "oidc.test/client/register" => json!({ "clientId": "id", "clientSecret": "made-up" }),
        "oidc.test/device_authorization" => json!({
            "deviceCode": "device", "userCode": "user", "interval": 1,
            "verificationUriComplete": "http://oidc.test/verify",
        }),
        "oidc.test/token" => json!({
            "accessToken": token(request.json()["refreshToken"].as_str().map(str::to_owned)),
            "refreshToken": "sso-refresh", "expiresIn": CENTURY,
        }),
        "portal.test/federation/credentials" => json!({ "roleCredentials": {
            "accessKeyId": "ASIAPORTAL", "secretAccessKey": "made-up", "sessionToken": "session",
            "expiration": end() * 1000,
        } }),
        "entra.test/acme/oauth2/v2.0/devicecode" => json!({
            "device_code": "device", "user_code": "user", "interval": 1,
            "verification_uri": "http://entra.test/verify",
        }),
        "entra.test/acme/oauth2/v2.0/token" => json!({
            "access_token": token(request.form("refresh_token")),
            "refresh_token": "entra-refresh", "expires_in": CENTURY,
            "id_token": Signer::generate().sign(&json!({
                "aud": "cli", "tid": "acme", "oid": "1", "preferred_username": "alice",
            })),
        }),
        "github.test/users/acme/installation" => json!({ "id": 1, "app_slug": "deploy" }),
        "github.test/app/installations/1/access_tokens" => {
            json!({ "token": "app-token", "expires_at": rfc3339(end()) })
        }
        "github.test/installation/repositories" => json!({ "total_count": 1 }),
        "vault.test/v1/auth/jwt/login" => json!({
            "auth": { "client_token": "of-jwt", "accessor": "a", "lease_duration": CENTURY },
        }),
        _ => json!({}),
    }
}

fn machine(stored: &Path, issuers: &Server) -> Sandbox {
    let mut sandbox = sandbox();
    sandbox.write("config.toml", fs::read(stored.join("config.toml")).expect("a config"));
    sandbox.set_env("FRESHCRED_CONFIG", "/proc/self/cwd/config.toml");
    sandbox.set_env("FRESHCRED_CACHE_DIR", sandbox.path("cache"));
    sandbox.set_env("HTTP_PROXY", issuers.url());
    sandbox.set_env("JWT", JWT_WITHOUT_SUBJECT);
    sandbox
}

fn restored(stored: &Path, issuers: &Server) -> Sandbox {
    let sandbox = machine(stored, issuers);
    copy_folder(&sandbox, &stored.join("cache"), &sandbox.path("cache"));
    sandbox
}

fn serve_everything(sandbox: &Sandbox) -> Value {
    let mut served = json!({});
    for name in CREDENTIALS {
        let get = sandbox.cmd(&format!("freshcred get {name} --format json"));
        served[name] = get.run().json()["fields"].take();
    }
    served
}

/// Each request's method, URL and token, in order.
fn revocations(sandbox: &Sandbox, issuers: &Server) -> Vec<String> {
    let before = issuers.requests().len();
    sandbox.cmd("freshcred revoke --all").env_remove("FRESHCRED_CONFIG").run().success();
    let describe = |request: &Request| {
        let (method, url) = request.route();
        let headers = ["x-amz-sso_bearer_token", "x-vault-token"].map(|name| request.header(name));
        let token = request.bearer().or(headers.into_iter().flatten().next());
        format!("{method} {url} {}", token.unwrap_or_default())
    };
    let mut requests: Vec<_> = issuers.requests()[before..].iter().map(describe).collect();
    requests.sort();
    requests
}

#[test]
fn every_stored_login_is_found_under_the_same_key() {
    for stored in stored_folders("logins") {
        let issuers = issuers();
        let served = fs::read_to_string(stored.join("served.json")).unwrap();
        assert_eq!(format!("{:#}\n", serve_everything(&restored(&stored, &issuers))), served);
        assert_eq!(issuers.requests().len(), 0, "something was not found in {stored:?}");
    }
}

#[test]
fn every_stored_session_goes_on_without_a_login_or_a_code() {
    for stored in stored_folders("logins") {
        let issuers = issuers();
        let sandbox = restored(&stored, &issuers);
        assert_eq!(sandbox.get("sso --refresh"), "from-sso-refresh");
        assert_eq!(sandbox.get("azure --refresh"), "from-entra-refresh");
        sandbox.cmd("freshcred forget mfa-role").run().success();
        assert_eq!(sandbox.get("mfa-role --field access_key_id"), "ASIAAssumeRole");
        assert!(issuers.requests().iter().all(|request| request.form("TokenCode").is_none()));
    }
}

#[test]
fn every_stored_login_is_revoked_with_no_config() {
    for stored in stored_folders("logins") {
        let issuers = issuers();
        let sandbox = restored(&stored, &issuers);
        assert_eq!(
            revocations(&sandbox, &issuers),
            [
                "DELETE http://github.test/installation/token app-token",
                "POST http://portal.test/logout first",
                "POST http://vault.test/v1/auth/token/revoke-self of-jwt",
            ]
        );
        assert!(sandbox.files("record").is_empty());
    }
}

#[test]
fn a_login_whose_key_has_changed_is_obtained_anew_and_the_old_one_is_still_revoked() {
    for stored in stored_folders("logins") {
        let issuers = Server::http(|request: &Request| match request.path() {
            "http://vault.test/v1/auth/jwt/login" => Response::json(
                200,
                json!({ "auth": { "client_token": "new", "accessor": "b", "lease_duration": 600 } }),
            ),
            _ => Response::empty(204),
        });
        let sandbox = restored(&stored, &issuers);
        assert_eq!(sandbox.get("by-jwt"), "new");
        sandbox.cmd("freshcred revoke by-jwt").run().success();
        let requests = issuers.requests();
        let mut revoked: Vec<_> =
            requests.iter().filter_map(|request| request.header("x-vault-token")).collect();
        revoked.sort_unstable();
        assert_eq!(revoked, ["new", "of-jwt"]);
    }
}

#[test]
#[ignore = "run once for a release that changes the format, after adding its config.toml, with the clock set years back"]
fn store_this_releases_logins() {
    let cache = new_stored_path("logins/cache");
    let (stored, issuers) = (cache.parent().unwrap(), issuers());
    let mut sandbox = machine(stored, &issuers);
    use_callers_clock(&mut sandbox);
    // It `rotates`, and so is not in the cache key, and need not be stored.
    sandbox.write("app.pem", RsaKey::generate("app").private_key_pem());
    for name in ["sso", "azure"] {
        sandbox.cmd(&format!("freshcred login {name} --interactive always")).run().success();
    }
    for (name, code) in [("mfa", "111111"), ("mfa-role", "222222")] {
        sandbox
            .cmd(&format!("freshcred get {name} --format aws"))
            .env("CODE", code)
            .run()
            .success();
    }
    sandbox.get("by-jwt");
    fs::write(stored.join("served.json"), format!("{:#}\n", serve_everything(&sandbox))).unwrap();
    sandbox.sh("find cache -type f ! -name '*.entry' ! -name '*.record' -delete").run().success();
    copy_folder(&sandbox, &sandbox.path("cache"), &cache);
}
