//! Each hazard, planted in a home that is wired and healthy, is found by `freshcred doctor`.

use freshcred_testkit::http::{Response, Server, Tls};
use freshcred_testkit::{Ca, Sandbox, programs};
use serde_json::{Value, json};

use crate::setup::wiring::setup;
use crate::support::*;

const HEALTHY: &str = "
[credential.app]
source = 'command'
command = ['issuer']
[credential.vault]
source = 'vault-login'
address = 'https://vault.invalid'
method = 'userpass'
username = 'me'
[helpers]
vault = ['vault']
terraform.'my-tfe.invalid' = 'app'
git.'git.invalid' = { username = 'ci', password = 'hunter2' }
docker.'registry.invalid' = { username = 'ci', password = { credential = 'app' } }
";

/// What a line of shell can use to plant a hazard.
const TOOLS: &str = r#"
config=.config/freshcred/config.toml kube=.kube/config
swap() { sed "s|$2|$3|" "$1" >swapped && cat swapped >"$1"; }
add() { file=$1; shift; printf '%s\n' "$@" >>"$file"; }
program() { printf '#!/bin/sh\n%s\n' "$2" >"../bin/$1"; chmod +x "../bin/$1"; }
"#;

/// Each line is the finding's area, id and level, and then how to plant it.
const HAZARDS: &str = r#"
config invalid problem: add $config 'password = hunter2'
config invalid problem: add $config '[credential.new]' 'source = "statik"'
config missing note: rm $config
config writable warning: chmod 664 $config
config invalid problem: chmod 666 $config
config input warning: add $config '[credential.new]' 'source = "static"' 'token = { env = "UNSET" }'
cache unusable warning: touch file; export FRESHCRED_CACHE_DIR=~/file/cache
cache open warning: mkdir -p cache/v1; chmod 755 cache/v1; export FRESHCRED_CACHE_DIR=~/cache
cache history warning: mkdir -m 700 -p cache/v1 cache/v1/@history; export FRESHCRED_CACHE_DIR=~/cache
cache last-error warning: program issuer false; ! freshcred get app
kube invalid problem: add $kube ' token: hunter2'
kube not-wired note: rm $kube
kube hidden problem: add $kube '    token: hunter2'
kube hidden problem: add $kube '    client-key-data: hunter2'
kube hidden problem: add $kube '    password: hunter2'
kube plain-http problem: swap $kube https: http:
kube api-version problem: swap $kube io/v1beta1 io/v1alpha1
kube interactive-mode problem: swap $kube v1beta1 v1; swap $kube 'interactiveMode.*' ''
kube interactive-mode warning: swap $kube IfAvailable Always
kube interactive-mode warning: swap $kube IfAvailable Never; swap $kube '- app' '- vault'
kube cluster-info warning: swap $kube 'Info: true' 'Info: false'
kube no-program problem: swap $kube 'command: .*' 'command: ~/bin/freshcred-kube'
kube no-program problem: swap $kube 'command: .*' 'command: ./freshcred-kube'
kube no-program problem: swap $kube '- app' '  [--, missing, hunter2]'
kube arguments problem: swap $kube '- app' '- --token=hunter2'
kube credential problem: swap $kube '- app' '- gone'
kube other-config note: touch other.toml; swap $kube '- app' '  [--config, ~/other.toml, gone]'
kube no-config problem: swap $kube '- app' '  [--config, /gone.toml, app]'
kube no-config problem: swap $kube '- app' '  [--config=/gone.toml, --, issuer]'
kube no-config problem: add $kube '      env: [{name: FRESHCRED_CONFIG, value: /gone.toml}]'
kube not-expanded warning: add $kube '      env: [{name: A, value: $HOME}]'
kube shadowed problem: add first 'users: [{name: app, user: {token: hunter2}}]'; export KUBECONFIG=first:$kube
kube unused note: swap $kube 'user: app' 'user: other'
kube wrapper-script warning: program plugin 'freshcred-kube app'; swap $kube 'command: .*' 'command: plugin'
kube not-cached note: swap $kube 'command: .*' 'command: aws'
kube kuberc problem: add .kube/kuberc 'credentialPluginPolicy: DenyAll'
kube kuberc problem: add rc 'credentialPluginPolicy: Allowlist' 'credentialPluginAllowlist: [{name: aws}]'; export KUBERC=rc
kube short-life note: freshcred get app
vault not-wired problem: echo 'token_helper = "/bin/other"' >.vault
vault not-wired problem: export VAULT_CONFIG_PATH=~/missing
vault not-wired note: program bao true
vault invalid problem: add .vault 'token_helper = "/bin/other"'
vault unknown-key problem: add .vault 'token = "hunter2"'
vault relative-path problem: echo 'token_helper = "~/bin/freshcred-vault"' >.vault
vault no-program problem: swap .vault '"$' ' --timeout 5s"'
vault unquoted-path problem: ln -s "$(dirname "$(command -v freshcred)")" 'a b'; add .bao "token_helper = \"$HOME/a b/freshcred-vault\""
vault hidden problem: export VAULT_TOKEN=hunter2
vault hidden problem: freshcred setup vault --openbao; export BAO_TOKEN=hunter2
vault no-address warning: unset VAULT_ADDR
vault no-token warning: export VAULT_ADDR=https://other.invalid
vault old-token warning: add .vault-token hunter2
terraform not-wired problem: export TF_CLI_CONFIG_FILE=~/other.tfrc
terraform invalid problem: add .terraformrc 'token = hunter2'
terraform no-program problem: rm .terraform.d/plugins/*
terraform two-helpers problem: add .terraformrc 'credentials_helper "other" {}'
terraform two-helpers problem: mkdir .config/opentofu; add .config/opentofu/tofurc 'credentials_helper "other" {}'; export XDG_CONFIG_HOME=~/.config
terraform arguments problem: swap .terraform.d/freshcred.tfrc '\[\]' '["--token=hunter2"]'
terraform no-config problem: cp $config own; freshcred setup terraform --config own; rm own
terraform other-config note: cp $config own; freshcred setup terraform --config own
terraform tofurc warning: mv .terraform.d/freshcred.tfrc .terraformrc; touch .tofurc
terraform tofu-folder warning: mkdir .config/opentofu; touch .config/opentofu/a.tfrc; export XDG_CONFIG_HOME=~/.config
terraform no-hosts warning: swap $config '^terraform.*' ''
terraform hidden problem: export TF_TOKEN_My__tfe_invalid=hunter2
terraform hidden problem: export TF_TOKEN_my__tfe_invalid=
terraform stored-token problem: add .terraformrc 'credentials "my-tfe.invalid" { token = "hunter2" }'
terraform stored-token problem: add .terraform.d/credentials.tfrc.json '{"credentials": {"my-tfe.invalid": {"token": "hunter2"}}}'
terraform last-error warning: ! terraform-credentials-freshcred --config gone get my-tfe.invalid
terraform short-life note: freshcred get app
git not-wired problem: add .gitconfig '[credential]' 'helper ='
git other-helper warning: add more '[credential]' 'helper = !echo hunter2'; add .gitconfig '[include]' 'path = more'
git no-program problem: swap .gitconfig '!' '!/gone'
git no-config problem: cp $config own; freshcred setup git --config own; rm own
docker not-wired problem: swap .docker/config.json freshcred other
docker no-login warning: swap $config '^docker.*' ''
docker no-program problem: ln -s "$(command -v freshcred)" ../bin; PATH=$HOME/../bin
docker last-error warning: program issuer false; ! echo registry.invalid | docker-credential-freshcred get
aws hidden problem: add .aws/credentials '[app]' 'aws_access_key_id = hunter2'
aws hidden problem: add .aws/config 'sso_session = work'
aws hidden problem: add .aws/credentials '[app]' 'credential_process = other hunter2'
aws hidden problem: add .aws/credentials '[app]' 'role_arn = other'
aws hidden problem: add .aws/credentials '[app]' 'sso_session = work'
aws own-keys warning: add .aws/config 'aws_access_key_id = hunter2'
aws no-config problem: cp $config own; freshcred setup aws app --config own; rm own
aws keys-in-env warning: export AWS_ACCESS_KEY_ID=hunter2
aws no-program problem: swap .aws/config '= ' '= ~'
aws credential problem: swap .aws/config 'get app' 'get gone'
aws short-life note: freshcred get app
shell direnv warning: add .envrc 'eval "$(freshcred-env deploy)"'
shell tf-var note: add $config '[env.deploy]' 'TF_VAR_key = "hunter2"'
shell tfvars warning: add $config '[env.deploy]' 'TF_VAR_key = "x"'; add terraform.tfvars 'key = "hunter2"'
"#;

fn wired() -> Sandbox {
    let mut sandbox = configured(HEALTHY);
    sandbox.set_env("VAULT_ADDR", "https://vault.invalid");
    // So that the user comes last, where lines can be added to it.
    sandbox.write(".kube/config", "clusters:\ncontexts:\ncurrent-context:\n");
    sandbox.script("issuer", r#"echo '{"access_token":"hunter2","expires_in":240}'"#);
    for args in
        ["kube app --server https://k8s.invalid", "vault", "terraform", "git", "docker", "aws app"]
    {
        setup(&sandbox, args).success();
    }
    sandbox
}

/// Runs `doctor` after a line of shell, and checks what holds for every report.
fn examine(sandbox: &Sandbox, before: &str, flags: &str) -> Vec<Value> {
    let script =
        format!("set -e\n{TOOLS}\n{{ {before}\n}} >/dev/null\nfreshcred doctor --json {flags}");
    let outcome = sandbox.sh(&script).run();
    outcome.stdout_lacks("hunter2").stderr_lacks("hunter2");
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"));
    let findings = report["findings"].as_array().expect("a list").clone();
    assert!(findings.iter().all(|found| found["fix"].is_string() != (found["level"] == "ok")));
    let has_problem = findings.iter().any(|found| found["level"] == "problem");
    assert_eq!(report["ok"], !has_problem);
    outcome.code(has_problem.into());
    findings
}

fn labels(findings: &[Value]) -> Vec<String> {
    let label = |found: &Value| ["area", "id", "level"].map(|key| text(&found[key])).join(" ");
    findings.iter().filter(|found| found["level"] != "ok").map(label).collect()
}

#[test]
fn a_healthy_home_has_nothing_to_fix_and_nothing_is_minted() {
    if !programs::available(&["git"]) {
        return;
    }
    let sandbox = wired();
    let issuer = sandbox.script("issuer", "false");
    let allowed = "add .kube/kuberc 'credentialPluginPolicy: Allowlist' \
                   'credentialPluginAllowlist: [{command: freshcred-kube}]'; export VAULT_TOKEN=";
    assert_eq!(labels(&examine(&sandbox, allowed, "")), ["vault address-flag note"]);
    assert_eq!((issuer.runs(), sandbox.path(".cache").exists()), (0, false));
    crate::support::sandbox()
        .cmd("freshcred doctor")
        .run()
        .success()
        .stdout_has("fix: run `freshcred setup vault`");
}

#[test]
fn each_hazard_is_found() {
    if !programs::available(&["git"]) {
        return;
    }
    for (label, plant) in HAZARDS.lines().filter_map(|line| line.split_once(": ")) {
        let findings = examine(&wired(), plant, "");
        assert!(labels(&findings).iter().any(|own| own == label), "{plant}: {:#}", json!(findings));
    }
}

#[test]
fn a_broken_config_is_not_blamed_on_the_consumers() {
    let found = labels(&examine(&wired(), "add $config '['", ""));
    assert_eq!(found, ["config invalid problem", "vault address-flag note"]);
}

#[test]
fn a_failure_is_not_reported_once_corrected_settings_work() {
    let vault = Server::http(fake_vault(3600));
    let sandbox = configured(fake_login(vault.url()) + "mount = 'wrong'");
    assert!(!sandbox.cmd("freshcred get vault").run().status.success());
    sandbox.cmd("freshcred doctor").run().stdout_has("the last attempt failed");
    sandbox.config(fake_login(vault.url()));
    sandbox.get("vault");
    sandbox.cmd("freshcred doctor").run().stdout_lacks("the last attempt failed");
}

#[test]
fn the_advice_on_a_later_git_helper_works() {
    if !programs::available(&["git"]) {
        return;
    }
    let sandbox = wired();
    let own = crate::setup::wiring::read(&sandbox, ".gitconfig");
    sandbox.cmd("git config --global credential.helper store").run().success();
    let advice = "move [credential \"https://git.invalid\"] to the end of";
    sandbox.cmd("freshcred doctor").run().stdout_has(advice).stdout_lacks("setup git");
    setup(&sandbox, "git").success().stdout_has(advice);
    sandbox.write(".gitconfig", format!("[credential]\nhelper = store\n{own}"));
    sandbox.cmd("freshcred doctor").run().stdout_has("git asks freshcred");
}

#[test]
fn terraforms_last_error_stays_until_that_host_works() {
    let sandbox = configured("[helpers]\nterraform.'tfe.invalid' = { env = 'TFE_TOKEN' }");
    let get = |host| sandbox.cmd("terraform-credentials-freshcred get").arg(host);
    get("tfe.invalid").run().code(CONFIG);
    get("other.invalid").run().success();
    sandbox
        .cmd("freshcred doctor")
        .run()
        .stdout_has("failed for tfe.invalid")
        .stdout_has("TFE_TOKEN");
    get("tfe.invalid").env("TFE_TOKEN", "token").run().success();
    sandbox.cmd("freshcred doctor").run().stdout_lacks("failed");
}

#[test]
fn online_it_tries_the_address_tls_and_clock_with_no_credential() {
    let ca = Ca::generate();
    let skewed =
        Server::http(|_| Response::empty(200).header("Date", "Tue, 01 Jan 2019 00:00:00 GMT"));
    let sealed = Server::http(|_| Response::json(503, json!({ "sealed": true })));
    let gateway =
        Server::https(Tls::new(&ca), |_| Response::redirect(302, "https://login.invalid"));
    for (server, ca_pem, expected) in [
        (&skewed, ca.pem(), Some("online clock warning")),
        (&sealed, ca.pem(), Some("online unhealthy problem")),
        (&gateway, Ca::generate().pem(), Some("online unreachable problem")),
        (&gateway, ca.pem(), None),
    ] {
        let settings = "ca_file = '~/ca.pem'\nheaders.authorization = { command = ['issuer'] }";
        let sandbox = configured(fake_login(server.url()) + settings);
        let issuer = sandbox.script("issuer", "echo hunter2");
        sandbox.write("ca.pem", ca_pem);
        let connections = server.connections();
        examine(&sandbox, "true", "");
        assert_eq!(server.connections(), connections);

        let found = labels(&examine(&sandbox, "true", "--online"));
        assert_eq!(
            found.iter().find(|label| label.starts_with("online")).map(String::as_str),
            expected
        );
        assert_eq!((issuer.runs(), server.count(FAKE_LOGIN)), (0, 0));
    }
    assert_eq!(gateway.count("/v1/sys/health"), 1);
}

#[test]
fn online_it_reaches_each_kind_of_issuer() {
    for settings in [
        "source = 'rancher'\naddress = 'URL'\ntoken = 'a:hunter2'",
        "source = 'kubernetes'\nserver = 'URL'\ntoken = 'hunter2'\nservice_account = 'a'",
        "source = 'oidc'\nissuer = 'URL'\nclient_id = 'a'",
        "source = 'google'\nkind = 'access-token'\ncredentials_file = 'a'\nendpoints.oauth = 'URL'",
        "source = 'github-actions'",
    ] {
        let server = Server::http(|_| Response::empty(401));
        let mut sandbox =
            configured(format!("[credential.a]\n{settings}").replace("URL", server.url()));
        sandbox.set_env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/mint?hunter2", server.url()));
        let findings = examine(&sandbox, "true", "--online");
        assert_eq!(findings.last().unwrap()["message"], format!("{} answers", server.url()));
        let [request] = &server.requests()[..] else { panic!("not one request: {settings}") };
        assert_eq!((request.method.as_str(), request.header("authorization")), ("GET", None));
        assert!(!request.target.contains("mint"));
    }
}
