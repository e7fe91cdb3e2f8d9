//! docker's helper for each registry. A pull goes on with no login if the helper fails.

use freshcred_core::{Result, os};
use freshcred_protocols::docker;

use super::findings::Findings;
use crate::app::App;
use crate::helpers::Helpers;
use crate::wiring::{self, DOCKER_HELPER};

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    super::last_error("docker", findings);
    let (helpers, file) = (Helpers::read(&app.catalog)?, wiring::docker_file()?);
    let (path, settings) = (file.path.display(), file.value());
    let mut is_used = false;
    for account in helpers.docker_accounts()? {
        let (host, named) =
            (&account.host, &settings["credHelpers"][docker::server(&account.host)]);
        if named == "freshcred" || (named.is_null() && settings["credsStore"] == "freshcred") {
            findings.ok(format!("docker asks freshcred for {host}"));
            is_used = true;
        } else {
            let force = if named.is_null() { "" } else { " --force" };
            findings.unwired(true, format!("{path} does not name freshcred for {host}"), force);
        }
    }
    for (server, helper) in settings["credHelpers"].as_object().into_iter().flatten() {
        if helper == "freshcred" && helpers.docker(server)?.is_none() {
            let message = format!("{path} names freshcred for {server}, which has no login");
            findings.warning("no-login", message, "add it to [helpers.docker], or remove it there");
        }
    }
    if is_used && os::find_program(DOCKER_HELPER.as_ref()).is_none() {
        let message = format!("{DOCKER_HELPER} is not on PATH, the only place where docker looks");
        findings.problem("no-program", message, "add its folder to PATH");
    }
    Ok(())
}
