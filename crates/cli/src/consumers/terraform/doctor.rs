//! The credentials helper of Terraform and OpenTofu, which ignore one that is broken.

use std::time::Duration;

use clap::Parser as _;
use freshcred_core::Result;
use freshcred_dotfile::Dotfile;
use freshcred_protocols::normalize_host;

use super::cli_config::{BLOCK, BLOCK_NAME, CliConfig, DROP_IN, HELPER, tofu_drop_ins};
use super::helper::TerraformHelper;
use crate::app::App;
use crate::consumers::last_error;
use crate::install::{Findings, arguments, checks};

/// How long a small `terraform apply` takes.
const TYPICAL_RUN: Duration = Duration::from_secs(600);

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    last_error::check("terraform", findings);
    let config = CliConfig::open()?;
    let hosts = super::hosts(&app.catalog)?;
    let (own, others): (Vec<_>, Vec<_>) =
        config.helpers().into_iter().partition(|(name, _)| name == BLOCK_NAME);
    let force = if others.is_empty() { "" } else { " --force" };
    let Some(file) = own.first().map(|(_, index)| &config.files[*index]) else {
        let message = if config.is_named {
            format!(
                "TF_CLI_CONFIG_FILE is set, so only {} is read, and it has no {BLOCK} \"{BLOCK_NAME}\"",
                config.files[0].path.display()
            )
        } else {
            format!("the CLI config has no {BLOCK} \"{BLOCK_NAME}\"")
        };
        findings.not_wired(!hosts.is_empty(), message, force);
        return Ok(());
    };
    for (name, index) in &others {
        let message =
            format!("{} has a second {BLOCK}, `{name}`", config.files[*index].path.display());
        findings.problem("two-helpers", message, "run `freshcred setup terraform --force`");
    }
    let before = findings.count();
    check_arguments(app, file, findings);
    match config.installed() {
        Some(_) if findings.count() > before => {}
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
        let message = "OpenTofu reads ~/.tofurc, and not the helper in ~/.terraformrc";
        findings.warning("tofurc", message, fix);
    }
    let hidden = if config.folder.exists() { tofu_drop_ins() } else { Vec::new() };
    for path in hidden {
        let (path, folder) = (path.display(), config.folder.display());
        let message = format!("OpenTofu does not read {path} while {folder} exists");
        findings.warning("tofu-folder", message, format!("move the file into {folder}"));
    }
    if hosts.is_empty() {
        let fix = "under [helpers] in the config, add terraform.\"HOST\" = \"NAME\"";
        findings.warning("no-hosts", "the helper serves no host", fix);
    }

    for (host, value) in &hosts {
        // Terraform reads the name loosely, and takes an empty value too.
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_for_host = |name: &String| {
            let own =
                name.strip_prefix("TF_TOKEN_").map(|own| own.replace("__", "-").replace('_', "."));
            own.and_then(|own| normalize_host(&own)).as_ref() == Some(host)
        };
        for name in names.filter(is_for_host) {
            let message = format!("{name} hides the helper for {host}, even if it is empty");
            findings.problem("hidden", message, format!("unset {name}"));
        }
        for file in &config.files {
            let mut stored = file.value()["credentials"].as_object().into_iter().flatten();
            if stored.any(|(own, _)| normalize_host(own).as_ref() == Some(host)) {
                let message =
                    format!("a token in {} hides the helper for {host}", file.path.display());
                let fix = format!("remove it, or run `terraform logout {host}`");
                findings.problem("stored-token", message, fix);
            }
        }
        for definition in
            value.credentials().filter(|own| checks::is_served_below(app, own, TYPICAL_RUN))
        {
            let message = format!(
                "`{}` can be served with under 10m left, which may not last for a whole Terraform run",
                definition.name
            );
            findings.note("short-life", message, "set its `min_ttl` to the length of a run");
        }
    }
    Ok(())
}

fn check_arguments(app: &App, file: &Dotfile, findings: &mut Findings) {
    let label = format!("the helper's block in {}", file.path.display());
    let words = arguments::of(&file.value()[BLOCK][BLOCK_NAME]["args"]);
    let call = words.as_ref().and_then(|words| {
        let line = [HELPER].into_iter().chain(words.iter().map(String::as_str));
        TerraformHelper::try_parse_from(line.chain(["get", "HOST"])).ok()
    });
    let Some((words, call)) = words.zip(call) else {
        let message = format!("{label} has args that {HELPER} does not take");
        return findings.problem("arguments", message, format!("see `{HELPER} --help`"));
    };
    if !checks::lacks_config(&label, &words, "", findings) {
        checks::has_other_config(app, &label, call.options.common.config.as_deref(), findings);
    }
}
