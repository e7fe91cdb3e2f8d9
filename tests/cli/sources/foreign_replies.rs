//! Every reply that is not the issuer's own, against every operation that a source declares.
//!
//! A new source fails here until it has an entry in [`EXAMPLES`] or in [`WITHOUT_ISSUER`].

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use freshcred_sources::REGISTRY;
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Ca, Sandbox, unix_now};
use serde_json::{Value, json};

use crate::support::*;

const WITHOUT_ISSUER: [&str; 6] = ["static", "command", "first-of", "jwt", "aws-eks", "aws-rds"];

/// A source, and settings with which [`issuer`] serves it. `URL` stands for that server.
const EXAMPLES: &[(&str, &str)] = &[
    ("aws", "aws = 'keys'\nrole_arn = 'arn:aws:iam::1:role/app'"),
    (
        "aws",
        "web_identity_token = 'a-jwt'\nrole_arn = 'arn:aws:iam::1:role/app'\nendpoints.sts = 'URL'",
    ),
    ("aws", "sso = 'person'\naccount_id = '1'\nrole_name = 'app'\nendpoints.sso = 'URL'"),
    ("aws", "ambient = 'container'"),
    (
        "aws-sso",
        "start_url = 'https://acme.test'\nregion = 'eu-west-1'\nflow = 'device'
         endpoints = { oidc = 'URL/sso', sso = 'URL' }",
    ),
    ("aws-ecr", "aws = 'keys'"),
    ("aws-codeartifact", "aws = 'keys'\ndomain = 'acme'"),
    ("vault-login", "address = 'URL'\nmethod = 'jwt'\njwt = 'a-jwt'"),
    ("vault-secret", "vault = 'parent'\npath = 'database/creds/app'"),
    ("vault-secret", "vault = 'parent'\npath = 'auth/token/create'\ndata = {}"),
    ("vault-pki", "vault = 'parent'\nrole = 'web'\ncommon_name = 'web.test'"),
    ("rancher", "address = 'URL'\ntoken = 'token-mine:secret'"),
    (
        "kubernetes",
        "server = 'URL'\ntoken = 'mine'\nservice_account = 'app'\nbind_to_secret = true",
    ),
    ("github-actions", ""),
    ("github-app", "address = 'URL'\nclient_id = 'app'\nprivate_key = '~/app.pem'\nowner = 'acme'"),
    ("github-app", "address = 'URL'\nclient_id = 'app'\nprivate_key = '~/app.pem'\nowner = 'open'"),
    ("google", "credentials_file = '~/google.json'\nendpoints.oauth = 'URL'"),
    (
        "google",
        "workload_identity_provider = 'projects/1/providers/ci'\nsubject_token = 'a-jwt'
         endpoints.sts = 'URL'",
    ),
    (
        "google",
        "credentials_file = '~/google.json'\nimpersonate = 'app@acme.test'
         endpoints = { oauth = 'URL/open', iam = 'URL' }",
    ),
    (
        "oidc",
        "issuer = 'URL'\nclient_id = 'app'\nflow = 'client-credentials'\nclient_secret = 'secret'",
    ),
    ("oidc", "issuer = 'URL'\nclient_id = 'app'\nflow = 'device'\nuse = 'access-token'"),
    (
        "azure",
        "authority = 'URL'\ntenant = 't'\nclient_id = 'app'\nscope = 'aks'\nassertion = 'a-jwt'",
    ),
    ("azure", "authority = 'URL'\ntenant = 't'\nclient_id = 'app'\nscope = 'aks'\nflow = 'device'"),
    (
        "azure",
        "azure = 'me'\nscope = 'acr'\n[credential.me]\nsource = 'azure'\nflow = 'device'
         authority = 'URL'\ntenant = 't'\nclient_id = 'app'\nscope = 'aks'",
    ),
    (
        "azure",
        "authority = 'URL/open'\ntenant = 't'\nclient_id = 'app'\nscope = 'aks'
         service_connection = 'connection'",
    ),
    ("azure", "managed_identity = true"),
    (
        "azure-acr",
        "azure = 'app'\nregistry = 'URL'\n[credential.app]\nsource = 'azure'\nassertion = 'a-jwt'
         authority = 'URL/open'\ntenant = 't'\nclient_id = 'app'\nscope = 'aks'",
    ),
];

const PARENT: &str = "[credential.parent]
    source = 'vault-login'
    address = 'URL'
    method = 'jwt'
    mount = 'parent'
    jwt = 'a-jwt'
    check_every = 'never'

    [credential.keys]
    source = 'aws'
    access_key_id = 'key-id'
    secret_access_key = 'key-secret'
    region = 'eu-west-1'
    endpoints = { sts = 'URL', ecr = 'URL/ecr', codeartifact = 'URL' }

    [credential.person]
    source = 'aws-sso'
    start_url = 'https://acme.test'
    region = 'eu-west-1'
    flow = 'device'
    endpoints = { oidc = 'URL/sso', sso = 'URL' }";

const LIFE: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Obtain,
    Renew,
    Check,
    Revoke,
}

fn foreign_replies() -> [(&'static str, Response); 8] {
    let page =
        |status| Response::text(status, "<html>Sign in</html>").header("Content-Type", "text/html");
    [
        ("a page with 200", page(200)),
        ("a page with 302", page(302).header("Location", "http://127.0.0.1:1/login")),
        ("a page with 403", page(403)),
        ("a page with 404", page(404)),
        ("an empty body", Response::empty(200)),
        ("empty JSON", Response::json(200, json!({}))),
        ("unrelated JSON", Response::json(200, json!({ "status": "ok", "message": "welcome" }))),
        ("a cut-off body", Response::raw("HTTP/1.1 200 -\r\nContent-Length: 99\r\n\r\n{\"data\":")),
    ]
}

/// All issuers in one. It says yes to everything.
fn issuer(request: &Request, renewable: bool) -> Response {
    static CA: LazyLock<Ca> = LazyLock::new(Ca::generate);
    let (now, origin) = (unix_now(), format!("http://{}", request.header("host").expect("a host")));
    let auth = |token, life| {
        json!({ "auth": {
            "client_token": token, "accessor": "a", "lease_duration": life, "renewable": renewable,
        } })
    };
    let lease = |data: Value| json!({ "lease_id": "a/1", "lease_duration": LIFE, "renewable": renewable, "data": data });
    let body = match request.route() {
        ("DELETE", path) if path.contains("/secrets/") => json!({ "kind": "Status" }),
        (_, "/revoke") => return Response::empty(200),
        (method, path) if method == "DELETE" || path.contains("/revoke") => {
            return Response::empty(204);
        }
        (_, "/v1/auth/parent/login") => auth("parent-token", 100 * LIFE),
        (_, "/v1/auth/jwt/login" | "/v1/auth/token/create") => auth("vault-token", LIFE),
        (_, "/v1/database/creds/app") => lease(json!({ "password": "leased" })),
        (_, "/v1/pki/issue/web") => {
            let leaf = CA.issue(&["web.test"]);
            lease(json!({
                "certificate": leaf.certificate, "private_key": leaf.private_key, "issuing_ca": CA.pem(),
            }))
        }
        (_, "/v3/tokens") => json!({ "token": "token-made:secret", "ttl": LIFE * 1000 }),
        ("GET", "/api/v1/namespaces/default/secrets") => json!({ "items": [] }),
        (_, "/api/v1/namespaces/default/secrets") => {
            json!({ "metadata": { "name": "bound", "uid": "1" } })
        }
        (_, "/api/v1/namespaces/default/serviceaccounts/app/token") => {
            json!({ "status": { "token": "account", "expirationTimestamp": rfc3339(now + LIFE) } })
        }
        (_, "/github") => {
            json!({ "value": Signer::generate().sign(&json!({ "exp": now + LIFE })) })
        }
        (_, "/users/acme/installation" | "/users/open/installation") => json!({ "id": 1 }),
        (_, "/app/installations/1/access_tokens") => {
            json!({ "token": "installed", "expires_at": rfc3339(now + LIFE) })
        }
        (_, "/installation/repositories") => json!({ "total_count": 0 }),
        (_, path) if path.ends_with(":generateAccessToken") => {
            json!({ "accessToken": "impersonated", "expireTime": rfc3339(now + LIFE) })
        }
        (_, "/.well-known/openid-configuration") => json!({
            "issuer": origin,
            "device_authorization_endpoint": format!("{origin}/device"),
            "token_endpoint": format!("{origin}/token"),
            "revocation_endpoint": format!("{origin}/revoke"),
        }),
        (_, "/device" | "/t/oauth2/v2.0/devicecode") => json!({
            "device_code": "device", "user_code": "user", "interval": 0.01, "verification_uri": origin,
        }),
        (_, "/token" | "/open/token" | "/v1/token") => {
            json!({ "access_token": "access", "refresh_token": "refresh", "expires_in": LIFE })
        }
        (_, path) if path.ends_with("/oauth2/v2.0/token") || path.starts_with("/metadata/") => {
            let person = Signer::generate().sign(&json!({ "aud": "app", "tid": "t", "oid": "me" }));
            json!({
                "access_token": "access", "refresh_token": "refresh", "id_token": person, "expires_in": LIFE,
            })
        }
        (_, "/pipelines") => json!({ "oidcToken": "a-jwt" }),
        (_, "/oauth2/exchange") => {
            json!({ "refresh_token": Signer::generate().sign(&json!({ "exp": now + LIFE })) })
        }
        _ => return aws_issuer(request),
    };
    Response::json(200, body)
}

fn aws_issuer(request: &Request) -> Response {
    let end = unix_now() + LIFE;
    let body = match request.path() {
        "/" => {
            let keys = format!(
                "<Credentials><AccessKeyId>id</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
                 <SessionToken>session</SessionToken><Expiration>{}</Expiration></Credentials>",
                rfc3339(end),
            );
            return Response::text(200, keys);
        }
        "/logout" => return Response::empty(200).header("x-amzn-RequestId", "1"),
        "/container" => json!({
            "AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "session", "Expiration": rfc3339(end),
        }),
        "/federation/credentials" => json!({ "roleCredentials": {
            "accessKeyId": "id", "secretAccessKey": "secret", "sessionToken": "session", "expiration": end * 1000,
        } }),
        "/sso/client/register" => json!({ "clientId": "client", "clientSecret": "secret" }),
        "/sso/device_authorization" => json!({
            "deviceCode": "device", "userCode": "user", "interval": 0.01,
            "verificationUriComplete": "https://acme.test",
        }),
        "/sso/token" => {
            json!({ "accessToken": "access", "refreshToken": "refresh", "expiresIn": LIFE })
        }
        "/ecr/" => {
            json!({ "authorizationData": [{ "authorizationToken": "YTpi", "expiresAt": end }] })
        }
        "/v1/authorization-token" => json!({ "authorizationToken": "packages", "expiration": end }),
        _ => return Response::empty(501),
    };
    Response::json(200, body)
}

/// Holds a credential named `it`, whose issuer is behind a gateway.
struct Machine {
    sandbox: Sandbox,
    is_blocked: Arc<AtomicBool>,
    blocked_requests: Arc<AtomicUsize>,
    _gateway: Server,
}

impl Machine {
    fn new(source: &str, settings: &str, operation: Operation, foreign: Response) -> Self {
        let (is_blocked, blocked_requests) =
            (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (blocks, count) = (Arc::clone(&is_blocked), Arc::clone(&blocked_requests));
        let gateway = Server::http(move |request| {
            // These only prepare the request for a token, which would otherwise never be sent.
            let is_open = operation == Operation::Obtain
                && ["/.well-known/", "/open/", "/users/open/"]
                    .iter()
                    .any(|start| request.path().starts_with(start));
            if is_open || !blocks.load(SeqCst) {
                return issuer(request, operation == Operation::Renew);
            }
            count.fetch_add(1, SeqCst);
            foreign.clone()
        });
        let config = format!(
            "{PARENT}\n[env.it]\nVALUE = {{ credential = 'it', field = '{}' }}
             [credential.it]\nsource = '{source}'\n{settings}",
            if source == "vault-pki" { "certificate" } else { "token" },
        );
        let mut sandbox = configured(config.replace("URL", gateway.url()));
        let user = json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "login",
        });
        sandbox.write("google.json", user.to_string());
        sandbox.write("app.pem", Signer::generate().private_key_pem());
        sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/github", gateway.url()));
        sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request-token");
        sandbox.set_env("SYSTEM_OIDCREQUESTURI", format!("{}/pipelines", gateway.url()));
        sandbox.set_env("SYSTEM_ACCESSTOKEN", "request-token");
        sandbox.set_env("AZURE_POD_IDENTITY_AUTHORITY_HOST", gateway.url());
        let container = format!("{}/container", gateway.url());
        sandbox.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", container);
        sandbox
            .cmd("freshcred get it --format json --interactive always")
            .without_terminal()
            .run()
            .success();
        Self { sandbox, is_blocked, blocked_requests, _gateway: gateway }
    }

    /// Each entry's credential and session, as they are on disk.
    fn credentials(&self) -> Vec<Value> {
        let entries =
            self.sandbox.files("entry").into_iter().map(|path| self.sandbox.read_cached(&path));
        let holding = entries.filter(|entry: &Value| entry["held"].is_object());
        holding.map(|entry| json!([entry["held"], entry["kept"]])).collect()
    }

    fn play(&self, operation: Operation) {
        let Self { sandbox, is_blocked, .. } = self;
        let (credentials, records) = (self.credentials(), sandbox.files("record"));
        assert!(!credentials.is_empty());
        is_blocked.store(true, SeqCst);
        let run = |args| sandbox.cmd(&format!("freshcred {args}")).run();
        match operation {
            Operation::Obtain => {
                _ = run("get it --format json --refresh").code(UNAVAILABLE).stderr_has("hint")
            }
            Operation::Renew => _ = run("get it --format json --min-ttl 1h").code(UNAVAILABLE),
            Operation::Check => {
                run("env it --format json").success();
                sandbox.wait_for_state("it", "failing");
            }
            Operation::Revoke => {
                _ = run("revoke --all").code(1).stdout_is("").stderr_has("`it` is not revoked")
            }
        }
        assert_ne!(self.blocked_requests.load(SeqCst), 0, "the issuer was not asked");
        assert_eq!(sandbox.files("record"), records);
        if operation == Operation::Revoke {
            is_blocked.store(false, SeqCst);
            run("prune").success();
            assert!(sandbox.files("record").is_empty());
        } else {
            assert_eq!(self.credentials(), credentials);
        }
    }
}

#[test]
fn no_foreign_reply_loses_a_credential_or_a_record_or_counts_as_a_revocation() {
    std::thread::scope(|threads| {
        for source in REGISTRY.sources {
            let name = source.name();
            let declared = [
                (Operation::Obtain, !WITHOUT_ISSUER.contains(&name)),
                (Operation::Renew, source.can_renew()),
                (Operation::Check, source.can_check()),
                (Operation::Revoke, !source.revokers().is_empty()),
            ];
            for (operation, _) in declared.into_iter().filter(|(_, is_declared)| *is_declared) {
                let examples: Vec<_> = EXAMPLES.iter().filter(|(own, _)| *own == name).collect();
                assert!(!examples.is_empty(), "`{name}` needs an entry in EXAMPLES");
                for (_, settings) in examples {
                    threads.spawn(move || play_each_reply(name, settings, operation));
                }
            }
        }
    });
}

fn play_each_reply(source: &str, settings: &str, operation: Operation) {
    for (what, reply) in foreign_replies() {
        let play = || Machine::new(source, settings, operation, reply).play(operation);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(play));
        assert!(outcome.is_ok(), "{operation:?} of `{source}` met {what}, with:\n{settings}");
    }
}
