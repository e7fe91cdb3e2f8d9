//! A working example of each source, and one server that is the issuer of them all.

use std::sync::LazyLock;

use freshcred_testkit::http::{Request, Response};
use freshcred_testkit::jwt::Signer;
use freshcred_testkit::{Ca, Sandbox, unix_now};
use serde_json::{Value, json};

use crate::support::*;

/// The sources that ask no server, with their settings.
pub(super) const WITHOUT_ISSUER: [(&str, &str); 6] = [
    ("static", "token = 'mine'"),
    ("command", "command = ['printenv', 'SYSTEM_ACCESSTOKEN']\ncache_for = '1h'"),
    ("first-of", "credentials = ['own']\n[credential.own]\nsource = 'static'\ntoken = 'mine'"),
    ("jwt", "key_file = '~/app.pem'"),
    ("aws-eks", "aws = 'keys'\ncluster = 'prod'"),
    ("aws-rds", "aws = 'keys'\nhost = 'db.test'\nport = 5432\nuser = 'app'"),
];

/// Each standing secret that the issuer gives.
pub(super) const ISSUED: &str = "issued-standing";

/// A source, and settings with which [`issuer`] serves it. `URL` stands for that server.
pub(super) const EXAMPLES: &[(&str, &str)] = &[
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
    ("aws-secret", "aws = 'keys'\nname = 'app'"),
    ("aws-parameter", "aws = 'keys'\nname = '/app/token'"),
    ("aws-parameter", "aws = 'keys'\npath = '/app'"),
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

pub(super) const PARENT: &str = "[credential.parent]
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
    endpoints = { sts = 'URL', ecr = 'URL/ecr', codeartifact = 'URL', secretsmanager = 'URL/secrets', ssm = 'URL/ssm' }

    [credential.person]
    source = 'aws-sso'
    start_url = 'https://acme.test'
    region = 'eu-west-1'
    flow = 'device'
    endpoints = { oidc = 'URL/sso', sso = 'URL' }";

const LIFE: i64 = 600;

/// Sets the variables by which a CI job or a cloud machine names its issuer.
pub(super) fn point_variables_at(sandbox: &mut Sandbox, url: &str, request_token: &str) {
    sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{url}/github"));
    sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", request_token);
    sandbox.set_env("SYSTEM_OIDCREQUESTURI", format!("{url}/pipelines"));
    sandbox.set_env("SYSTEM_ACCESSTOKEN", request_token);
    sandbox.set_env("AZURE_POD_IDENTITY_AUTHORITY_HOST", url);
    let container = format!("{url}/container");
    sandbox.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", container);
}

/// All issuers in one. It says yes to everything.
pub(super) fn issuer(request: &Request, renewable: bool) -> Response {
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
        (_, "/v1/auth/jwt/login" | "/v1/auth/token/create" | "/v1/auth/token/renew-self") => {
            auth("vault-token", LIFE)
        }
        (_, "/v1/database/creds/app" | "/v1/sys/leases/renew") => {
            lease(json!({ "password": "leased" }))
        }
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
            json!({ "access_token": "access", "refresh_token": ISSUED, "expires_in": LIFE })
        }
        (_, path) if path.ends_with("/oauth2/v2.0/token") || path.starts_with("/metadata/") => {
            let person = Signer::generate().sign(&json!({ "aud": "app", "tid": "t", "oid": "me" }));
            json!({
                "access_token": "access", "refresh_token": ISSUED, "id_token": person, "expires_in": LIFE,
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
        "/sso/client/register" => json!({ "clientId": "client", "clientSecret": ISSUED }),
        "/sso/device_authorization" => json!({
            "deviceCode": "device", "userCode": "user", "interval": 0.01,
            "verificationUriComplete": "https://acme.test",
        }),
        "/sso/token" => {
            json!({ "accessToken": "access", "refreshToken": ISSUED, "expiresIn": LIFE })
        }
        "/ecr/" => {
            json!({ "authorizationData": [{ "authorizationToken": "YTpi", "expiresAt": end }] })
        }
        "/secrets/" => json!({ "SecretString": ISSUED }),
        "/ssm/" => {
            let parameter = json!({ "Name": "/app/token", "Value": ISSUED });
            json!({ "Parameter": parameter, "Parameters": [parameter] })
        }
        "/v1/authorization-token" => json!({ "authorizationToken": "packages", "expiration": end }),
        _ => return Response::empty(501),
    };
    Response::json(200, body)
}
