//! The kubeconfigs. kubectl says nothing when it skips a plugin.

use std::path::Path;
use std::time::Duration;

use freshcred_core::shell;
use freshcred_core::{Result, Storing, os};
use freshcred_dotfile::{Dotfile, KeyPath};
use serde_json::Value;

use super::kubeconfig::{self, Kubeconfigs, PLUGIN, V1, V1BETA1};
use super::server::Mismatch;
use super::{kuberc, wrap};
use crate::app::App;
use crate::consumers::consumer::is_of_run;
use crate::install::{Findings, Level, arguments, checks};

/// How long before its expiry the Python client takes a token for expired.
const PYTHON_MARGIN: Duration = Duration::from_secs(300);

struct KubeUser<'a> {
    file: &'a Dotfile,
    name: &'a str,
    settings: &'a Value,
    exec: &'a Value,
    /// The clusters that contexts join to it.
    clusters: &'a [&'a str],
    /// Names it in a message.
    label: String,
}

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let files = Kubeconfigs::open(None)?;
    let (clusters_by_user, mut commands) = (files.clusters_by_user(), Vec::new());
    let with_large_ca = files.users_with_too_large_ca();
    for file in &files.0 {
        for (name, settings) in kubeconfig::entries(file, "users") {
            let label = format!("the user `{name}` in {}", file.path.display());
            let clusters = clusters_by_user.get(name).map_or(&[][..], Vec::as_slice);
            let user = KubeUser { file, name, settings, exec: &settings["exec"], clusters, label };
            let Some(command) = user.exec["command"].as_str() else { continue };
            let path = kubeconfig::command_path(file, command);
            if kubeconfig::is_ours(user.exec) {
                let before = findings.count();
                user.check_entry(&path, findings);
                if with_large_ca.contains(name) && user.exec["provideClusterInfo"] == true {
                    let message = format!(
                        "the CA of {} is too large for kubectl to run a plugin",
                        user.label
                    );
                    findings.problem("large-ca", message, "give its cluster only its own CA");
                }
                // A run serves that credential, and a borrower has no config.
                if !is_of_run(file) {
                    user.check_call(app, &files, findings);
                }
                user.check_use(&files, findings);
                if findings.count() == before {
                    findings.ok(format!("{} runs {PLUGIN}", user.label));
                }
                commands.push(path);
            } else {
                user.check_other(&path, findings);
            }
        }
    }
    if commands.is_empty() {
        findings.not_wired(false, format!("no user of the kubeconfig runs {PLUGIN}"), " NAME");
        return Ok(());
    }
    kuberc::check(&commands, findings)
}

impl KubeUser<'_> {
    /// The arguments with which `setup kube` repairs this entry.
    fn setup_flags(&self) -> String {
        match kubeconfig::call(self.exec).and_then(|call| call.name) {
            Some(name) if name == self.name => format!(" {}", shell::native_word(&name)),
            Some(name) => {
                format!(" {} --user {}", shell::native_word(&name), shell::native_word(self.name))
            }
            None => " --wrap".to_owned(),
        }
    }

    fn check_entry(&self, command: &Path, findings: &mut Findings) {
        let Self { label, exec, .. } = self;
        for conflict in kubeconfig::conflicts(self.settings) {
            let message = format!("{label} also has `{conflict}`, so kubectl skips the plugin");
            findings.problem("hidden", message, format!("remove `{conflict}`"));
        }
        if os::find_program(command).is_none() {
            let message = format!("{label} runs {}, which is not there", command.display());
            let fix = format!(
                "run {}, or give the plugin's absolute path: kubectl expands neither ~ nor variables",
                findings.setup(&self.setup_flags())
            );
            findings.problem("no-program", message, fix);
        }
        match (exec["apiVersion"].as_str(), exec["interactiveMode"].as_str()) {
            (Some(V1), None) => findings.problem(
                "interactive-mode",
                format!("{label} has no interactiveMode, which v1 needs"),
                "add `interactiveMode: IfAvailable`",
            ),
            (Some(V1 | V1BETA1), Some("Always")) => findings.warning(
                "interactive-mode",
                format!("{label} has `interactiveMode: Always`, and so fails with no terminal"),
                "use IfAvailable",
            ),
            (Some(V1 | V1BETA1), _) => {}
            _ => findings.problem(
                "api-version",
                format!("{label} has an apiVersion that kubectl refuses"),
                format!("use {V1}"),
            ),
        }
        if exec["provideClusterInfo"] != true {
            let message = format!(
                "{label} does not tell freshcred its cluster, so any server gets the credential, and a rejected one may not be replaced"
            );
            findings.warning("cluster-info", message, "add `provideClusterInfo: true`");
        }
        for variable in exec["env"].as_array().into_iter().flatten() {
            let [name, value] = ["name", "value"].map(|key| variable[key].as_str().unwrap_or(""));
            if value.starts_with('$')
                || (value.starts_with("~/") && !name.starts_with("FRESHCRED_"))
            {
                let message = format!("{label} sets {name} with a $ or a ~, which is not expanded");
                findings.warning("not-expanded", message, "write the full value");
            }
        }
    }

    fn check_call(&self, app: &App, files: &Kubeconfigs, findings: &mut Findings) {
        let label = &self.label;
        let Some(call) = kubeconfig::call(self.exec) else {
            let message = format!("{label} has args that {PLUGIN} does not take");
            return findings.problem("arguments", message, "write [NAME] or [--, COMMAND, …]");
        };
        let words = arguments::of(&self.exec["args"]).unwrap_or_default();
        if checks::lacks_config(label, &words, &self.setup_flags(), findings) {
            return;
        }
        let mut variables = self.exec["env"].as_array().into_iter().flatten();
        let named = variables.find(|variable| variable["name"] == "FRESHCRED_CONFIG");
        let config = call.options.common.config.or_else(|| Some(named?["value"].as_str()?.into()));
        if let Some(path) = config.as_deref().and_then(arguments::missing) {
            let message = format!(
                "{label} sets FRESHCRED_CONFIG to {}, which does not exist",
                path.display()
            );
            return findings.problem("no-config", message, "correct or remove it");
        }
        let Some(name) = call.name else {
            let program = call.command.first().map_or("", String::as_str);
            if os::find_program(Path::new(program)).is_none() {
                let message = format!("{label} wraps {program}, which is not there");
                findings.problem("no-program", message, "install it, or give its absolute path");
            }
            return;
        };
        if checks::has_other_config(app, label, config.as_deref(), findings) {
            return;
        }
        let definition = match app.catalog.credential(&name) {
            Ok(definition) => definition,
            Err(_) if !app.catalog.has(&name) => {
                return checks::has_left_config(label, &name, findings);
            }
            Err(error) => {
                return findings.mistake("credential", &error.context(label));
            }
        };
        for cluster in self.clusters {
            let server = &files.get(&KeyPath::named("clusters", cluster))["cluster"]["server"];
            if let Some(server) = server.as_str()
                && let Ok(Some(mismatch)) =
                    Mismatch::find(&app.catalog, &name, server, &call.same_cluster)
            {
                findings.error(Level::Problem, "other-cluster", &mismatch.error().context(label));
            }
        }
        if definition.source.storing() == Storing::Personal
            && self.exec["interactiveMode"] == "Never"
        {
            let message =
                format!("{label} has `interactiveMode: Never`, so it cannot start a login");
            findings.warning("interactive-mode", message, "use IfAvailable");
        }
        if checks::is_served_below(app, &definition, PYTHON_MARGIN) {
            let message = format!(
                "`{name}` can be served with under 5m left, and the Python client then runs the plugin for every request"
            );
            let fix =
                "if you use that client, have the issuer grant a life of 20m or more, if it can";
            findings.note("short-life", message, fix);
        }
    }

    fn check_use(&self, files: &Kubeconfigs, findings: &mut Findings) {
        let (label, place) = (&self.label, KeyPath::named("users", self.name));
        let first = files.0.iter().find(|file| !file.get(&place).is_null());
        if let Some(first) = first.filter(|first| first.get(&place) != self.file.get(&place)) {
            let message = format!("{label} is hidden by one in {}", first.path.display());
            findings.problem("shadowed", message, "rename one, or change the order of KUBECONFIG");
        }
        if self.clusters.is_empty() {
            let fix = "run `freshcred setup kube NAME` with --server or --cluster";
            findings.note("unused", format!("no context uses {label}"), fix);
        }
        for cluster in self.clusters {
            let server = &files.get(&KeyPath::named("clusters", cluster))["cluster"]["server"];
            if server.as_str().is_some_and(|server| server.to_lowercase().starts_with("http://")) {
                let message =
                    format!("the cluster `{cluster}` is plain http, so kubectl skips the plugin");
                findings.problem("plain-http", message, "use its https address");
            }
        }
    }

    /// Somebody else's plugin, or a script around this one.
    fn check_other(&self, command: &Path, findings: &mut Findings) {
        let label = &self.label;
        let script = os::find_program(command).and_then(|path| os::read_text(&path).ok()?);
        let script = script.filter(|text| text.starts_with("#!")).unwrap_or_default();
        let mut calls = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = arguments::of(&self.exec["args"]).unwrap_or_default();
        let is_unseen = wrap::why_logout_is_unseen(&command.to_string_lossy(), &words).is_some();
        let user = format!(" --user={}", shell::native_word(self.name));
        match calls.rfind(|line| line.contains(PLUGIN)) {
            Some(line) if line.split_whitespace().any(|word| word == "exec") => {}
            Some(_) => findings.warning(
                "wrapper-script",
                format!("{label} runs {PLUGIN} from a script, so a rejected token is not noticed"),
                format!("put `exec` before it in {}", command.display()),
            ),
            None => findings.note(
                "not-cached",
                format!("{label} runs {} for every command, with no cache", command.display()),
                format!("run `freshcred setup kube --wrap{}`", if is_unseen { &user } else { "" }),
            ),
        }
    }
}
