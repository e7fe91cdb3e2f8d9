//! Files in the current folder that keep an env set from working: `.envrc` and `terraform.tfvars`.

use std::path::Path;

use freshcred_core::{Result, os};

use crate::app::App;
use crate::install::Findings;

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let read = |name: &str| os::read_text(Path::new(name)).ok().flatten().unwrap_or_default();
    let envrc = read(".envrc");
    let mut lines = envrc.lines().filter(|line| !line.trim_start().starts_with('#'));
    let calls = ["freshcred-env", "freshcred env", "freshcred get"];
    if lines.any(|line| calls.iter().any(|call| line.contains(call))) {
        findings.warning(
            "direnv",
            ".envrc exports credentials, and direnv does not run it again when they expire",
            "export only KUBECONFIG, VAULT_ADDR or AWS_PROFILE there, or use `freshcred exec`",
        );
    }

    let sets = app.catalog.names("env").into_iter();
    let sets = sets.filter_map(|name| app.catalog.named("env", name, "env set").ok());
    let names: Vec<_> =
        sets.flat_map(|set| set.items().map(|item| item.key).collect::<Vec<_>>()).collect();
    let values = read("terraform.tfvars");
    for variable in names.iter().filter_map(|name| name.strip_prefix("TF_VAR_")) {
        let mut assignments = values.lines().filter_map(|line| line.split_once('='));
        if assignments.any(|(key, _)| key.trim() == variable) {
            let message =
                format!("terraform.tfvars sets `{variable}`, and wins over TF_VAR_{variable}");
            findings.warning("tfvars", message, "remove it from that file");
        }
        findings.note(
            "tf-var",
            format!("TF_VAR_{variable} is saved in a plan as plain text, even if it is sensitive"),
            "if it is a secret, declare the variable with `ephemeral = true`",
        );
    }
    Ok(())
}
