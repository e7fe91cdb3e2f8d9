//! The kubeconfigs, as kubectl merges them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clap::Parser as _;
use freshcred_core::Result;
use freshcred_dotfile::{Dotfile, FileFormat, KeyPath};
use freshcred_sources::homes;
use serde_json::Value;

use super::cluster::can_be_provided;
use super::helper::KubeHelper;
use crate::app::from_user;
use crate::install::{arguments, paths};

pub(super) const PLUGIN: &str = "freshcred-kube";
pub(super) const V1: &str = "client.authentication.k8s.io/v1";
pub(super) const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// With any of these on a user, kubectl does not run its exec plugin.
const CONFLICTING_KEYS: [&str; 9] = [
    "token",
    "tokenFile",
    "client-certificate",
    "client-certificate-data",
    "client-key",
    "client-key-data",
    "username",
    "password",
    "auth-provider",
];

/// At least one file. If several have an entry of the same name, the first counts.
pub(super) struct Kubeconfigs(pub(super) Vec<Dotfile>);

impl Kubeconfigs {
    pub(super) fn open(named: Option<&Path>) -> Result<Self> {
        Dotfile::open_all(&Self::paths(named)?, FileFormat::Kubeconfig).map(Self)
    }

    pub(super) fn paths(named: Option<&Path>) -> Result<Vec<PathBuf>> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let mut paths: Vec<_> = match named {
            Some(path) => vec![path.to_owned()],
            None => std::env::split_paths(&listed).filter(|path| path != "").collect(),
        };
        if paths.is_empty() {
            let home = paths::home_of(homes::kubectl).ok_or_else(paths::no_home)?;
            paths.push(home.join(".kube/config"));
        }
        paths.iter().map(|path| from_user(path)).collect()
    }

    pub(super) fn get(&self, place: &KeyPath) -> &Value {
        let mut values = self.0.iter().map(|file| file.get(place));
        values.find(|value| !value.is_null() && **value != "").unwrap_or(&Value::Null)
    }

    /// The contexts of all files, each with its settings.
    pub(super) fn contexts(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().flat_map(|file| entries(file, "contexts"))
    }

    /// For each user that a context has, the clusters that contexts join to it.
    pub(super) fn clusters_by_user(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut clusters = BTreeMap::<_, Vec<_>>::new();
        for (_, context) in self.contexts() {
            if let Some((user, cluster)) = context["user"].as_str().zip(context["cluster"].as_str())
            {
                clusters.entry(user).or_default().push(cluster);
            }
        }
        clusters
    }

    /// The users of each cluster that kubectl cannot tell a plugin of.
    pub(super) fn users_with_too_large_ca(&self) -> BTreeSet<String> {
        let mut large = BTreeSet::new();
        for file in &self.0 {
            let folder = file.path.parent().unwrap_or(&file.path);
            let own = entries(file, "clusters").filter(|(_, own)| !can_be_provided(own, folder));
            large.extend(own.map(|(name, _)| name));
        }
        let mut users = self.clusters_by_user();
        users.retain(|_, clusters| clusters.iter().any(|name| large.contains(name)));
        users.into_keys().map(str::to_owned).collect()
    }

    /// The file whose entry counts. For a new one it is the first that exists, as for kubectl.
    pub(super) fn file_for(&mut self, place: &KeyPath) -> &mut Dotfile {
        let index = self.0.iter().position(|file| !file.get(place).is_null());
        let index = index.or_else(|| self.0.iter().position(Dotfile::exists));
        &mut self.0[index.unwrap_or(0)]
    }
}

/// The names in `users`, `clusters` or `contexts`, each with its settings.
pub(super) fn entries<'f>(
    file: &'f Dotfile,
    list: &'static str,
) -> impl Iterator<Item = (&'f str, &'f Value)> {
    let items = file.value()[list].as_array().into_iter().flatten();
    items.filter_map(move |item| Some((item["name"].as_str()?, &item[list.trim_end_matches('s')])))
}

pub(super) fn conflicts(user: &Value) -> Vec<&'static str> {
    CONFLICTING_KEYS.into_iter().filter(|key| !user[key].is_null() && user[key] != "").collect()
}

pub(super) fn is_ours(exec: &Value) -> bool {
    exec["command"].as_str().is_some_and(|command| paths::is_program(command, PLUGIN))
}

/// The plugin that an entry caches, and its arguments.
pub(super) fn wrapped(exec: &Value) -> Option<(&Value, &[Value])> {
    if !is_ours(exec) {
        return None;
    }
    let args = exec["args"].as_array()?;
    args[args.iter().position(|arg| arg == "--")? + 1..].split_first()
}

/// An exec entry's `args`, as the plugin would read them.
pub(super) fn call(exec: &Value) -> Option<KubeHelper> {
    let words = arguments::of(&exec["args"])?;
    KubeHelper::try_parse_from([PLUGIN.to_owned()].into_iter().chain(words)).ok()
}

/// kubectl starts a relative path at the kubeconfig's folder, and looks a bare name up in `PATH`.
pub(super) fn command_path(file: &Dotfile, command: &str) -> PathBuf {
    match file.path.parent() {
        Some(folder) if command.contains(std::path::is_separator) => {
            folder.join(command).components().collect()
        }
        _ => command.into(),
    }
}

pub(super) fn current_context() -> KeyPath {
    KeyPath::of(&["current-context"])
}
