//! Where the secrets of a whole config are, so that a sandbox can be kept from them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshcred_core::config::Catalog;
use freshcred_core::{Definition, Result, Value, os};
use freshcred_run::confine::{Protected, Threat};

use crate::app::{Inputs, config};
use crate::consumers::hosts;
use crate::sets::EnvSet;

pub(super) struct Secrets {
    /// freshcred's own folders and files, each with what it is.
    own: Vec<(PathBuf, &'static str)>,
    definitions: Vec<Arc<Definition>>,
    /// The values outside credentials' tables, each with what it belongs to.
    values: Vec<(Value, String, Threat)>,
    variables: BTreeSet<String>,
}

impl Secrets {
    /// `lent` are the sets that the command gets. A credential or a set that cannot be read is left out.
    pub(super) fn of(inputs: &Inputs, catalog: &Catalog, lent: &EnvSet) -> Result<Self> {
        let mut own = vec![("/proc".into(), "every process")];
        own.extend(inputs.cache_dir(catalog)?.map(|path| (path, "the cache")));
        own.extend(freshcred_core::cache::default_folder().map(|path| (path, "the cache")));
        own.extend(os::state_folder().map(|path| (path, "the cache's key")));
        let for_runs = os::runtime_folders().into_iter().chain(os::run_folders());
        own.extend(for_runs.map(|path| (path, "the files of other runs")));
        let configs = inputs.document.files().into_iter().map(|file| file.path);
        own.extend(configs.chain(config::usual_paths()).map(|path| (path, "the config")));

        let names = catalog.names("credential").into_iter();
        let definitions = Vec::from_iter(names.filter_map(|name| catalog.credential(name).ok()));
        let (mut values, mut variables) = (Vec::new(), BTreeSet::new());
        for definition in definitions.iter().flat_map(|one| one.with_ancestors()) {
            variables.extend(definition.secret_variables().map(str::to_owned));
        }
        let cache = catalog.root().get("cache").and_then(|cache| cache.table().ok());
        if let Some(key) = cache.and_then(|cache| cache.get("encrypt")?.value().ok()) {
            if let Value::Env { name, .. } = &key {
                variables.insert(name.clone());
            }
            values.push((key, "the cache's key".to_owned(), Threat::Reading));
        }
        let given = Vec::from_iter(lent.variables.values().chain(lent.files.values()));
        for name in catalog.names("env") {
            let Ok(set) = EnvSet::read(catalog, &[name.to_owned()]) else { continue };
            let of_hosts = set.refreshing.hosts.unwrap_or_default();
            variables.extend(hosts::secret_variables(&of_hosts).into_iter().map(|(name, _)| name));
            let behind_proxy = of_hosts.values().flat_map(|host| host.values().cloned());
            for value in
                set.variables.into_values().chain(set.files.into_values()).chain(behind_proxy)
            {
                let (Value::File { .. } | Value::Command { .. }) = value.undecoded() else {
                    continue;
                };
                let is_given = given.iter().any(|own| own.contains(&value));
                let threat = if is_given { Threat::Changing } else { Threat::ReadingOwn };
                values.push((value, format!("an input of [env.{name}]"), threat));
            }
        }
        Ok(Self { own, definitions, values, variables })
    }

    pub(super) fn is_in_variable(&self, name: &str) -> bool {
        self.variables.contains(name)
    }

    pub(super) fn paths(&self) -> Vec<Protected> {
        let mut all = Vec::new();
        let mut add = |path: &Path, what: &str, threat| {
            all.push(Protected { path: path.to_owned(), what: what.to_owned(), threat });
        };
        os::home().inspect(|home| add(home, "your whole home folder", Threat::ReadingAll));
        self.own.iter().for_each(|(path, what)| add(path, what, Threat::Reading));
        for (value, what, threat) in &self.values {
            paths_of(value, *threat).iter().for_each(|(path, threat)| add(path, what, *threat));
        }
        for definition in self.definitions.iter().flat_map(|one| one.with_ancestors()) {
            let what = format!("an input of `{}`", definition.name);
            let known = Vec::from_iter(
                definition.values.iter().flat_map(|value| paths_of(value, Threat::Reading)),
            );
            known.iter().for_each(|(path, threat)| add(path, &what, *threat));
            let others =
                definition.paths.iter().filter(|path| known.iter().all(|(own, _)| own != *path));
            others.for_each(|path| add(path, &what, Threat::ReadingOwn));
        }
        all
    }
}

/// The file that a value reads, or the program, scripts and folder that it runs.
fn paths_of(value: &Value, for_file: Threat) -> Vec<(PathBuf, Threat)> {
    match value.undecoded() {
        Value::File { path, .. } => vec![(path.clone(), for_file)],
        Value::Command { program, .. } => {
            let named = [program.name.clone()]
                .into_iter()
                .chain(program.arguments.iter().map(PathBuf::from));
            let all = named
                .filter(|path| path.is_absolute())
                .chain(program.locate())
                .chain(program.folder.clone());
            all.map(|path| (path, Threat::Changing)).collect()
        }
        _ => Vec::new(),
    }
}
