//! A standing secret goes only to the server at which it has worked.

use freshcred_testkit::Sandbox;
use freshcred_testkit::http::Server;

use crate::support::*;

const LOGIN: &str =
    "[credential.vault]\nsource = 'vault-login'\nmethod = 'approle'\nrole_id = 'role-id'\n";
const SECRET: &str = "secret_id = { env = 'SECRET_ID' }\n";

fn two_servers() -> [Server; 2] {
    [(); 2].map(|()| Server::http(fake_vault(600)))
}

fn with_secret(config: &str) -> Sandbox {
    let mut sandbox = configured(config);
    sandbox.set_env("SECRET_ID", "first-secret");
    sandbox
}

#[test]
fn a_secret_does_not_follow_a_variable_until_a_login_allows_it() {
    let [own, other] = two_servers();
    let sandbox = with_secret(&format!("{LOGIN}{SECRET}[helpers]\nvault = ['vault']"));
    let run = |line: &str, server: &Server| sandbox.cmd(line).env("VAULT_ADDR", server.url()).run();
    run("freshcred get vault", &own).success();

    run("freshcred-vault get", &other).success().stdout_is("");
    for line in ["get vault --refresh", "get vault --cache-dir new", "login vault --if-needed"] {
        let outcome = run(&format!("freshcred {line}"), &other);
        outcome.code(REFUSED).stderr_has(own.url()).stderr_has("`freshcred login vault`");
    }
    assert_eq!(other.connections(), 0);

    run("freshcred login vault", &other).success().stderr_has(other.url());
    for server in [&own, &other] {
        run("freshcred get vault --refresh", server).success();
        assert_eq!(server.count(FAKE_LOGIN), 2);
    }
}

#[test]
fn each_server_gets_its_own_secret_with_no_login() {
    let (servers, sandbox) = (two_servers(), configured(format!("{LOGIN}{SECRET}")));
    let get = |server: usize, secret| {
        let get = sandbox.cmd("freshcred get vault").env("VAULT_ADDR", servers[server].url());
        get.env("SECRET_ID", secret).run()
    };
    get(0, "of-staging").success();
    get(1, "of-prod").success();
    get(0, "of-prod").code(REFUSED);
    assert_eq!(servers.each_ref().map(|server| server.count(FAKE_LOGIN)), [1, 1]);
}

#[test]
fn a_secret_follows_only_an_address_in_its_own_file() {
    let own_secret = format!("[credential.vault]\n{SECRET}");
    let own_static = "[credential.id]\nsource = 'static'\ntoken = { env = 'SECRET_ID' }";
    for (in_team_file, in_own_file, follows) in [
        (SECRET, "", true),
        (SECRET, "[credential.vault]\nrole_id = 'this-host'", true),
        ("", &own_secret, false),
        ("secret_id = { credential = 'id' }", own_static, false),
        ("secret_id = { template = '${id.token}' }", own_static, false),
    ] {
        let [old, new] = two_servers();
        let sandbox = with_secret(&format!("include = ['~/team.toml']\n{in_own_file}"));
        let get_at = |server: &Server| {
            sandbox
                .write("team.toml", format!("{LOGIN}address = '{}'\n{in_team_file}", server.url()));
            sandbox.cmd("freshcred get vault").run()
        };
        get_at(&old).success();
        get_at(&new).code(if follows { 0 } else { REFUSED });
        assert_eq!(new.count(FAKE_LOGIN), usize::from(follows), "{in_team_file} {in_own_file}");
    }
}

#[test]
fn a_child_may_use_the_header_that_its_parents_login_has_allowed() {
    let [own, other] = two_servers();
    let header = "headers.x-gateway = { env = 'SECRET_ID' }\n";
    let sandbox = with_secret(&format!("{LOGIN}{header}{}", secret("kv/app")));
    let run = |line: &str, server: &Server| sandbox.cmd(line).env("VAULT_ADDR", server.url()).run();
    run("freshcred get secret", &own).success();
    run("freshcred login secret", &other).code(REFUSED);
    run("freshcred login vault", &other).success();
    run("freshcred get secret", &other).stdout_is("from-kv\n");
}

#[test]
#[cfg(unix)]
fn a_login_from_before_there_were_bindings_is_bound_too() {
    let [own, other] = two_servers();
    let sandbox = with_secret(&format!("{LOGIN}{SECRET}"));
    sandbox.cmd("freshcred get vault").env("VAULT_ADDR", own.url()).run().success();
    sandbox
        .sh("rm -r .local/state/freshcred/v1/@servers .cache/freshcred/v1/@converted")
        .run()
        .success();
    sandbox.cmd("freshcred forget vault").run().success();
    sandbox.cmd("freshcred get vault").env("VAULT_ADDR", other.url()).run().code(REFUSED);
    sandbox.cmd("freshcred get vault --refresh").env("VAULT_ADDR", own.url()).run().success();
    assert_eq!(other.connections(), 0);
}

#[test]
#[cfg(unix)]
fn a_binding_holds_under_another_name_and_without_the_key_file() {
    let [own, other] = two_servers();
    let config = format!("{LOGIN}{SECRET}");
    let sandbox = with_secret(&(config.replace(".vault]", ".twin]") + &config));
    let get = |name, server: &Server| {
        sandbox.cmd("freshcred get").arg(name).env("VAULT_ADDR", server.url()).run()
    };
    get("vault", &own).success();
    get("twin", &other).code(REFUSED);
    sandbox.sh("umask 77; echo damaged >.local/state/freshcred/key").run().success();
    get("vault", &other).code(REFUSED);
    assert_eq!(other.connections(), 0);
    get("twin", &own).success();
}
