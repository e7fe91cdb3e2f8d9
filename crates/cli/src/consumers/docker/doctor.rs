//! docker's helper for each registry. A pull goes on with no login if the helper fails.

use std::collections::BTreeSet;

use freshcred_core::{Result, os};
use freshcred_protocols::docker;

use super::helper::DockerHelper;
use crate::app::{App, Binary as _};
use crate::consumers::last_error;
use crate::install::Findings;

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    last_error::check("docker", findings);
    let (logins, file) = (super::logins(&app.catalog)?, super::settings_file()?);
    let (path, settings) = (file.path.display(), file.value());
    let in_variable = os::var("DOCKER_AUTH_CONFIG")?.unwrap_or_default();
    let in_variable: serde_json::Value = serde_json::from_str(&in_variable).unwrap_or_default();
    let mut is_used = false;
    let [helpers, store] =
        ["credHelpers", "credsStore"].map(|key| &settings[super::spelled(&file, key)]);
    for host in logins.iter().flat_map(super::servers) {
        let named = &helpers[&host];
        if in_variable["auths"].get(&host).is_some() {
            let message =
                format!("DOCKER_AUTH_CONFIG has a login for {host}, and docker takes that one");
            findings.warning("login-in-env", message, "remove the host from that variable");
        } else if named == "freshcred" || (named.is_null() && store == "freshcred") {
            findings.ok(format!("docker asks freshcred for {host}"));
            is_used = true;
        } else {
            let force = if named.is_null() { "" } else { " --force" };
            findings.not_wired(true, format!("{path} does not name freshcred for {host}"), force);
        }
    }
    let hosts: BTreeSet<_> = logins.iter().map(|login| &login.host).collect();
    for (server, helper) in helpers.as_object().into_iter().flatten() {
        if helper == "freshcred" && docker::host(server).is_none_or(|host| !hosts.contains(&host)) {
            let message = format!("{path} names freshcred for {server}, which has no login");
            findings.warning(
                "no-login",
                message,
                "add it to [helpers.docker], or run `freshcred setup --all`; if you wrote that line, remove it",
            );
        }
    }
    let program = DockerHelper::NAME;
    if is_used && os::find_program(program.as_ref()).is_none() {
        let message = format!("{program} is not on PATH, the only place where docker looks");
        findings.problem("no-program", message, "add its folder to PATH");
    }
    Ok(())
}
