//! What an empty cache costs.

use std::fs;
use std::path::Path;

use freshcred_testkit::{Sandbox, lab};
use serde_json::json;

use crate::timing::{Verdicts, medians_after, note};

pub(crate) fn run(programs: &Path, verdicts: &mut Verdicts) {
    let vault = lab::vault().expect("the lab's programs are on PATH");
    let (role, path) = (vault.approle(json!({})), vault.kv1(json!({ "token": "t" })));
    let sandbox = Sandbox::new(programs);
    sandbox.config(crate::hit::config(&role, &path, 20));

    let (common, api) = (format!("-fsS --cacert {}", vault.ca_file.display()), &vault.address);
    let login = json!({ "role_id": role.role_id, "secret_id": role.secret_id });
    let curl = format!(
        "curl {common} -d {login} {api}/v1/{} --next {common} -H X-Vault-Token:{} {api}/v1/{path}",
        role.auth.path("login"),
        vault.token(json!({})),
    );
    let empty_the_cache = || drop(fs::remove_dir_all(sandbox.path(".cache")));
    let commands = [&curl, "freshcred get prod"].map(|line| sandbox.cmd(line));
    let [curl, miss] = medians_after(empty_the_cache, 200, commands);
    assert_eq!(role.logins(), 400, "these were to be misses");
    note("curl: a login and a read, over TLS", curl, " ms");
    note("freshcred get, with an empty cache", miss, " ms");
    verdicts.at_most("  against curl", miss / curl, 1.5, "x");
}
