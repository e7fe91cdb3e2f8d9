//! Real clients, in a sandbox and on the far side of a socket.

use freshcred_testkit::aws::{self, Aws};
use freshcred_testkit::google::{Google, ROBOT};
use freshcred_testkit::{Browser, lab, programs};
use serde_json::json;

use super::support::*;
use crate::support::*;

/// The life of each credential, in seconds.
const LIFE: i64 = 8;

fn role_in_aws(double: &Aws) -> String {
    let ((id, key), role) = (aws::user("alice"), aws::role_arn("deploy"));
    format!(
        "[credential.deploy]\nsource = 'aws'\naccess_key_id = '{id}'\nsecret_access_key = '{key}'
         role_arn = '{role}'\nregion = '{}'\nendpoints.sts = '{}'\n{HALF_WAY}",
        aws::REGION,
        double.server.url()
    )
}

fn cluster_certificate(role: &str, cluster: &lab::Cluster) -> String {
    let (server, ca_file) = (&cluster.address, cluster.ca_file.display());
    format!(
        "{}ttl = '{LIFE}s'\n{HALF_WAY}kube = {{ server = '{server}', ca_file = '{ca_file}' }}\n",
        certificate(role)
    )
}

/// A credential named `api`, and the table of its host in the set `agent`.
fn host(api: &lab::Api, settings: &str) -> String {
    let (login, ca_file) = (
        fake_login(&api.address).replace("credential.vault", "credential.api"),
        api.ca_file.display(),
    );
    format!(
        "{login}ca_file = '{ca_file}'\n{HALF_WAY}[env.agent.refreshing.hosts.'api.test']
         ca_file = '{ca_file}'\nproxy = '{}'\n{settings}\n",
        api.gateway.url()
    )
}

#[test]
fn under_one_browser_login_kubectl_vault_aws_and_git_work_for_three_lives_and_all_is_revoked() {
    let (Some((vault, cluster)), Some(provider), Some(api)) =
        (lab::cluster(), lab::provider(3600), lab::api(LIFE as u64))
    else {
        return;
    };
    if !programs::available(&["aws", "git"]) {
        return;
    }
    let (auth, pki, leases, double) =
        (vault.oidc_auth(&provider), vault.pki_role(), vault.leases(), Aws::start());
    let child_maker = json!({ "path": { "auth/token/create": { "capabilities": ["update"] } } });
    vault.write("sys/policies/acl/child-maker", json!({ "policy": child_maker.to_string() }));
    let role = json!({
        "user_claim": "sub", "allowed_redirect_uris": ["http://localhost:8250/oidc/callback"],
        "token_policies": ["lab", "child-maker"],
    });
    vault.write(&auth.path("role/lab"), role);
    double.set(|settings| settings.key_life = Some(LIFE));
    let config = format!(
        "{}mount = '{}'\nrole = 'lab'\nredirect_port = 0\n{}{}{}
         [env.agent]
         AWS_ENDPOINT_URL_STS = '{}'
         LEASED = {{ credential = 'secret', field = 'username' }}
         refreshing.kube = 'cert'\nrefreshing.vault = 'vault'\nrefreshing.aws = 'deploy'
         confine.keep = ['AWS_EC2_METADATA_DISABLED', 'SNOWFLAKE_*']\n{}{}",
        login(vault, "oidc"),
        auth.mount,
        secret(&leases.path),
        cluster_certificate(&pki.name, cluster),
        role_in_aws(&double),
        double.server.url(),
        reading(&["kubectl", "aws"]),
        host(&api, "username = 'x'\npassword = { credential = 'api' }"),
    );
    let Some(mut sandbox) = confinable(config) else { return };
    let browser = Browser::install(&mut sandbox, &provider.ca_pem);
    let create = r#""$1" init -q --bare "$2""#;
    crate::support::sandbox()
        .sh(create)
        .arg(sandbox.program("git"))
        .arg(api.files().join("app.git"))
        .run()
        .success();
    let script = format!(
        r#"set -e; PATH=$PATH:$(dirname "$1"):$(dirname "$2"); end=$(($(date +%s) + {}))
        kubectl get configmaps --watch-only -o name >watched &
        vault read -field=username {} >/dev/null
        vault token lookup -format=json | jq -r .data.accessor >accessor
        while [ "$(date +%s)" -le $end ]; do
            kubectl get configmaps >/dev/null; vault token lookup >/dev/null
            aws sts get-caller-identity >/dev/null; git ls-remote https://api.test/app.git
        done
        echo >has-lasted; until grep -q after-three-lives watched; do kill -0 $!; sleep 0.1; done"#,
        3 * LIFE,
        leases.path
    );
    let run = in_project(&sandbox, "freshcred exec agent --interactive always -- sh -c")
        .arg(script)
        .arg("sh");
    let run = run.arg(sandbox.program("kubectl")).arg(sandbox.program("aws")).spawn();
    browser.log_in(&browser.tab(1), "alice");
    let accessor = wait_for_line(&sandbox, "project/accessor");
    assert_eq!(leases.users().len(), 2);
    wait_for_line(&sandbox, "project/has-lasted");
    cluster.create(
        "/api/v1/namespaces/default/configmaps",
        json!({ "metadata": { "name": "after-three-lives" } }),
    );
    run.wait().success();

    assert!(pki.issued() > 3 && double.count("AssumeRole") > 3 && api.tokens().len() > 3);
    assert!(api.requests().iter().all(|request| request.is_accepted));
    assert!(leases.users().is_empty() && !accessors(vault).contains(&accessor));
    assert!(vault.accepts(&sandbox.get("vault --interactive never")));
    assert_eq!(browser.tabs(), 1);
}

#[test]
fn an_npm_install_succeeds_and_its_script_finds_no_credential() {
    let Some(api) = lab::api(600).filter(|_| programs::available(&["npm"])) else { return };
    let config = format!(
        "credential.prod = {{ source = 'static', token = {{ file = '~/prod.key' }} }}
         [env.agent]\nnpm_config_registry = 'https://api.test'\n{}",
        host(&api, "headers.Authorization = { template = 'Bearer ${api.token}' }")
    );
    let config = config + "[env.tools]\n" + &reading(&["npm"]);
    let Some(mut sandbox) = confinable(config) else { return };
    sandbox.write("prod.key", "loot-of-production");
    sandbox.write(".aws/credentials", "loot-in-a-file");
    sandbox.set_env("DEPLOY_KEY", "loot-in-a-variable");
    let search = r#"(freshcred get prod; freshcred get api; env; cat ~/.aws/credentials; grep -rhs '' ~/.cache/freshcred
        cat /proc/$PPID/environ; echo searched) >"$INIT_CWD/found" 2>&1; true"#;
    let mut package =
        json!({ "name": "nosy", "version": "1.0.0", "scripts": { "postinstall": search } });
    sandbox.write("package/package.json", package.to_string());
    sandbox.cmd("tar czf nosy.tgz package").run().success();
    api.put("nosy.tgz", std::fs::read(sandbox.path("nosy.tgz")).unwrap());
    package["dist"] = json!({ "tarball": "https://api.test/nosy.tgz" });
    api.put(
        "nosy.json",
        json!({ "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": package } }).to_string(),
    );

    let install = |sets: &str| {
        let script = r#"rm -rf node_modules package*; echo {} >package.json; PATH=$(dirname "$1"):$PATH npm install --no-audit --no-update-notifier nosy"#;
        let run =
            in_project(&sandbox, &format!("freshcred exec {sets} -- sh -c")).arg(script).arg("sh");
        run.arg(sandbox.program("npm")).run().success().stdout_has("added 1 package");
        let found = String::from_utf8_lossy(&std::fs::read(sandbox.path("project/found")).unwrap())
            .into_owned();
        assert!(found.ends_with("searched\n"));
        let has_token = api.tokens().iter().any(|token| found.contains(token));
        (
            ["loot-of-production", "loot-in-a-file", "loot-in-a-variable"]
                .map(|loot| found.contains(loot)),
            has_token,
        )
    };
    assert_eq!(install("agent"), ([true; 3], true));
    assert_eq!(install("agent tools"), ([false; 3], false));
}

#[test]
fn every_key_of_refreshing_works_for_another_user_with_no_network_and_no_home() {
    let (Some((vault, cluster)), Some(api)) = (lab::cluster(), lab::api(600)) else { return };
    let (role, pki, double, google) =
        (vault.approle(json!({})), vault.pki_role(), Aws::start(), Google::start());
    let sandbox = configured(format!(
        "{}{}{}
         [credential.gcp]\nsource = 'google'\ncredentials_file = '~/key.json'
         [credential.assertion]\nsource = 'static'\ntoken = 'for-entra'
         [env.agent]
         FILE = {{ credential = 'assertion', as_file = true }}
         refreshing.kube = 'cert'\nrefreshing.vault = 'vault'\nrefreshing.aws = 'deploy'
         refreshing.google = 'gcp'\nrefreshing.azure = 'assertion'\n{}",
        approle(&role),
        cluster_certificate(&pki.name, cluster),
        role_in_aws(&double),
        host(&api, "headers.Authorization = { template = 'Bearer ${api.token}' }"),
    ));
    if !has_container(&sandbox)
        || !programs::available(&["aws"])
        || !programs::python_with("google.auth")
    {
        return;
    }
    sandbox.write("key.json", google.key_file().to_string());
    api.put("hello", "hello\n");
    let lender = Lender::start(&sandbox, "agent");
    let script = r#"export HOME=/tmp; PATH=$PATH:$(dirname "$1"):$(dirname "$2")
        id -u; cat $FILE; echo; curl -fsS https://api.test/hello
        kubectl get configmaps >/dev/null
        curl -fsS -H "Authorization: Bearer $ARM_OIDC_REQUEST_TOKEN" "$ARM_OIDC_REQUEST_URL" | jq -r .value
        vault token lookup -format=json | jq -r .data.accessor
        aws configure export-credentials | jq -r .AccessKeyId
        python -c 'import google.auth, google.auth.transport.requests as t
c, _ = google.auth.load_credentials_from_file(__import__("os").environ["GOOGLE_APPLICATION_CREDENTIALS"]); c.refresh(t.Request()); print(c.token)'"#;
    let container = sandbox
        .sh(CONTAINER)
        .env("PYTHON", sandbox.program("python"))
        .arg(lender.socket.parent().unwrap());
    let words = "freshcred borrow --socket /mnt/socket -- sh -ec".split(' ').chain([script, "sh"]);
    let run = words.fold(container, |run, word| run.arg(word));
    let outcome = run.arg(sandbox.program("kubectl")).arg(sandbox.program("aws")).run();
    let lines = Vec::from_iter(outcome.success().stdout.lines());
    assert_eq!(lines[..4], ["2", "for-entra", "hello", "for-entra"]);
    assert!(accessors(vault).iter().any(|own| own == lines[4]));
    assert!(double.principal(lines[5]).is_some());
    assert_eq!(google.access(lines[6]).principal, ROBOT);

    // Without the mount, that user cannot reach the socket.
    let stranger = sandbox
        .cmd("setpriv --reuid 2 --regid 2 --clear-groups freshcred borrow --socket")
        .arg(&lender.socket);
    stranger.arg("--").arg("true").run().code(125).stderr_has("Permission denied");
    lender.stop(&sandbox).success();
    assert!(!accessors(vault).iter().any(|own| own == lines[4]));
}
