//! The AWS profiles whose `credential_process` is freshcred.

use std::path::Path;
use std::time::Duration;

use freshcred_core::shell;
use freshcred_core::{Result, os};
use freshcred_sources::aws::{Files, TAKEN_OVER, process_line};

use crate::app::{App, from_user};
use crate::install::{Findings, Level, arguments, checks};

/// With less left than this, botocore runs the process at every use.
const BOTOCORE_MARGIN: Duration = Duration::from_secs(900);

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let files = Files::read(&os::System)?;
    let file = &files.config;
    for (section, settings) in file.value().as_object().into_iter().flatten() {
        let line = settings["credential_process"].as_str().unwrap_or_default();
        let Some((program, name)) = super::parse_process(line) else { continue };
        let (label, before) = (format!("[{section}] in {}", file.path.display()), findings.count());
        if os::find_program(program.as_ref()).is_none() {
            let message = format!("{label} runs {program}, which is not there");
            findings.problem("no-program", message, "give its absolute path: ~ is not expanded");
        }
        if let Some(conflict) = super::overriding_setting(&files, section) {
            findings.problem(
                "hidden",
                format!("{conflict} is used in place of credential_process"),
                "remove it",
            );
        }
        if !settings["aws_access_key_id"].is_null() {
            let message = format!("{label} also has keys, which an SDK may use instead");
            findings.warning("own-keys", message, "remove them");
        }
        if os::is_set("AWS_ACCESS_KEY_ID") {
            let message = "AWS_ACCESS_KEY_ID is set, and wins over AWS_PROFILE";
            findings.warning("keys-in-env", message, "unset it and AWS_SECRET_ACCESS_KEY");
        }
        let rest = match settings
            .as_object()
            .is_some_and(|all| all.keys().any(|key| key.starts_with(TAKEN_OVER)))
        {
            true => " --all".to_owned(),
            false => format!(
                " {} --profile {}",
                shell::native_word(&name),
                shell::native_word(section.trim_start_matches("profile "))
            ),
        };
        let words = process_line::split(line).unwrap_or_default();
        checks::lacks_config(&label, &words, &rest, findings);
        let real = |path: &Path| from_user(path).ok()?.canonicalize().ok();
        let is_elsewhere = arguments::config(&words)
            .is_some_and(|path| real(path) != real(&app.catalog.document.path));
        match app.catalog.credential(&name) {
            _ if is_elsewhere => {}
            Err(_) if !app.catalog.has(&name) => checks::has_left_config(&label, &name, findings),
            Err(error) => findings.error(Level::Problem, "credential", &error.context(&label)),
            Ok(definition) if checks::is_served_below(app, &definition, BOTOCORE_MARGIN) => {
                findings.note(
                    "short-life",
                    format!(
                        "`{name}` can be served with under 15m left, and botocore then runs freshcred at every use"
                    ),
                    "ask its issuer for 1h or more",
                )
            }
            Ok(_) => {}
        }
        if findings.count() == before {
            findings.ok(format!("{label} gets the keys of `{name}`"));
        }
    }
    Ok(())
}
