//! Certificates as operators bring them, and `first-of`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_testkit::http::{Request, Response, Server};
use freshcred_testkit::{Sandbox, programs};
use serde_json::{Value, json};

use crate::keepalive::file_support::*;
use crate::support::*;

const CONFIG_TEXT: &str = "
    [credential.one]
    source = 'static'
    certificate = '~/both.pem'
    [credential.printed]
    source = 'command'
    command = ['sh', '-c', 'cat ~/both.pem']
    vary_files = ['~/both.pem']\n";

/// A root and an intermediate, made by OpenSSL.
fn authority() -> Option<Sandbox> {
    let sandbox =
        programs::available(&["openssl"]).then(|| configured(OWN.to_owned() + CONFIG_TEXT))?;
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 9";
    openssl(&sandbox, &format!("{new} -subj /CN=root -keyout root.key -out root.crt"));
    openssl(
        &sandbox,
        &format!(
            "{new} -subj /CN=middle -keyout middle.key -out middle.crt -CA root.crt -CAkey root.key"
        ),
    );
    Some(sandbox)
}

fn openssl(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.cmd(&format!("openssl {arguments}")).run().success().stdout.clone()
}

/// A certificate for `own.key`.
fn leaf(sandbox: &Sandbox, more: &str) -> String {
    let issuer = "-CA middle.crt -CAkey middle.key -addext basicConstraints=CA:FALSE";
    openssl(sandbox, &format!("req -x509 -key own.key -subj /CN=leaf {issuer} {more}"))
}

fn fields(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.cmd(&format!("freshcred get {name} --format json")).run().json()["fields"].clone()
}

#[test]
fn every_kind_of_key_is_matched_to_its_certificate() {
    let Some(sandbox) = authority() else { return };
    let kinds = [
        "genrsa -traditional 2048",
        "genrsa 2048",
        "ecparam -name prime256v1 -genkey",
        "ecparam -name secp384r1 -genkey -noout",
        "ecparam -name secp521r1 -genkey -noout",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521",
        "genpkey -algorithm ed25519",
    ];
    for kind in kinds {
        let key = openssl(&sandbox, kind);
        sandbox.write("own.key", &key);
        let certificate = leaf(&sandbox, "");
        sandbox.write("own.crt", &certificate);
        let served = fields(&sandbox, "own");
        assert_eq!(served["certificate"], certificate, "{kind}");
        assert!(key.ends_with(text(&served["private_key"])), "{kind}");

        sandbox.write("own.key", openssl(&sandbox, kind));
        sandbox
            .cmd("freshcred get own --format json")
            .run()
            .code(CONFIG)
            .stderr_has("does not match");
    }
}

#[test]
fn a_version_1_certificate_for_a_p521_key_is_served_and_written() {
    let Some(sandbox) = authority() else { return };
    let key = openssl(&sandbox, "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521");
    sandbox.write("own.key", &key);
    let issuer = "-CA middle.crt -CAkey middle.key";
    let certificate = openssl(
        &sandbox,
        &format!("req -config /dev/null -x509v1 -key own.key -subj /CN=leaf {issuer}"),
    );
    sandbox.write("own.crt", &certificate);
    assert!(openssl(&sandbox, "x509 -in own.crt -noout -text").contains("Version: 1"));
    sandbox.write("both.pem", certificate.clone() + &key);
    for name in ["own", "one", "printed"] {
        assert_eq!(fields(&sandbox, name)["certificate"], certificate, "{name}");
    }
    sandbox.config(OWN.to_owned() + &pair_set("own"));
    sandbox.cmd("freshcred sync").run().success();
    assert_eq!(shown(&sandbox), certificate);
}

#[test]
fn vault_accepts_a_jwt_signed_on_each_curve() {
    let (Some(sandbox), Some(vault)) = (authority(), freshcred_testkit::lab::vault()) else {
        return;
    };
    for (bits, algorithm) in [(256, "ES256"), (384, "ES384"), (521, "ES512")] {
        let curve = format!("-pkeyopt ec_paramgen_curve:P-{bits}");
        sandbox.write("jwt.key", openssl(&sandbox, &format!("genpkey -algorithm EC {curve}")));
        sandbox.config(
            "[credential.own]\nsource = 'jwt'\nkey_file = '~/jwt.key'\nclaims = { sub = 'me', aud = 'v' }",
        );
        let mount = format!("auth/jwt-p{bits}");
        let key = openssl(&sandbox, "pkey -in jwt.key -pubout");
        vault.write(&format!("sys/{mount}"), json!({ "type": "jwt" }));
        let config = json!({ "jwt_validation_pubkeys": [key], "jwt_supported_algs": [algorithm] });
        vault.write(&format!("{mount}/config"), config);
        let role = json!({ "role_type": "jwt", "user_claim": "sub", "bound_audiences": ["v"] });
        vault.write(&format!("{mount}/role/r"), role);
        let login = json!({ "role": "r", "jwt": sandbox.get("own") });
        assert!(vault.write(&format!("{mount}/login"), login)["auth"]["client_token"].is_string());
    }
}

#[test]
fn every_way_of_saving_a_pair_gives_the_same_credential() {
    let Some(sandbox) = authority() else { return };
    let key = openssl(&sandbox, "genpkey -algorithm ed25519");
    sandbox.write("own.key", &key);
    let (leaf, middle, root) =
        (leaf(&sandbox, ""), read(sandbox.path("middle.crt")), read(sandbox.path("root.crt")));
    let clean = format!("{leaf}{middle}{root}{key}");
    let forms = [
        clean.clone().into_bytes(),
        format!("{root}{key}{middle}{leaf}").into(),
        clean.replace('\n', "\r\n").into(),
        format!("\u{feff}{clean}").into(),
        format!("Bag Attributes\n  friendlyName: web\n{leaf}\nsubject=middle\n{middle}{root}\n\n{key}done").into(),
        clean.trim_end().into(),
        STANDARD.encode(&clean).into(),
        clean.replace('\n', "\\n").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (number, form) in forms.iter().enumerate() {
        sandbox.write("both.pem", form);
        for name in ["one", "printed"] {
            let served = fields(&sandbox, name);
            let served = json!([served["certificate"], served["private_key"], served["ca"]]);
            assert_eq!(
                served,
                json!([format!("{leaf}{middle}"), key, root]),
                "{name}, form {number}"
            );
        }
    }
}

#[test]
fn a_pair_that_cannot_be_used_gets_a_message_that_says_why() {
    let Some(sandbox) = authority() else { return };
    let key = openssl(&sandbox, "genrsa 2048");
    sandbox.write("own.key", &key);
    let certificate = leaf(&sandbox, "");
    let expired = leaf(&sandbox, "-not_before 20200101000000Z -not_after 20200202000000Z");
    let encrypt =
        |how| openssl(&sandbox, &format!("rsa -in own.key -aes128 -passout pass:secret {how}"));
    openssl(&sandbox, "ecparam -name secp256k1 -genkey -out rare.key");
    for (content, cause) in [
        (expired + &key, "expired at 2020-02-02"),
        (certificate.clone() + &openssl(&sandbox, "ec -in rare.key -no_public"), "public part"),
        (certificate.clone(), "there is no private key"),
        (key.clone(), "there is no certificate"),
        (certificate.clone() + &encrypt(""), "the private key is encrypted"),
        (certificate.clone() + &encrypt("-traditional"), "the private key is encrypted"),
        (certificate.clone() + &read(sandbox.path("root.key")), "does not match"),
    ] {
        sandbox.write("both.pem", &content);
        // A command may well print just a key, which is then its `token`.
        for name in ["one", "printed"].into_iter().take(if content == key { 1 } else { 2 }) {
            let outcome = sandbox.cmd(&format!("freshcred get {name} --field certificate")).run();
            outcome.stdout_is("").stderr_has(cause).stderr_lacks(key.lines().nth(1).unwrap());
        }
    }
    sandbox
        .cmd("freshcred get own")
        .run()
        .code(CONFIG)
        .stderr_has("there is a `private_key` but no `certificate`");
}

#[test]
fn the_juju_guide_picks_up_a_changed_secret() {
    let guide = blocks(include_str!("../../../docs/guides/juju.md"), "toml")[0];
    let sandbox = configured(guide.replace("/etc/web/tls", "~/tls").replace("/etc/web/", "~/"));
    let restart = sandbox.script("systemctl", "");
    // As the hook tool answers for one key.
    sandbox.script(
        "secret-get",
        "case $3 in certificate) cat ~/own.crt;; private-key) cat ~/own.key;; esac",
    );
    for revision in 1..=2 {
        let own = supply(&sandbox);
        sandbox.cmd("freshcred sync web").run().success();
        assert_eq!((shown(&sandbox), restart.runs()), (own.certificate, revision));
    }
    let provided = freshcred_testkit::Ca::generate().issue_loopback();
    sandbox.write("provider.pem", provided.certificate.clone() + &provided.private_key);
    sandbox.cmd("freshcred sync web").run().success();
    assert_eq!(shown(&sandbox), provided.certificate);
}

fn choice(issuer: &Server, more: &str) -> Sandbox {
    let spare = "[credential.spare]\nsource = 'static'\ntoken = { env = 'SPARE' }\n";
    let choice = "[credential.any]\nsource = 'first-of'\ncredentials = ['vault', 'spare']\n";
    let mut sandbox = configured(fake_login(issuer.url()) + spare + choice + more);
    sandbox.set_env("SPARE", "spare");
    sandbox
}

#[test]
fn first_of_passes_over_an_outage_only_when_told_to_and_returns_afterwards() {
    let (calls, vault) = (std::sync::atomic::AtomicUsize::new(0), fake_vault(600));
    let issuer = Server::http(move |request: &Request| {
        match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            // Each of the two calls tries three times.
            0..6 => Response::json(503, json!({ "errors": ["Vault is sealed"] })),
            _ => vault(request),
        }
    });
    choice(&issuer, "").cmd("freshcred get any").run().code(UNAVAILABLE);
    let sandbox = choice(&issuer, "on_unavailable = 'next'");
    assert_eq!(sandbox.get("any"), "spare");
    freshcred_testkit::eventually("it returns to Vault", || sandbox.get("any") == "token-1");
}

#[test]
fn first_of_never_passes_over_a_refusal_or_half_a_pair_and_lists_what_is_absent() {
    let issuer = Server::http(|_: &Request| {
        Response::json(400, json!({ "errors": ["invalid role or secret ID"] }))
    });
    let mut sandbox = choice(&issuer, "on_unavailable = 'next'");
    sandbox.cmd("freshcred get any").run().code(REFUSED).stdout_is("");

    let spare = "[credential.spare]\nsource = 'static'\ntoken = { env = 'SPARE' }\n";
    sandbox.config(format!(
        "{OWN}{spare}[credential.any]\nsource = 'first-of'\ncredentials = ['own', 'spare']"
    ));
    assert_eq!(sandbox.get("any"), "spare");
    sandbox.set_env("SPARE", "");
    sandbox
        .cmd("freshcred get any")
        .run()
        .code(CONFIG)
        .stderr_has("own.crt does not exist")
        .stderr_has("SPARE is not set");
    sandbox.set_env("SPARE", "spare");
    sandbox.write("own.key", "half");
    sandbox.cmd("freshcred get any").run().code(CONFIG).stderr_has("but no `certificate`");
}

#[test]
fn a_set_refuses_plain_files_that_no_server_could_use() {
    let Some(sandbox) = authority() else { return };
    sandbox.config(
        "[files.db]
         dir = '~/tls'
         content.'cassandra.crt' = { file = '~/own.crt' }
         content.'cassandra.key' = { file = '~/own.key' }",
    );
    sandbox.write("own.key", openssl(&sandbox, "genpkey -algorithm ed25519"));
    for (certificate, cause) in [
        (read(sandbox.path("root.crt")), "does not match"),
        (leaf(&sandbox, "-not_before 20200101000000Z -not_after 20200202000000Z"), "expired at"),
        (leaf(&sandbox, "-not_before 20900101000000Z -not_after 20900202000000Z"), "until 2090"),
    ] {
        sandbox.write("own.crt", certificate);
        sandbox.cmd("freshcred sync").run().code(CONFIG).stderr_has(cause);
    }
}
