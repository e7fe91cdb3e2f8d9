//! `freshcred config`.

use freshcred_testkit::Outcome;

use crate::support::*;

#[track_caller]
fn assert_shows(outcome: &Outcome, setting: &str, place: &str) {
    let is_it = |line: &str| line.starts_with(&format!("{setting} ")) && line.ends_with(place);
    assert!(outcome.stdout.lines().any(is_it), "no {setting} at {place}:\n{outcome}");
}

#[test]
fn each_setting_comes_with_its_own_file_and_line() {
    let sandbox =
        configured("include = ['~/team.toml']\ncredential.eu1-view.kube.namespace = 'shop'");
    sandbox.write("team.toml", include_str!("../../../examples/team.toml"));
    let one = sandbox.cmd("freshcred config eu1-view").run();
    one.success().stdout_has("[credential.eu1-view]").stdout_lacks("eu1-edit");
    assert_shows(&one, r#"kube.namespace = "shop""#, "config.toml:2");
    assert_shows(&one, r#"kube.server = "https://eu1.k8s.example.com""#, "team.toml:25");
    assert_shows(&one, r#"vault = "vault-eu""#, "team.toml:22");

    let all = sandbox.cmd("freshcred config").run();
    all.success().stdout_has("# included: ").stdout_has("[credential.ap4-admin]");
    assert_shows(&all, r#"terraform."registry.example.com" = "registry""#, "team.toml:34");
    sandbox.cmd("freshcred config vault-*").run().stdout_has("vault-ap]").stdout_lacks("sso]");
    sandbox.cmd("freshcred config helper").run().code(CONFIG).stderr_has("`helpers`");
}

#[test]
fn no_secret_is_shown_and_nothing_is_run() {
    let sandbox = configured(
        r#"[cache]
        encrypt.command = ['spy', 'MARKER']
        [credential.a]
        source = 'vault-login'
        address = 'https://me:MAR/KER@127.0.0.1:1/?key=MARKER'
        proxy = 'me:MARKER@127.0.0.1:2'
        method = 'MARKER'
        token = 'MARKER'
        secret_id.template = 'MARKER ${b.token}'
        role_id.env = 'ROLE_ID'
        totp = 987654
        jwt.command = ['spy --password MARKER']
        password = { command = 'spy MARKER', typo = 'MARKER' }
        headers = { x-key = 'MARKER' }
        client_key = 'MARKER'
        ca_file = "-----BEGIN PRIVATE KEY-----\nMARKER"
        min_ttl = 'MARKER'
        misspelt = ['MARKER', { file = 'MARKER' }]
        [credential.b]
        source = 'vault-secret'
        data = { pin = 987654, deep = [{ file = 'MARKER', more = 'MARKER' }] }
        query.code = 'MARKER'
        kube.proxy = 'https://me:MARKER?@127.0.0.1:2'
        proxy = 'MARKER@127.0.0.1'
        ca_file = 'LS0tLS1CRUdJTMARKER'
        address = 'https://127.0.0.1/#MARKER'
        client_key.command = ['KEY=MARKER']
        [credential.c]
        source = 'unknown'
        path = 'MARKER'
        [env.set]
        A = 'MARKER'
        refreshing = 'MARKER'
        B.template = 'MARKER'
        terraform_tokens.host = 'MARKER'
        [files.set]
        mode = 0o640
        content = { a = 'MARKER', b = { template = 'MARKER' } }
        on_change.command = ['spy', 'MARKER']
        [helpers]
        git.'me:MARKER@host' = { password = 'MARKER' }
        docker.host = { username = 'MARKER', password = 'MARKER' }"#,
    );
    let spy = sandbox.script("spy", "echo key");
    let shown = sandbox.cmd("freshcred config").run();
    shown.success().silent().stdout_lacks("MAR").stdout_lacks("KER").stdout_lacks("987654");
    for (setting, line) in [
        (r#"encrypt.command = ["spy", <hidden>]"#, ":2"),
        (r#"address = "https://<hidden>@127.0.0.1:1/?<hidden>""#, ":5"),
        (r#"role_id.env = "ROLE_ID""#, ":10"),
        ("mode = 0o640", ":37"),
    ] {
        assert_shows(&shown, setting, line);
    }
    assert_eq!(spy.runs(), 0);
    assert!(!sandbox.path(".cache").exists());
}
