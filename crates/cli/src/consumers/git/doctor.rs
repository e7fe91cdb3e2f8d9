//! git's helpers for each host.

use freshcred_core::{Result, os};

use super::github;
use super::settings::{self, HelperSettings};
use crate::app::App;
use crate::install::{Findings, arguments, checks};

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let logins = super::logins(&app.catalog)?;
    if logins.is_empty() {
        return Ok(());
    }
    let all = HelperSettings::read(&[], app.engine.timeout())?;
    for url in logins.iter().flat_map(super::urls) {
        let helpers = all.of_host(&url);
        // `setup` leaves a section where it is, so running it again would not help.
        let reorder = all.wired_in(&url).map(|file| {
            format!(
                "move [credential \"{url}\"] to the end of {file}, \
                 and remove any `helper` in the repository's own config"
            )
        });
        let Some(own) = helpers.iter().find(|helper| settings::is_ours(&helper.value)) else {
            let message = format!("git does not ask freshcred for {url}");
            match reorder {
                Some(fix) => findings.problem("not-wired", message, fix),
                None => findings.not_wired(true, message, ""),
            }
            continue;
        };
        let words = arguments::split(own.value.trim_start_matches('!'));
        let program = words.first().filter(|path| *path != "freshcred");
        let program = program.map_or(settings::PROGRAM, String::as_str);
        if checks::lacks_config(&format!("the helper for {url}"), &words, "", findings) {
            continue;
        }
        if os::find_program(program.as_ref()).is_none() {
            let message = format!("git runs {program}, which is not there");
            findings.problem("no-program", message, "run `freshcred setup git`");
        } else if let Some(other) = helpers.iter().find(|helper| helper.value != own.value) {
            // Only its file is named: a helper can be a line of shell with a password in it.
            let message = format!(
                "a helper in {} is asked for {url} too, and may store a token, so git before 2.46 gets no login",
                other.file
            );
            let fix = reorder.as_deref().unwrap_or("run `freshcred setup git`");
            findings.warning("other-helper", message, fix);
        } else {
            findings.ok(format!("git asks freshcred for {url}"));
        }
    }
    for url in logins.iter().filter(|login| github::needs_path(login)).flat_map(super::urls) {
        let is_wired = all.of_host(&url).iter().any(|helper| settings::is_ours(&helper.value));
        if is_wired && !all.sends_path(&url) {
            let message = format!("git does not tell freshcred the owner of a remote on {url}");
            let fix = "run `freshcred setup git`, and remove any later `useHttpPath = false`";
            findings.problem("no-path", message, fix);
        }
    }
    Ok(())
}
