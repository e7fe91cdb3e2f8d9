//! `--confine`: `lend` outside, and `borrow` inside a sandbox.

mod secrets;

use std::ffi::OsString;
use std::path::PathBuf;

use freshcred_core::config::Catalog;
use freshcred_core::os::{self, Exit};
use freshcred_core::{Error, Result, Value, text};
use freshcred_net::proxy::Allowed;
use freshcred_run::Plan;
use freshcred_run::confine::{self, Sandbox};
use freshcred_run::lend::{Borrower, Place, Terms};
use freshcred_sources::REGISTRY;
use freshcred_sources::aws::domains_of;

use super::child::{Child, Role};
use super::lend::lent_to;
use super::{Exec, begin};
use crate::app::{App, Inputs, Output};
use crate::install::paths;
use crate::sets::EnvSet;
use crate::sets::confine::Confine;

/// The variables that name the server for a credential in other variables.
const SERVER_VARIABLES: [&str; 4] = ["AWS_ENDPOINT_URL*", "BAO_ADDR", "KUBE_HOST", "VAULT_ADDR"];

/// The variables with paths that freshcred itself may read. A program that it runs may read any.
const OBEYED_VARIABLES: &str = "AWS_* AZURE_* BAO_* CLOUDSDK_* GOOGLE_* LD_* SSL_CERT_* VAULT_*";

pub(super) struct Confined {
    sandbox: Sandbox,
    allowed: Allowed,
}

impl Confined {
    /// Fails before anything is obtained if the sandbox would not keep the person's secrets.
    pub(super) fn plan(
        exec: &Exec,
        inputs: &Inputs,
        catalog: &Catalog,
        set: &EnvSet,
    ) -> Result<Self> {
        if !exec.files.is_empty() {
            return Err(Error::usage(
                "a confined command cannot have a file set, since that is written outside",
            )
            .hint("use values with `as_file` in its env set"));
        }
        let usual = Confine::default();
        let Confine { settings, hosts } = set.confine.as_ref().unwrap_or(&usual);
        let lent = set.credentials().chain(&set.on_approval).flat_map(|one| one.with_ancestors());
        let mut values = lent.flat_map(|one| &one.values).chain(set.values());
        let runs_program = values.any(|value| matches!(value.undecoded(), Value::Command { .. }));
        let is_obeyed = |name: &str| match runs_program {
            true => !(REGISTRY.is_ignored_variable)(name),
            false => OBEYED_VARIABLES.split(' ').any(|pattern| text::glob(pattern, name)),
        };
        let sandbox = Sandbox::plan(settings, &|| secrets::find(inputs, catalog, set), &is_obeyed)?;

        let (mut allowed, mut hosts) = (Allowed::default(), hosts.clone());
        let text_of = |value: &Value| match value {
            Value::Text(text) => Some(text.expose().to_owned()),
            _ => None,
        };
        if set.variables.contains_key(&"AWS_SECRET_ACCESS_KEY".into()) {
            let region = set.variables.get(&"AWS_REGION".into()).and_then(text_of);
            hosts.extend(domains_of(region.as_deref()).split(' ').map(str::to_owned));
        }
        hosts.retain(|host| allowed.add(host));
        for (name, value) in &set.variables {
            if SERVER_VARIABLES.iter().any(|pattern| text::glob(pattern, name)) {
                text_of(value).inspect(|url| allowed.add_server_of(url, None));
            }
        }
        Ok(Self { sandbox, allowed })
    }

    pub(super) fn run(self, exec: &Exec, app: App, plan: Plan, terms: Terms) -> Result<Output> {
        let Self { sandbox, allowed } = self;
        let mut programs = vec![("freshcred", std::env::current_exe().unwrap_or_default())];
        programs.extend(
            paths::program("freshcred-kube")
                .ok()
                .map(|path| ("freshcred-kube", PathBuf::from(path))),
        );
        let mut arguments = Vec::from(["borrow", "--"].map(OsString::from));
        arguments.extend(exec.command.iter().filter(|_| !exec.is_shell).cloned());
        let who =
            format!("`{}` in {}", exec.command[0].display(), sandbox.leave_folder()?.display());

        let (run, watch) = begin(app, true)?;
        sandbox.register_with(&run);
        let place = Place::of(&run, None)?;
        let mut command = sandbox.command(&place.path, &programs, &arguments)?;
        os::raise_file_limit(Some(&mut command));
        let terms = Terms { socket: Some(place), allowed, ..terms };
        let mut child = Child::new(command, Role::Sandbox, watch);
        let plan = lent_to(plan, terms, Borrower::Confined, &who, &run);
        let exit = freshcred_run::supervise(&run, plan, &mut child)?;
        drop((child, sandbox));
        os::sandbox::take_terminal_back();
        if exit == Exit::Code(1) && !run.has_had_borrower() {
            return Err(confine::explain_failure());
        }
        Ok(Output::exit(exit.code()))
    }
}
