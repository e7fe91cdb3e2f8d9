//! How long each of Vault's secrets engines has its reply kept.

use freshcred_testkit::http::{Response, Server};
use freshcred_testkit::lab::{self, Vault};
use freshcred_testkit::{Sandbox, eventually, poll, programs, unix_now};
use serde_json::{Value, json};

use crate::support::*;

const JOB: &str = "\n[env.job]\nSECRET = { credential = 'secret' }\n";

fn reading(vault: &Vault, path: &str, settings: &str) -> Sandbox {
    configured(approle(&vault.approle(json!({}))) + &secret(path) + settings)
}

fn served(sandbox: &Sandbox) -> Value {
    sandbox.cmd("freshcred get secret --format json").run().json()
}

/// A stand-in for Vault that gives this reply for `secret`.
fn replying(reply: Value) -> (Server, Sandbox) {
    let login = fake_vault(7200);
    let server = Server::http(move |request| match request.path() {
        "/v1/engine/creds/app" => Response::json(200, reply.clone()),
        path if path.contains("revoke") => Response::empty(204),
        _ => login(request),
    });
    let sandbox = configured(fake_login(server.url()) + &secret("engine/creds/app"));
    (server, sandbox)
}

/// Returns the engine's mount, whose static role `app` manages the user `app`.
fn static_role(vault: &Vault, postgres: &lab::Postgres, period: &str) -> String {
    let mount = postgres.mount_in(vault);
    postgres.execute("CREATE ROLE app LOGIN");
    let role = json!({ "db_name": "lab", "username": "app", "rotation_period": period });
    vault.write(&format!("{mount}/static-roles/app"), role);
    mount
}

#[test]
fn a_static_roles_password_is_not_served_after_its_rotation() {
    let (Some(vault), Some(postgres)) = (lab::vault(), lab::postgres()) else { return };
    let mount = static_role(vault, &postgres, "10s");
    let sandbox = reading(vault, &format!("{mount}/static-creds/app"), "");
    let working = || Some(sandbox.get("secret")).filter(|own| postgres.accepts("app", own));
    let old = poll("a password works", working);
    sandbox.cmd("freshcred get secret --min-ttl 1m").run().code(1).stdout_is("");

    eventually("Vault has rotated it", || !postgres.accepts("app", &old));
    assert_ne!(sandbox.get("secret"), old);
    poll("the new password works", working);
}

#[test]
fn a_static_role_is_kept_until_its_rotation_unless_that_comes_early() {
    let (Some(vault), Some(postgres)) = (lab::vault(), lab::postgres()) else { return };
    let mount = static_role(vault, &postgres, "1h");
    let path = format!("{mount}/static-creds/app");
    let sandbox = reading(vault, &path, JOB);
    assert_about(timestamp(&served(&sandbox)["expires_at"]), unix_now() + 3600);
    assert!(sandbox.status("secret")["refresh_at"].is_null());
    let old = sandbox.get("secret");
    assert_eq!(vault.count(&path), 1);
    sandbox.cmd("freshcred env job").run().success().stdout_has(&old);

    vault.write(&format!("{mount}/rotate-role/app"), json!({}));
    eventually("a check finds the rotation", || {
        !sandbox.cmd("freshcred env job").run().success().stdout.contains(&old)
    });
    assert!(postgres.accepts("app", &sandbox.get("secret")) && !postgres.accepts("app", &old));
    sandbox.cmd("freshcred revoke secret").run().success().stderr_has("stays valid until");
}

#[test]
fn a_password_whose_rotation_is_due_is_served_but_not_kept() {
    let data = json!({ "password": "old", "rotation_schedule": "0 * * * *", "ttl": 0 });
    let (server, sandbox) = replying(json!({ "data": data }));
    assert_eq!([sandbox.get("secret"), sandbox.get("secret")], ["old", "old"]);
    assert_eq!(server.count("/v1/engine/creds/app"), 2);
    sandbox.cmd("freshcred get secret --min-ttl 1m").run().code(1).stdout_is("");
}

#[test]
fn a_dynamic_database_user_is_renewed_and_then_revoked() {
    let (Some(vault), Some(postgres)) = (lab::vault(), lab::postgres()) else { return };
    let mount = postgres.mount_in(vault);
    let create =
        r#"CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'"#;
    let role = json!({ "db_name": "lab", "creation_statements": create, "default_ttl": "2m" });
    vault.write(&format!("{mount}/roles/app"), role);
    let sandbox = reading(vault, &format!("{mount}/creds/app"), "");
    assert_about(timestamp(&served(&sandbox)["expires_at"]), unix_now() + 120);
    let (user, password) = (sandbox.get("secret --field username"), sandbox.get("secret"));
    assert_eq!(sandbox.get("secret --min-ttl 5m"), password);
    assert!(postgres.accepts(&user, &password));

    sandbox.cmd("freshcred revoke secret").run().success().silent();
    assert!(!postgres.accepts(&user, &password));
}

#[test]
fn an_ssh_certificate_is_kept_for_its_own_validity() {
    let Some(vault) = lab::vault() else { return };
    let mount = vault.enable_engine("ssh");
    let ca = vault.write(&format!("{mount}/config/ca"), json!({ "key_type": "ed25519" }));
    let Some(sshd) = lab::sshd(text(&ca["data"]["public_key"])) else { return };
    let role = json!({
        "key_type": "ca", "allow_user_certificates": true,
        "allowed_users": sshd.user, "default_user": sshd.user,
    });
    vault.write(&format!("{mount}/roles/app"), role);
    let signing = |ttl: &str| {
        let data = format!("data = {{ public_key = {{ file = '~/id.pub' }}, ttl = '{ttl}' }}");
        let sandbox = reading(vault, &format!("{mount}/sign/app"), &data);
        sandbox.cmd("ssh-keygen -q -t ed25519 -f id -N").arg("").run().success();
        sandbox
    };
    let certificate = |sandbox: &Sandbox| text(&served(sandbox)["fields"]["signed_key"]).to_owned();

    let sandbox = signing("1h");
    assert_about(timestamp(&served(&sandbox)["expires_at"]), unix_now() + 3600);
    assert!(sshd.accepts(&sandbox, &certificate(&sandbox)));
    assert_eq!(vault.count(&format!("{mount}/sign/app")), 1);

    let sandbox = signing("10s");
    let old = certificate(&sandbox);
    sandbox.wait_for_state("secret", "expired");
    eventually("sshd refuses it", || !sshd.accepts(&sandbox, &old));
    assert!(sshd.accepts(&sandbox, &certificate(&sandbox)));
}

#[test]
fn an_ssh_certificate_from_a_command_or_a_file_states_its_end_too() {
    if !programs::available(&["ssh-keygen"]) {
        return;
    }
    let sandbox = configured(
        "[credential.printed]\nsource = 'command'\ncommand = ['sh', '-c', 'cat ~/id-cert.pub']
         [credential.saved]\nsource = 'static'\ntoken = { file = '~/id-cert.pub' }",
    );
    let get =
        |name: &str| sandbox.cmd(&format!("freshcred get {name} --refresh --format json")).run();
    let sign = |validity: &str| {
        sandbox
            .cmd(&format!("ssh-keygen -q -s id -I me -n me -V {validity} id.pub"))
            .run()
            .success();
    };
    for kind in ["ed25519", "ecdsa", "rsa -b 2048"] {
        sandbox.sh("rm -f id id.pub").run().success();
        sandbox.cmd(&format!("ssh-keygen -q -t {kind} -f id -N")).arg("").run().success();
        sign("+1h");
        for name in ["printed", "saved"] {
            assert_about(timestamp(&get(name).json()["expires_at"]), unix_now() + 3600);
        }
    }
    sign("always:forever");
    assert!(get("saved").json()["expires_at"].is_null());
    sign("-2h:-1h");
    get("saved").code(CONFIG).stderr_has("expired");
    get("printed").code(1).stderr_has("expired");
}

#[test]
fn a_one_time_ssh_password_goes_to_one_caller_and_can_be_revoked() {
    let Some(vault) = lab::vault() else { return };
    let mount = vault.enable_engine("ssh");
    let role = json!({ "key_type": "otp", "default_user": "me", "cidr_list": "127.0.0.0/8" });
    vault.write(&format!("{mount}/roles/app"), role);
    let sandbox = reading(vault, &format!("{mount}/creds/app"), "data = { ip = '127.0.0.1' }");
    let password = || sandbox.get("secret --field key");
    let verify =
        |otp| vault.send("POST", &format!("{mount}/verify"), &[], json!({ "otp": otp })).status;
    assert_eq!([verify(password()), verify(password())], [200, 200]);

    let unused = password();
    sandbox.cmd("freshcred revoke secret").run().success();
    assert_eq!(verify(unused), 400);
}

#[test]
fn a_totp_code_is_never_kept() {
    let Some(vault) = lab::vault() else { return };
    let mount = vault.enable_engine("totp");
    let key = json!({ "generate": true, "issuer": "lab", "account_name": "me", "qr_size": 0 });
    vault.write(&format!("{mount}/keys/app"), key);
    let path = format!("{mount}/code/app");
    let sandbox = reading(vault, &path, "");
    assert_eq!([sandbox.get("secret").len(), sandbox.get("secret").len()], [6, 6]);
    assert_eq!(vault.count(&path), 2);
}

#[test]
fn a_secret_id_is_held_to_its_life_and_its_uses() {
    let Some(vault) = lab::vault() else { return };
    for uses in [0, 1] {
        let role = vault.approle(json!({ "secret_id_ttl": "2m", "secret_id_num_uses": uses }));
        let root = login(vault, "token") + &format!("token = '{}'\n", vault.root_token);
        let sandbox =
            configured(root + &secret(&role.auth.path("role/lab/secret-id")) + "data = {}");
        assert_about(timestamp(&served(&sandbox)["expires_at"]), unix_now() + 120);
        assert_eq!(sandbox.get("secret") == sandbox.get("secret"), uses == 0);
    }
}

#[test]
fn a_certificate_ends_no_later_than_its_ca_however_it_is_asked_for() {
    let Some(vault) = lab::vault() else { return };
    let mount = vault.enable_engine("pki");
    let write = |path: &str, body| vault.write(&format!("{mount}/{path}"), body);
    write("root/generate/internal", json!({ "common_name": "ca", "key_type": "ec", "ttl": "20m" }));
    write("issuer/default", json!({ "leaf_not_after_behavior": "permit" }));
    write("roles/app", json!({ "allow_any_name": true, "key_type": "ec", "ttl": "1h" }));
    let config = "data = { common_name = 'me' }\n".to_owned()
        + &certificate("app").replace("pki_int", &mount);
    let sandbox = reading(vault, &format!("{mount}/issue/app"), &config);
    for name in ["secret", "cert"] {
        let issued = sandbox.cmd(&format!("freshcred get {name} --format json")).run().json();
        assert_about(timestamp(&issued["expires_at"]), unix_now() + 1200);
    }
}

#[test]
fn stored_data_is_not_taken_for_an_engines_reply() {
    let Some(vault) = lab::vault() else { return };
    let data = json!({ "password": "p", "code": "1", "rotation_period": 9000, "ttl": 9000 });
    for path in [vault.kv1(data.clone()), vault.kv2(data)] {
        let sandbox = reading(vault, &path, "");
        assert!(served(&sandbox)["expires_at"].is_null());
        assert_eq!(sandbox.get("secret"), "p");
        assert_eq!(vault.count_by(&sandbox.get("vault"), &path), 1);
    }
}

#[test]
fn the_ttl_of_a_kv_secret_shortens_cache_for() {
    let Some(vault) = lab::vault() else { return };
    let path = vault.kv1(json!({ "token": "old", "ttl": "2s" }));
    let sandbox = reading(vault, &path, "cache_for = '1h'");
    assert_eq!(sandbox.get("secret"), "old");
    vault.write(&path, json!({ "token": "new" }));
    eventually("it is read again", || sandbox.get("secret") == "new");
}

#[test]
fn a_cache_for_of_zero_wins_over_a_stated_end() {
    let Some(vault) = lab::vault() else { return };
    let root = login(vault, "token") + &format!("token = '{}'\n", vault.root_token);
    let child = secret("auth/token/create") + "data = { ttl = '1h' }\ncache_for = '0s'\n";
    let own = "[credential.own]\nsource = 'command'\ncommand = ['issuer']\ncache_for = '0s'";
    let sandbox = configured(root + &child + own);
    sandbox.script("issuer", r#"echo "{\"access_token\": \"t-$RUN\", \"expires_in\": 3600}""#);
    assert_eq!([sandbox.get("own"), sandbox.get("own")], ["t-1", "t-2"]);
    let tokens = [sandbox.get("secret"), sandbox.get("secret")];
    assert_ne!(tokens[0], tokens[1]);
    sandbox.cmd("freshcred revoke secret").run().success();
    assert!(!tokens.iter().any(|token| vault.accepts(token)));
}

#[test]
fn cloud_keys_with_no_lease_end_when_they_say() {
    let end = unix_now() + 3600;
    for data in [
        json!({ "access_key": "a", "secret_key": "s", "expiration": rfc3339(end) }),
        json!({ "access_key": "a", "secret_key": "s", "security_token": "t", "ttl": 3600 }),
        json!({ "token": "t", "expires_at_seconds": end, "token_ttl": 3600 }),
    ] {
        let (_server, sandbox) = replying(json!({ "data": data }));
        assert_about(timestamp(&served(&sandbox)["expires_at"]), end);
    }
}

#[test]
fn revoke_reports_sts_keys_with_their_expiry() {
    for (session, lingers) in [(json!("t"), true), (Value::Null, false)] {
        let data = json!({ "access_key": "a", "secret_key": "s", "security_token": session });
        let (_server, sandbox) = replying(
            json!({ "lease_id": "engine/creds/app/1", "lease_duration": 900, "data": data }),
        );
        let report = format!("stays valid until {}", text(&served(&sandbox)["expires_at"]));
        let revoked = sandbox.cmd("freshcred revoke secret").run();
        assert_eq!(revoked.success().stderr.contains(&report), lingers, "{revoked}");
    }
}
