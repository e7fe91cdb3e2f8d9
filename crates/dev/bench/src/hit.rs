//! What a consumer pays when the credential is in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use freshcred_testkit::Sandbox;
use freshcred_testkit::lab::{self, AppRole};
use serde_json::json;

use crate::timing::{Verdicts, median, medians, note, peak_memory};

pub(crate) const LINES: [&str; 3] =
    ["freshcred-kube prod", "freshcred-vault get", "freshcred get prod"];
pub(crate) const ROUNDS: usize = 1000;
pub(crate) const EXEC_INFO: &str = r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false}}"#;
const ENCRYPT: &str = "[cache]\nencrypt = { env = 'KEY' }\n";

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let (vault, cluster) = lab::cluster().expect("the lab's programs are on PATH");
    let (role, creds) = (vault.approle(json!({})), cluster.existing_account_creds());
    let usual = config(&role, &creds, 20);
    for (build, folder, limit) in
        [("static", &*static_build(programs), 1.75), ("cargo install", programs, 2.3)]
    {
        println!("The {build} build:");
        let sandbox = warm(folder, &role, &usual);
        let logins = role.logins();
        against_cat(&sandbox, limit, verdicts);
        assert_eq!(role.logins(), logins, "these were to be hits");
        aws_format(folder, &role, verdicts);
    }

    let [plain, crowded, large, sealed] = [(20, ""), (20, ""), (1000, ""), (20, ENCRYPT)]
        .map(|(count, more)| warm(programs, &role, &(config(&role, &creds, count) + more)));
    crowd(&crowded, 10_000);
    plain.write("token", "token");
    plain.write("flock.sh", "exec 9>lock\nflock 9\ncat token\n");

    let logins = role.logins();
    for line in LINES {
        let [flock, hit, among_many, in_large, encrypted] = medians(
            ROUNDS,
            [
                plain.cmd("bash flock.sh"),
                plain.cmd(line),
                crowded.cmd(line),
                large.cmd(line),
                sealed.cmd(line),
            ],
        );
        println!("{line}:");
        let mut at_most = |what, figure, limit| verdicts.at_most(what, figure, limit, "x");
        at_most("  against a bash script with flock", hit / flock, 1.0);
        at_most("  10,000 other entries, against the plain hit", among_many / hit, 1.1);
        at_most("  1,000 credentials, against the plain hit", in_large / hit, 6.0);
        note("  encrypted, against the plain hit", encrypted / hit, "x");
    }
    wrapped(&plain, verdicts);
    assert_eq!(role.logins(), logins, "these were to be hits");
    member(programs, &role, &creds, &plain, verdicts);
    prompt(&plain, verdicts);
}

/// `scripts/bench` puts the static build beside the one that `cargo install` makes.
pub(crate) fn static_build(programs: &Path) -> PathBuf {
    programs.with_file_name("static")
}

/// Each of [`LINES`] against `cat` of a token file, and against itself with a flag.
fn against_cat(sandbox: &Sandbox, limit: f64, verdicts: &mut Verdicts) {
    for line in LINES {
        let [cat, hit, with_flag] = between_cats(sandbox, line, "--min-ttl 10s");
        note(&format!("{line} (cat takes {cat:.2} ms)"), hit, " ms");
        verdicts.at_most("  against cat", hit / cat, limit, "x");
        verdicts.at_most("  with --min-ttl, against no flag", with_flag / hit, 1.1, "x");
        let memory = (0..21).map(|_| peak_memory(&sandbox.cmd(line).into_inner()));
        verdicts.at_most("  peak memory", median(memory.collect()), 5.0, " MiB");
    }
}

/// The call that `setup aws` writes.
fn aws_format(programs: &Path, role: &AppRole<'_>, verdicts: &mut Verdicts) {
    let keys = json!({ "access_key": "A".repeat(20), "secret_key": "s".repeat(40), "token": "t" });
    let config = config(role, &role.auth.vault.kv1(keys), 20);
    let sandbox = warm(programs, role, &config);
    let [_, hit, with_flag] = between_cats(&sandbox, LINES[2], "--format aws");
    verdicts.at_most("  with --format aws, against no flag", with_flag / hit, 1.1, "x");
}

/// The times of `cat`, of `line`, and of `line` with `flag`. `cat` runs before each of the two,
/// because a program is faster straight after itself.
fn between_cats(sandbox: &Sandbox, line: &str, flag: &str) -> [f64; 3] {
    sandbox.write("token", sandbox.cmd(LINES[2]).run().line());
    let lines = ["cat token", line, "cat token", &format!("{line} {flag}")];
    let [cat, hit, _, with_flag] = medians(ROUNDS, lines.map(|line| sandbox.cmd(line)));
    [cat, hit, with_flag]
}

/// `prompt`, for a kubeconfig of 100 contexts that each have a cluster with a CA.
fn prompt(sandbox: &Sandbox, verdicts: &mut Verdicts) {
    let list = |entry: &dyn Fn(usize) -> String| (0..100).map(entry).collect::<String>();
    let ca = "Q".repeat(1500);
    let clusters =
        list(&|n| format!("- name: c{n}\n  cluster:\n    certificate-authority-data: {ca}\n"));
    let contexts =
        list(&|n| format!("- name: c{n}\n  context:\n    cluster: c{n}\n    user: c{n}\n"));
    let users = list(&|n| {
        format!(
            "- name: c{n}\n  user:\n    exec:\n      command: freshcred-kube\n      args: [prod]\n"
        )
    });
    let config =
        format!("clusters:\n{clusters}contexts:\n{contexts}users:\n{users}current-context: c99\n");
    sandbox.write(".kube/config", config);
    sandbox.cmd("freshcred prompt").run().stdout_has("c99 ");
    let [hit, prompt] = medians(ROUNDS, [sandbox.cmd(LINES[2]), sandbox.cmd("freshcred prompt")]);
    note("freshcred prompt, with 100 contexts", prompt, " ms");
    verdicts.at_most("  against the plain hit", prompt / hit, 1.5, "x");
}

/// One of 1,000 members of a `for_each`, in a file that an included file includes.
fn member(
    programs: &Path,
    role: &AppRole<'_>,
    creds: &str,
    plain: &Sandbox,
    verdicts: &mut Verdicts,
) {
    let team = warm(programs, role, &config(role, creds, 3));
    let list =
        |kind: &str, count| Vec::from_iter((0..count).map(|number| format!("{kind}{number}")));
    let (clusters, roles) = (list("cluster", 100), list("role", 10));
    let family = format!(
        "[credential.'{{cluster}}-{{role}}']
         for_each = {{ cluster = {clusters:?}, role = {roles:?} }}
         source = 'vault-secret'
         vault = 'vault'
         path = '{creds}'
         data = {{ kubernetes_namespace = 'default' }}"
    );
    team.write("team/clusters.toml", family);
    team.write("team/all.toml", "include = ['clusters.toml']".to_owned() + &config(role, creds, 3));
    team.config("include = ['~/team/all.toml']");
    let line = "freshcred-kube cluster99-role9";
    let first = team.cmd(line).run();
    let [plain, member] = medians(ROUNDS, [plain.cmd(LINES[0]), team.cmd(line)]);
    note("one of 1,000 members, through two included files", member, " ms");
    verdicts.at_most("  against the plain hit", member / plain, 1.25, "x");
    team.cmd(line).run().stdout_is(&first.success().stdout);
}

/// A wrapped `aws` with 40 profiles and three Identity Center logins, in a shell's usual environment.
fn wrapped(sandbox: &Sandbox, verdicts: &mut Verdicts) {
    let reply = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": { "token": "t".repeat(1200), "expirationTimestamp": "2099-01-01T00:00:00Z" },
    });
    let plugin = sandbox.script("aws", &format!("echo '{reply}'"));
    let profile =
        |number| format!("[profile p{number}]\nsso_session = corp\nsso_role_name = Admin\n");
    sandbox.write(".aws/config", (0..40).map(profile).collect::<String>());
    for number in 0..6 {
        sandbox.write(format!(".aws/sso/cache/{number:040}.json"), "s".repeat(3000));
    }
    let in_shell = |line| {
        (0..60).fold(sandbox.cmd(line), |cmd, number| {
            cmd.env(&format!("VAR_{number}"), "v".repeat(40))
        })
    };
    let line = "freshcred-kube -- aws eks get-token --cluster-name prod";
    in_shell(line).run().success();
    let [plain, wrapped] = medians(ROUNDS, [in_shell(LINES[0]), in_shell(line)]);
    note("a wrapped plugin, with six session files", wrapped, " ms");
    verdicts.at_most("  against the plain hit", wrapped / plain, 1.25, "x");
    assert_eq!(plugin.runs(), 1, "these were to be hits");
}

/// A home in which each of [`LINES`] is a hit.
pub(crate) fn warm(programs: &Path, role: &AppRole<'_>, config: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(programs);
    sandbox.config(config);
    sandbox.set_env("VAULT_ADDR", &role.auth.vault.address);
    sandbox.set_env("KUBERNETES_EXEC_INFO", EXEC_INFO);
    sandbox.set_env("KEY", "k".repeat(32));
    sandbox.cmd("freshcred get prod").run().success();
    assert!(!sandbox.cmd("freshcred-vault get").run().stdout.is_empty());
    sandbox
}

/// A config of `count` credentials: a static secret ID, a Vault login that uses it, and secrets at
/// `path` that the login reads. The last is `prod`.
pub(crate) fn config(role: &AppRole<'_>, path: &str, count: usize) -> String {
    let is_kubernetes = path.starts_with("kubernetes/");
    let data = if is_kubernetes { r#"data = { kubernetes_namespace = "default" }"# } else { "" };
    let AppRole { auth, role_id, secret_id, .. } = role;
    let mut config = format!(
        r#"
[helpers]
vault = ["vault"]

[credential.id]
source = "static"
token = "{secret_id}"

[credential.vault]
source = "vault-login"
address = "{}"
ca_file = "{}"
method = "approle"
mount = "{}"
role_id = "{role_id}"
secret_id = {{ credential = "id" }}
"#,
        auth.vault.address,
        auth.vault.ca_file.display(),
        auth.mount,
    );
    for name in (3..count).map(|number| format!("cluster-{number}")).chain(["prod".to_owned()]) {
        config += &format!(
            r#"
[credential.{name}]
source = "vault-secret"
vault = "vault"
path = "{path}"
{data}
"#
        );
    }
    config
}

/// Half of them beside the entry in use, as other identities would be, and half under other names.
pub(crate) fn crowd(sandbox: &Sandbox, count: usize) {
    let entries = sandbox.files("entry");
    for number in 0..count {
        let model = &entries[number / 2 % entries.len()];
        let own = model.parent().expect("a folder");
        let folder = if number % 2 == 0 {
            own.to_owned()
        } else {
            own.with_file_name(format!("other-{number}"))
        };
        let copy = folder.join(format!("{number:032x}.entry"));
        let slot = copy.with_extension("").display().to_string();
        let mut entry = sandbox.read_cached(model);
        entry["slot"] = slot.split_once("/v1/").expect("a file in the cache").1.into();
        fs::create_dir_all(&folder)
            .and_then(|()| fs::copy(model, &copy))
            .and_then(|_| fs::write(&copy, entry.to_string()))
            .expect("a copy");
    }
}
