//! Each kind of Google token from each kind of credentials, and their bad input.

use freshcred_testkit::github::{self, GitHub};
use freshcred_testkit::google::{Google, PROVIDER, ROBOT, TARGET, USER, signed_by_account};
use freshcred_testkit::http::{Proxy, Response, Server};
use freshcred_testkit::{Sandbox, unix_now};
use serde_json::{Value, json};

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/reference/sources/google.md");
const ADC: &str = ".config/gcloud/application_default_credentials.json";

/// The credentials `access`, `id` and `signed`, each with `settings`. A request for one of
/// Google's own hosts would end at the loopback proxy.
fn three_kinds(google: &Google, settings: &str) -> Sandbox {
    let url = google.server.url();
    let common =
        format!("source = 'google'\nendpoints = {{ sts = '{url}', iam = '{url}' }}\n{settings}");
    let mut sandbox = configured(format!(
        "[credential.access]\n{common}
         [credential.id]\nkind = 'id-token'\naudience = 'app'\n{common}
         [credential.signed]\nkind = 'signed-jwt'\naudience = 'app'\nclaims.team = 'web'\n{common}"
    ));
    sandbox.set_env("HTTPS_PROXY", url);
    sandbox
}

fn with_adc(google: &Google, file: &Value, settings: &str) -> Sandbox {
    let sandbox = three_kinds(google, settings);
    sandbox.write(ADC, file.to_string());
    sandbox
}

/// A JWT that the provider accepts, issued `age` seconds ago.
pub(crate) fn subject_token(subject: &str, age: i64) -> String {
    let (audience, issued) = (format!("https://iam.googleapis.com/{PROVIDER}"), unix_now() - age);
    github::KEY
        .sign(&json!({ "sub": subject, "aud": audience, "iat": issued, "exp": issued + 600 }))
}

#[track_caller]
fn assert_all_kinds(google: &Google, sandbox: &Sandbox, email: &str) {
    let all = || ["access", "id", "signed"].map(|name| sandbox.get(name));
    let tokens = all();
    let [access, id, signed] = &tokens;
    assert_eq!(google.access(access).principal, email);
    let id = google.id_claims(id);
    assert_eq!([&id["email"], &id["aud"]], [email, "app"]);
    let (signer, claims) = signed_by_account(signed, unix_now()).expect("a valid signature");
    assert_eq!(signer, email);
    assert_eq!(
        ["iss", "sub", "aud", "team"].map(|name| &claims[name]),
        [email, email, "app", "web"]
    );
    assert_about(claims["exp"].as_i64().expect("an expiry"), unix_now() + 300);

    let requests = google.server.requests().len();
    assert_eq!(all(), tokens);
    assert_eq!(google.server.requests().len(), requests, "a hit used the network");
}

#[test]
fn a_key_gives_every_kind_and_signs_with_no_network() {
    let google = Google::start();
    let sandbox = with_adc(&google, &google.user_file(), "credentials_file = '~/key.json'");
    sandbox.write("key.json", google.key_file().to_string());
    assert_all_kinds(&google, &sandbox, ROBOT);
    assert_eq!(google.server.requests().len(), 2);
}

#[test]
fn a_user_has_an_access_token_and_impersonates_for_the_rest() {
    let google = Google::start();
    let sandbox = with_adc(&google, &google.user_file(), "");
    assert_eq!(google.access(&sandbox.get("access")).principal, USER);
    for name in ["id", "signed"] {
        sandbox.cmd("freshcred get").arg(name).run().code(CONFIG).stderr_has("set `impersonate`");
    }
    let sandbox =
        with_adc(&google, &google.user_file(), &format!("impersonate = ['{ROBOT}', '{TARGET}']"));
    assert_all_kinds(&google, &sandbox, TARGET);
    let last = google.server.requests().pop().expect("a request");
    assert_eq!(last.json()["delegates"], json!([format!("projects/-/serviceAccounts/{ROBOT}")]));
    assert_eq!(last.header("x-goog-user-project"), Some("acme"));
}

#[test]
fn an_impersonated_file_gives_every_kind() {
    let google = Google::start();
    for source in [google.user_file(), google.key_file()] {
        assert_all_kinds(
            &google,
            &with_adc(&google, &google.impersonated_file(&source), ""),
            TARGET,
        );
    }
}

#[test]
fn scopes_and_ttl_are_asked_for_at_the_files_own_addresses() {
    let google = Google::start();
    let config = "[credential.g]\nsource = 'google'\nscopes = ['a', 'b']\n";
    let mut sandbox = configured(config);
    sandbox.set_env("HTTPS_PROXY", google.server.url());
    for file in [google.impersonated_file(&google.user_file()), google.key_file()] {
        sandbox.write(ADC, file.to_string());
        assert_eq!(google.access(&sandbox.get("g")).scopes, ["a", "b"]);
    }
    sandbox.config(format!(
        "{config}impersonate = '{TARGET}'\nttl = '10m'\nendpoints.iam = '{}'",
        google.server.url()
    ));
    let got = sandbox.cmd("freshcred get g --format json").run().json();
    assert_about(timestamp(&got["expires_at"]), unix_now() + 600);
}

#[test]
fn an_external_account_counts_by_its_subject_tokens_claims() {
    let google = Google::start();
    for format in ["text", "json"] {
        let sandbox = three_kinds(&google, "");
        let source = json!({
            "file": sandbox.path("subject"),
            "format": { "type": format, "subject_token_field_name": "jwt" },
        });
        sandbox.write(ADC, google.external_file(&source).to_string());
        let token_for = |subject, age| {
            let token = subject_token(subject, age);
            sandbox.write(
                "subject",
                if format == "json" { json!({ "jwt": token }).to_string() } else { token },
            );
            sandbox.get("access")
        };
        sandbox.cmd("freshcred get access").run().code(CONFIG).stderr_has("subject does not exist");
        let first = token_for("main", 60);
        assert_eq!(google.access(&first).principal, "main");
        assert_eq!(token_for("main", 30), first);
        assert_eq!(google.access(&token_for("fork", 30)).principal, "fork");
    }
}

#[test]
fn an_external_account_fetches_its_subject_token_without_googles_headers() {
    let (google, github) = (Google::start(), GitHub::start());
    let [(_, url), (_, token)] = github.job("build");
    let mut file = google.external_file(&json!({
        "url": format!("{url}&audience=https://iam.googleapis.com/{PROVIDER}"),
        "headers": { "Authorization": format!("Bearer {token}") },
        "format": { "type": "json", "subject_token_field_name": "value" },
    }));
    file["service_account_impersonation_url"] = google.impersonation_url().into();
    assert_all_kinds(&google, &with_adc(&google, &file, "headers.X-Gate = 'open'"), TARGET);
    assert!(
        google.server.requests().iter().all(|request| request.header("x-gate") == Some("open"))
    );
    assert!(github.server.requests().iter().all(|request| request.header("x-gate").is_none()));
}

#[test]
fn workload_identity_takes_any_jwt() {
    let google = Google::start();
    let settings =
        format!("workload_identity_provider = '{PROVIDER}'\nsubject_token = {{ env = 'JWT' }}\n");
    let mut sandbox = three_kinds(&google, &format!("{settings}impersonate = '{TARGET}'"));
    sandbox.set_env("JWT", subject_token("build", 0));
    assert_all_kinds(&google, &sandbox, TARGET);

    let stale = subject_token("late", 700);
    let refused =
        three_kinds(&google, &settings).cmd("freshcred get access").env("JWT", &stale).run();
    refused.code(REFUSED).stderr_has("invalid_grant").stderr_lacks(&stale);
}

#[test]
fn the_manuals_workload_identity_example_gives_each_job_its_own_token() {
    let (google, github) = (Google::start(), GitHub::start());
    let example = blocks(MANUAL, "toml")[1].replace("deploy@", "target@");
    let url = google.server.url();
    let mut sandbox =
        configured(format!("{example}endpoints = {{ sts = '{url}', iam = '{url}' }}"));
    let tokens = ["main", "fork", "main"].map(|job| {
        github.job(job).into_iter().for_each(|(name, value)| sandbox.set_env(name, value));
        sandbox.get("google")
    });
    assert_eq!(google.access(&tokens[0]).principal, TARGET);
    assert_ne!(tokens[0], tokens[1]);
    assert_eq!(tokens[0], tokens[2]);
}

#[test]
fn the_metadata_server_gives_every_kind_and_never_through_a_proxy() {
    let google = Google::start();
    let proxy = Proxy::to(&google.server);
    let mut sandbox = three_kinds(&google, "");
    sandbox.set_env("GCE_METADATA_HOST", google.host());
    assert_all_kinds(&google, &sandbox, ROBOT);

    let mut sandbox =
        three_kinds(&google, &format!("proxy = '{}'\nheaders.X-Gate = 'open'", proxy.url()));
    sandbox.set_env("GCE_METADATA_HOST", google.host());
    assert_eq!(google.access(&sandbox.get("access")).principal, ROBOT);
    assert_eq!(proxy.connections(), 0);
    assert!(google.server.requests().iter().all(|request| request.header("x-gate").is_none()));

    let other = Server::http(|_| Response::json(200, json!({ "access_token": "t" })));
    sandbox.set_env("GCE_METADATA_HOST", format!("127.0.0.1:{}", other.port()));
    sandbox.cmd("freshcred get access").run().code(UNAVAILABLE).stderr_has("not the issuer's own");
}

#[test]
fn default_credentials_are_found_in_googles_order() {
    let google = Google::start();
    let mut sandbox = three_kinds(&google, "");
    let who = |sandbox: &Sandbox| google.access(&sandbox.get("access")).principal;
    sandbox.set_env("GCE_METADATA_HOST", google.host());
    assert_eq!(who(&sandbox), ROBOT);
    sandbox.write(ADC, google.user_file().to_string());
    assert_eq!(who(&sandbox), USER);
    sandbox.write(ADC, google.impersonated_file(&google.user_file()).to_string());
    assert_eq!(who(&sandbox), TARGET);
    sandbox.set_env("GOOGLE_APPLICATION_CREDENTIALS", sandbox.path("key.json"));
    sandbox.cmd("freshcred get access").run().code(CONFIG).stderr_has("key.json does not exist");
    sandbox.write("key.json", google.key_file().to_string());
    assert_eq!(who(&sandbox), ROBOT);
}

#[test]
fn a_skewed_clock_causes_no_loop_and_no_stale_token() {
    for skew in [-7200, 7200] {
        let google = Google::with(3600, skew);
        let sandbox = with_adc(&google, &google.impersonated_file(&google.user_file()), "");
        for name in ["access", "id"].repeat(2) {
            let got = sandbox.cmd("freshcred get --format json").arg(name).run().json();
            assert_about(timestamp(&got["expires_at"]), unix_now() + 3600);
        }
        assert_eq!(google.server.count("/token"), 2);
    }
}

#[test]
fn bad_credentials_are_explained_without_their_secrets() {
    let google = Google::start();
    let changed = |mut file: Value, name: &str, value: &str| {
        file[name] = value.into();
        file.to_string()
    };
    let nobody = google.impersonation_url().replace("target@", "nobody@");
    let impersonated = || google.impersonated_file(&google.user_file());
    let aws = json!({ "environment_id": "aws2", "url": google.server.url() });
    let cases = [
        ("{\"private_key\": MARKER".to_owned(), CONFIG, "is not JSON"),
        ("[\"MARKER\"]".to_owned(), CONFIG, "has no `type`"),
        (changed(google.key_file(), "type", "MARKER"), CONFIG, "`type` is not supported"),
        (changed(google.key_file(), "client_email", ""), CONFIG, "has no `client_email`"),
        (changed(google.key_file(), "private_key", "MARKER"), CONFIG, "the key of robot@"),
        (changed(google.key_file(), "private_key_id", "deleted"), REFUSED, "still enabled"),
        (changed(google.user_file(), "token_uri", "MARKER"), CONFIG, "`token_uri` is not"),
        (
            changed(google.user_file(), "refresh_token", "MARKER"),
            REFUSED,
            "application-default login",
        ),
        (
            changed(impersonated(), "service_account_impersonation_url", "x"),
            CONFIG,
            "names no account",
        ),
        (
            changed(impersonated(), "service_account_impersonation_url", &nobody),
            REFUSED,
            "TokenCreator",
        ),
        (google.external_file(&aws).to_string(), CONFIG, "not a file, a URL or AWS"),
    ];
    let sandbox = three_kinds(&google, "");
    for (file, code, said) in cases {
        sandbox.write(ADC, file);
        sandbox
            .cmd("freshcred get access -v")
            .run()
            .code(code)
            .stderr_has(said)
            .stderr_lacks("MARKER");
    }
}

#[test]
fn bad_settings_are_refused() {
    for (settings, said) in [
        ("kind = 'id-token'", "`audience` is missing"),
        ("audience = 'app'", "`audience` has no effect"),
        ("ttl = '5m'", "`ttl` has no effect"),
        ("kind = 'signed-jwt'\naudience = 'a'\nclaims.exp = 1", "set at each signing"),
        ("impersonate = 'robot'", "a service account's email"),
        ("endpoints.stz = 'https://sts.test'", "unknown key `stz`"),
        ("workload_identity_provider = 'ci'\nsubject_token = 'x'", "a provider's full name"),
    ] {
        let config =
            format!("[credential.g]\nsource = 'google'\ncredentials_file = '~/none'\n{settings}");
        configured(config).cmd("freshcred get g").run().code(CONFIG).stderr_has(said);
    }
}

#[test]
fn a_file_of_another_universe_goes_only_to_its_own_addresses() {
    let google = Google::start();
    // Whatever is meant for Google's own hosts would reach this proxy, and nothing else.
    let proxy = Server::http(|_| Response::empty(502));
    let mut sandbox = configured("[credential.a]\nsource = 'google'");
    sandbox.set_env("HTTPS_PROXY", proxy.url());
    let mut file = google.key_file();
    file["universe_domain"] = json!("sovereign.invalid");
    sandbox.write(ADC, file.to_string());
    assert_eq!(google.access(&sandbox.get("a")).principal, ROBOT);

    let refused =
        || _ = sandbox.cmd("freshcred get a").run().code(CONFIG).stderr_has("sovereign.invalid");
    sandbox.config(format!("[credential.a]\nsource = 'google'\nimpersonate = '{TARGET}'"));
    refused();
    sandbox.config("[credential.a]\nsource = 'google'");
    file["token_uri"] = json!(null);
    sandbox.write(ADC, file.to_string());
    refused();
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn first_of_does_not_pass_over_a_named_metadata_server_that_is_down() {
    let mut sandbox = configured(
        "[credential.google]
         source = 'google'
         [credential.other]
         source = 'static'
         token = 'other'
         [credential.either]
         source = 'first-of'
         credentials = ['google', 'other']",
    );
    assert_eq!(sandbox.get("either"), "other");
    let down = Server::http(|_| Response::empty(503));
    sandbox.set_env("GCE_METADATA_HOST", format!("127.0.0.1:{}", down.port()));
    sandbox.cmd("freshcred get either").run().code(UNAVAILABLE);
}
