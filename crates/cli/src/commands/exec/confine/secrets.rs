//! Where the secrets of a whole config are, so that a sandbox can be kept from them.

use std::path::{Path, PathBuf};

use freshcred_core::config::Catalog;
use freshcred_core::{Program, Result, Value, expand_home, os};
use freshcred_run::confine::{Protected, Secrets, Threat};
use freshcred_sources::command::plugins::Plugin;

use crate::app::{Inputs, config};
use crate::consumers::{CLIENTS, hosts};
use crate::sets::EnvSet;

/// `lent` are the sets that the command gets.
pub(super) fn find(inputs: &Inputs, catalog: &Catalog, lent: &EnvSet) -> Result<Secrets> {
    let mut found = Found::default();
    found.add_own_files(inputs, catalog)?;
    found.add_credentials(catalog);
    found.add_sets(catalog, lent);
    for (section, what) in [("helpers", "an input of [helpers]"), ("cache", "the cache's key")] {
        let table = catalog.root().get(section).and_then(|item| item.table().ok());
        for value in table.iter().flat_map(|table| table.all_inputs()) {
            if let Value::Env { name, .. } = &value {
                found.0.variables.insert(name.clone());
            }
            found.add_value(&value, what, Threat::Reading);
        }
    }
    let of_clients = CLIENTS.iter().flat_map(|clients| clients.all_replaced());
    found.0.possible_variables.extend(of_clients.map(|name| name.to_string()));
    Ok(found.0)
}

#[derive(Default)]
struct Found(Secrets);

impl Found {
    fn add_own_files(&mut self, inputs: &Inputs, catalog: &Catalog) -> Result<()> {
        self.add(os::home(), "your whole home folder", Threat::ReadingAll);
        self.add(["/proc".into()], "every process", Threat::Reading);
        let caches = [inputs.cache_dir(catalog)?, freshcred_core::cache::default_folder()];
        self.add(caches.into_iter().flatten(), "the cache", Threat::Reading);
        self.add(os::state_folder(), "the cache's key", Threat::Reading);
        let for_runs = os::runtime_folders().into_iter().chain(os::run_folders());
        self.add(for_runs, "the files of other runs", Threat::Reading);
        let configs = inputs.document.files().into_iter().map(|file| file.path);
        self.add(configs.chain(config::usual_paths()), "the config", Threat::Reading);
        let searched = inputs.document.searched_folders();
        self.add(searched, "a folder that `include` searches", Threat::Changing);
        Ok(())
    }

    fn add_credentials(&mut self, catalog: &Catalog) {
        let mut has_aws = false;
        for name in catalog.names("credential") {
            let what = format!("an input of `{name}`");
            let Ok(named) = catalog.credential(name) else {
                // It has a mistake, so nothing tells which of its settings are secret.
                if let Ok(table) = catalog.named("credential", name, "credential") {
                    let values = table.all_inputs();
                    values.iter().for_each(|value| self.add_value(value, &what, Threat::Reading));
                    self.add(table.all_files(), &what, Threat::ReadingOwn);
                }
                continue;
            };
            let is_own = |one: &&freshcred_core::Definition| one.is_implied || one.name == name;
            for definition in named.with_ancestors().into_iter().filter(is_own) {
                has_aws |= definition.kind == "aws";
                self.0.variables.extend(definition.secret_variables().map(str::to_owned));
                let mut others = definition.paths.clone();
                for value in &definition.values {
                    self.add_value(value, &what, Threat::Reading);
                    // A program may be seen.
                    if let Value::Command { program, .. } = value {
                        others.retain(|path| *path != program.name);
                    }
                }
                self.add(others, &what, Threat::ReadingOwn);
            }
        }
        if has_aws {
            self.add_login_files(&Program { name: "aws".into(), ..Program::default() });
        }
    }

    fn add_sets(&mut self, catalog: &Catalog, lent: &EnvSet) {
        let given = Vec::from_iter(lent.variables.values().chain(lent.files.values()));
        for section in ["env", "files"] {
            for name in catalog.names(section) {
                let Ok(table) = catalog.named(section, name, "set") else { continue };
                let what = format!("an input of [{section}.{name}]");
                for value in table.all_inputs() {
                    let is_given = given.iter().any(|one| one.contains(&value));
                    let threat = if is_given { Threat::Changing } else { Threat::ReadingOwn };
                    self.add_value(&value, &what, threat);
                }
                if section == "files" {
                    let folder = table.get("dir").and_then(|item| item.path().ok());
                    self.add(folder, &format!("the folder of [files.{name}]"), Threat::Reading);
                } else if let Ok(set) = EnvSet::read(catalog, &[name.to_owned()]) {
                    let of_hosts =
                        hosts::secret_variables(&set.refreshing.hosts.unwrap_or_default());
                    self.0.variables.extend(of_hosts.into_iter().map(|(name, _)| name));
                }
            }
        }
    }

    /// Adds the variable or the file that a value reads, or what it runs.
    fn add_value(&mut self, value: &Value, what: &str, for_file: Threat) {
        match value.undecoded() {
            Value::Env { name, .. } => _ = self.0.possible_variables.insert(name.clone()),
            Value::File { path, .. } => self.add([path.clone()], what, for_file),
            Value::Command { program, .. } => {
                self.add(paths_named_by(program), what, Threat::Changing);
                self.add_login_files(program);
            }
            _ => {}
        }
    }

    fn add_login_files(&mut self, program: &Program) {
        let plugin = Plugin::of(&program.name, &program.arguments, &os::System).unwrap_or_default();
        let files = plugin.login_files().filter(|path| Some(path) != os::home().as_ref());
        self.add(files, &format!("the login of `{}`", program.label()), Threat::Reading);
    }

    fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>, what: &str, threat: Threat) {
        let protected = |path| Protected { path, what: what.to_owned(), threat };
        self.0.paths.extend(paths.into_iter().map(protected));
    }
}

/// The program, its folder, and all that its arguments may name. An argument may be
/// `--flag=FILE`, or a shell's script.
fn paths_named_by(program: &Program) -> Vec<PathBuf> {
    let folder = program.folder.clone().or(os::home()).unwrap_or_default();
    let words = program.arguments.iter().flat_map(|line| {
        line.split([' ', '=', '<', ';', '"', '\'', '(', ')']).chain([line.as_str()])
    });
    let named = words.filter_map(|word| expand_home(word.replace("$HOME", "~"), &os::System));
    let own = Some(program.name.clone()).filter(|name| Path::new(name).is_absolute());
    named
        .map(|path| folder.join(path))
        .chain(own)
        .chain(program.locate())
        .chain([folder.clone()])
        .collect()
}
