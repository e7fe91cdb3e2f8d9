//! The kubeconfigs, as kubectl merges them.

use std::path::{Path, PathBuf};

use clap::Parser as _;
use freshcred_core::Result;
use serde_json::Value;

use crate::app::from_user;
use crate::dotfile::{Dotfile, Format, Place};
use crate::programs::kube::Kube;

pub(crate) const PLUGIN: &str = "freshcred-kube";
pub(crate) const V1: &str = "client.authentication.k8s.io/v1";
pub(crate) const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// With any of these on a user, kubectl does not run its exec plugin.
pub(crate) const RIVALS: [&str; 9] = [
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

/// Never empty. Of a name, the first file that has it counts.
pub(crate) struct Kubeconfigs(pub(crate) Vec<Dotfile>);

impl Kubeconfigs {
    pub(crate) fn open(named: Option<&Path>) -> Result<Self> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let mut paths: Vec<_> = match named {
            Some(path) => vec![path.to_owned()],
            None => std::env::split_paths(&listed).filter(|path| path != "").collect(),
        };
        if paths.is_empty() {
            paths.push(freshcred_core::os::home().ok_or_else(super::no_home)?.join(".kube/config"));
        }
        let mut files = Vec::<Dotfile>::new();
        for path in paths {
            let file = Dotfile::open(&from_user(&path)?, Format::Kubeconfig)?;
            if files.iter().all(|other| other.target != file.target) {
                files.push(file);
            }
        }
        Ok(Self(files))
    }

    pub(crate) fn get(&self, place: &Place) -> &Value {
        let mut values = self.0.iter().map(|file| file.get(place));
        values.find(|value| !value.is_null() && **value != "").unwrap_or(&Value::Null)
    }

    /// The clusters that contexts join to a user.
    pub(crate) fn clusters_of(&self, user: &str) -> Vec<&str> {
        let contexts = self.0.iter().flat_map(|file| entries(file, "contexts"));
        let own = contexts.filter(|(_, context)| context["user"] == user);
        own.filter_map(|(_, context)| context["cluster"].as_str()).collect()
    }

    /// The file whose entry counts. For a new one it is the first that exists, as for kubectl.
    pub(crate) fn home_of(&mut self, place: &Place) -> &mut Dotfile {
        let index = self.0.iter().position(|file| !file.get(place).is_null());
        let index = index.or_else(|| self.0.iter().position(Dotfile::exists));
        &mut self.0[index.unwrap_or(0)]
    }
}

/// The names in `users`, `clusters` or `contexts`, each with its settings.
pub(crate) fn entries<'f>(
    file: &'f Dotfile,
    list: &'static str,
) -> impl Iterator<Item = (&'f str, &'f Value)> {
    let items = file.value()[list].as_array().into_iter().flatten();
    items.filter_map(move |item| Some((item["name"].as_str()?, &item[list.trim_end_matches('s')])))
}

pub(crate) fn rivals(user: &Value) -> Vec<&'static str> {
    RIVALS.into_iter().filter(|key| !user[key].is_null() && user[key] != "").collect()
}

pub(crate) fn is_ours(exec: &Value) -> bool {
    exec["command"].as_str().is_some_and(|command| super::is_program(command, PLUGIN))
}

/// The plugin that an entry caches, and its arguments.
pub(crate) fn wrapped(exec: &Value) -> Option<(&Value, &[Value])> {
    let args = exec["args"].as_array().filter(|_| is_ours(exec))?;
    args[args.iter().position(|arg| arg == "--")? + 1..].split_first()
}

/// An exec entry's `args`, as the plugin would read them.
pub(crate) fn call(exec: &Value) -> Option<Kube> {
    let args = exec["args"].as_array().into_iter().flatten();
    let words = args.map(Value::as_str).collect::<Option<Vec<_>>>()?;
    Kube::try_parse_from([PLUGIN].into_iter().chain(words)).ok()
}

/// kubectl starts a relative path at the kubeconfig's folder, and looks a bare name up in `PATH`.
pub(crate) fn command_path(file: &Dotfile, command: &str) -> PathBuf {
    match file.path.parent().filter(|_| command.contains(std::path::is_separator)) {
        Some(folder) => folder.join(command).components().collect(),
        None => command.into(),
    }
}
