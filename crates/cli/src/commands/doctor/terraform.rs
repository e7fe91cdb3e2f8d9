//! The credentials helper of Terraform and OpenTofu, which ignore one that is broken.

use std::time::Duration;

use freshcred_core::{Result, os};
use freshcred_protocols::terraform;

use super::findings::Findings;
use crate::app::App;
use crate::dotfile::Dotfile;
use crate::helpers::Helpers;
use crate::wiring::terraform::{BLOCK, CliConfig, DROP_IN, HELPER, NAME, drop_ins};

/// A modest run.
const RUN: Duration = Duration::from_secs(600);

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    super::last_error("terraform", findings);
    let config = CliConfig::open()?;
    let hosts = Helpers::read(&app.catalog)?.terraform_hosts()?;
    let (own, others): (Vec<_>, Vec<_>) =
        config.helpers().into_iter().partition(|(name, _)| name == NAME);
    let force = if others.is_empty() { "" } else { " --force" };
    let Some(file) = own.first().map(|(_, index)| &config.files[*index]) else {
        let message = match config.is_named {
            true => format!(
                "TF_CLI_CONFIG_FILE hides every other file, and {} has no {BLOCK} \"{NAME}\"",
                config.files[0].path.display()
            ),
            false => format!("the CLI config has no {BLOCK} \"{NAME}\""),
        };
        findings.unwired(!hosts.is_empty(), message, force);
        return Ok(());
    };
    for (name, index) in &others {
        let message =
            format!("{} has a second {BLOCK}, `{name}`", config.files[*index].path.display());
        findings.problem("two-helpers", message, "run `freshcred setup terraform --force`");
    }
    match config.installed() {
        Some(_) => findings.ok(format!("{} names the helper", file.path.display())),
        None => findings.problem(
            "no-program",
            format!("{HELPER} is not in {}, and PATH is not searched", config.plugins().display()),
            "run `freshcred setup terraform`",
        ),
    }
    let is_called = |file: &Dotfile, name| file.exists() && file.path.ends_with(name);
    if own.len() == 1
        && is_called(file, ".terraformrc")
        && config.files.iter().any(|file| is_called(file, ".tofurc"))
    {
        let fix = format!("move the block to {}", config.folder.join(DROP_IN).display());
        findings.warning(
            "tofurc",
            "OpenTofu reads ~/.tofurc, and not the helper in ~/.terraformrc",
            fix,
        );
    }
    let tofu = os::absolute_var("XDG_CONFIG_HOME").map(|folder| folder.join("opentofu"));
    for path in tofu.iter().filter(|_| config.folder.exists()).flat_map(|own| drop_ins(own)) {
        let (path, folder) = (path.display(), config.folder.display());
        let message = format!("OpenTofu does not read {path} while {folder} exists");
        findings.warning("tofu-folder", message, "move the file there");
    }
    if hosts.is_empty() {
        let fix = "under [helpers] in the config, add terraform.\"HOST\" = \"NAME\"";
        findings.warning("no-hosts", "the helper serves no host", fix);
    }

    for (host, value) in &hosts {
        // Terraform reads the name loosely, and takes an empty value too.
        let names = os::vars().filter_map(|(name, _)| name.into_string().ok());
        let is_for_host = |name: &String| {
            let own =
                name.strip_prefix("TF_TOKEN_").map(|own| own.replace("__", "-").replace('_', "."));
            own.and_then(|own| terraform::host(&own)).as_ref() == Some(host)
        };
        for name in names.filter(is_for_host) {
            let message = format!("{name} hides the helper for {host}, even if it is empty");
            findings.problem("hidden", message, format!("unset {name}"));
        }
        for file in &config.files {
            let mut stored = file.value()["credentials"].as_object().into_iter().flatten();
            if stored.any(|(own, _)| terraform::host(own).as_ref() == Some(host)) {
                let message =
                    format!("a token in {} hides the helper for {host}", file.path.display());
                findings.problem(
                    "stored-token",
                    message,
                    format!("remove it, or run `terraform logout {host}`"),
                );
            }
        }
        for definition in value.credentials().filter(|own| super::runs_low(app, own, RUN)) {
            let message = format!(
                "`{}` is served with under 10m left, and must last a whole run",
                definition.name
            );
            findings.note("short-life", message, "give it a `min_ttl` that covers one");
        }
    }
    Ok(())
}
