//! What a consumer pays when the credential is in the cache.

use std::fs;
use std::path::Path;

use freshcred_testkit::Sandbox;
use freshcred_testkit::lab::{self, AppRole};
use serde_json::json;

use crate::timing::{Verdicts, medians, note, peak_memory};

const ROUNDS: usize = 1000;
const EXEC_INFO: &str = r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false}}"#;

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let (vault, cluster) = lab::cluster().expect("the lab's programs are on PATH");
    let (role, creds) = (vault.approle(json!({})), cluster.existing_account_creds());
    let [plain, crowded, large] = [20, 20, 1000].map(|count| {
        let mut sandbox = Sandbox::new(programs);
        sandbox.config(config(&role, &creds, count));
        sandbox.set_env("VAULT_ADDR", &vault.address);
        sandbox.set_env("KUBERNETES_EXEC_INFO", EXEC_INFO);
        sandbox.cmd("freshcred get prod").run().success();
        assert!(!sandbox.cmd("freshcred-vault get").run().stdout.is_empty());
        sandbox
    });
    crowd(&crowded);
    plain.write("token", "token");
    plain.write("flock.sh", "exec 9>lock\nflock 9\ncat token\n");

    let logins = role.logins();
    for line in ["freshcred-kube prod", "freshcred-vault get", "freshcred get prod"] {
        let commands = [
            plain.cmd("empty"),
            plain.cmd("bash flock.sh"),
            plain.cmd(line),
            crowded.cmd(line),
            large.cmd(line),
        ];
        let [empty, flock, hit, among_many, in_large] =
            medians(ROUNDS, commands.map(|command| command.into_inner()));
        note("an empty Rust program", empty, " ms");
        note("the flock script", flock, " ms");
        note(line, hit, " ms");
        verdicts.at_most("  against the empty program", hit / empty, 1.5, "x");
        verdicts.at_most("  against the flock script", hit / flock, 1.0, "x");
        verdicts.at_most(
            "  10,000 other entries, against the plain hit",
            among_many / hit,
            1.1,
            "x",
        );
        verdicts.at_most(
            "  1,000 credentials, against the empty program",
            in_large / empty,
            8.0,
            "x",
        );
        verdicts.at_most("  peak memory", peak_memory(&plain.cmd(line).into_inner()), 5.0, " MiB");
    }
    assert_eq!(role.logins(), logins, "these were to be hits");
}

/// kube and `get` serve a lease of a login; the Vault helper, a login with another credential's secret.
pub(crate) fn config(role: &AppRole<'_>, creds: &str, count: usize) -> String {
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
path = "{creds}"
data = {{ kubernetes_namespace = "default" }}
"#
        );
    }
    config
}

/// Half of them beside the entry in use, as other identities would be, and half under other names.
fn crowd(sandbox: &Sandbox) {
    let entries = sandbox.files("entry");
    for number in 0..10_000 {
        let model = &entries[number / 2 % entries.len()];
        let own = model.parent().expect("a folder");
        let folder = if number % 2 == 0 {
            own.to_owned()
        } else {
            own.with_file_name(format!("other-{number}"))
        };
        fs::create_dir_all(&folder)
            .and_then(|()| fs::copy(model, folder.join(format!("{number:032x}.entry"))))
            .expect("a copy");
    }
}
