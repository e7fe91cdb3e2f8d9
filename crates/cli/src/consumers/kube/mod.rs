//! `setup kube`: a user, and where they are known its cluster and context.

use std::path::PathBuf;

use clap::Args;
use freshcred_core::{Error, Result, os};
use serde_json::{Value, json};

use super::undo::Earlier;
use super::{Job, cluster, wrap};
use crate::dotfile::{self, Dotfile, Place};
use crate::wiring;
use crate::wiring::kube::{self, Kubeconfigs, PLUGIN, V1};

/// Add a credential to the kubeconfig, or cache the exec plugins that are in it
#[derive(Args)]
#[command(after_help = "\
The user, the cluster and the context are all called NAME. A kubernetes or rancher credential
knows its cluster; any other needs --server or --cluster to get a context.

Examples:
  freshcred setup kube --wrap
  freshcred setup kube prod --server https://k8s.example.com --certificate-authority ca.pem
  freshcred setup kube prod --cluster kind-kind --namespace web
  freshcred setup kube prod --user admin --force    in place of that user's token
  freshcred setup kube prod --print > prod.yaml")]
pub(super) struct Kube {
    /// A credential of the config
    pub(super) name: Option<String>,
    /// Put the cache in front of every exec plugin
    #[arg(long, conflicts_with_all = ["name", "print", "server", "certificate_authority", "cluster", "context", "namespace"])]
    pub(super) wrap: bool,
    /// Write a whole kubeconfig with no secret to stdout, and change nothing
    #[arg(long, conflicts_with_all = ["undo", "kubeconfig"])]
    pub(super) print: bool,
    /// The API server
    #[arg(long, value_name = "URL")]
    pub(super) server: Option<String>,
    /// The API server's CA, which is copied in [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    pub(super) certificate_authority: Option<PathBuf>,
    /// The cluster's name, which may be one that is there already
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The user's name; with --wrap, the only user to change
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The context's name
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The context's namespace
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The file to change [default: as kubectl, by KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
}

impl Kube {
    pub(super) fn change(&self, job: &mut Job, earlier: &mut Earlier) -> Result<Vec<Dotfile>> {
        let mut files = Kubeconfigs::open(self.kubeconfig.as_deref())?;
        if self.wrap {
            wrap::change(job, &mut files, self.user.as_deref())?;
            return Ok(files.0);
        }
        *earlier = Earlier::of(&files);
        let name = job.credential(self.name.as_deref())?;
        let [cluster, user, context] = self.names(name);
        add_user(job, &mut files, user, name)?;

        let place = Place::named("clusters", cluster);
        let is_known = !files.get(&place).is_null();
        // A cluster that the user picks is not overruled by the source's.
        let asks_source = !(is_known && self.cluster.is_some());
        match cluster::settings(self, job, name, asks_source)? {
            Some(settings) => merge(job, files.home_of(&place), "cluster", cluster, &settings)?,
            None if is_known => {}
            None if self.cluster.is_some()
                || self.context.is_some()
                || self.namespace.is_some() =>
            {
                return Err(no_cluster(cluster));
            }
            None => {
                if files.clusters_of(user).is_empty() {
                    let fix = "add --server URL or --cluster NAME";
                    job.notes.push(format!("no context has the user `{user}`: {fix}"));
                }
                return Ok(files.0);
            }
        }
        let file = files.home_of(&Place::named("contexts", context));
        merge(job, file, "context", context, &self.context_settings(name))?;

        let current = Place::of(&["current-context"]);
        match files.get(&current) {
            Value::Null => files.home_of(&current).set(&current, context)?,
            other if other == context => {}
            _ => job.notes.push(format!(
                "to switch to it, run `kubectl config use-context {}`",
                os::native_word(context)
            )),
        }
        Ok(files.0)
    }

    /// For other machines too, so the plugin is left to `PATH`.
    pub(super) fn document(&self, job: &Job) -> Result<String> {
        let name = job.credential(self.name.as_deref())?;
        let [cluster, user, context] = self.names(name);
        let settings =
            cluster::settings(self, job, name, true)?.ok_or_else(|| no_cluster(cluster))?;
        let mut exec = exec(job, PLUGIN, name);
        exec["installHint"] = "Install freshcred, and put freshcred-kube on PATH.".into();
        Ok(dotfile::to_yaml(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": cluster, "cluster": settings }],
            "users": [{ "name": user, "user": { "exec": exec } }],
            "contexts": [{ "name": context, "context": self.context_settings(name) }],
            "current-context": context,
        })))
    }

    /// A flag that has been given to name an entry.
    pub(super) fn naming_flag(&self) -> Option<&'static str> {
        let flags =
            [("--user", &self.user), ("--cluster", &self.cluster), ("--context", &self.context)];
        flags.into_iter().find_map(|(flag, given)| given.as_ref().and(Some(flag)))
    }

    fn names<'a>(&'a self, name: &'a str) -> [&'a str; 3] {
        [&self.cluster, &self.user, &self.context].map(|given| given.as_deref().unwrap_or(name))
    }

    fn context_settings(&self, name: &str) -> Value {
        let [cluster, user, _] = self.names(name);
        let mut settings = json!({ "cluster": cluster, "user": user });
        self.namespace.iter().for_each(|namespace| settings["namespace"] = json!(namespace));
        settings
    }
}

fn add_user(job: &mut Job, files: &mut Kubeconfigs, user: &str, name: &str) -> Result<()> {
    let (place, command) = (Place::named("users", user), wiring::program(PLUGIN)?);
    let (file, mut exec) = (files.home_of(&place), exec(job, &command, name));
    if file.get(&place).is_null() {
        return file.set(&place, json!({ "name": user, "user": { "exec": exec } }));
    }
    let place = place.key("user");
    let old = file.get(&place).clone();
    for rival in kube::rivals(&old) {
        job.replace(file, format_args!("the user `{user}` already logs in with `{rival}`"))?;
        file.set(&place.key(rival), Value::Null)?;
    }
    let (place, old) = (place.key("exec"), &old["exec"]);
    let served = kube::call(old).and_then(|call| call.name);
    if !(kube::is_ours(old) && served.as_deref() == Some(name)) {
        if !old.is_null() {
            job.replace(file, format_args!("the user `{user}` already has another exec plugin"))?;
        }
        return file.set(&place, exec);
    }
    // The entry may have been tuned by hand, so only what does not work is mended.
    let path = kube::command_path(file, old["command"].as_str().unwrap_or_default());
    let is_outdated = !matches!(old["apiVersion"].as_str(), Some(V1 | kube::V1BETA1));
    exec["args"] = job.mended(&old["args"]);
    let mends = [
        ("apiVersion", is_outdated),
        ("command", os::find_program(&path).is_none()),
        ("args", true),
        ("interactiveMode", old["interactiveMode"].is_null()),
        ("provideClusterInfo", true),
    ];
    let mut due = mends.into_iter().filter(|(_, is_due)| *is_due);
    due.try_for_each(|(key, _)| file.set(&place.key(key), exec[key].clone()))
}

/// Adds a cluster or a context, or gives the one of that name these settings.
fn merge(job: &Job, file: &mut Dotfile, kind: &str, name: &str, settings: &Value) -> Result<()> {
    let place = Place::named(&format!("{kind}s"), name);
    if file.get(&place).is_null() {
        return file.set(&place, json!({ "name": name, kind: settings }));
    }
    let place = place.key(kind);
    for (key, value) in settings.as_object().into_iter().flatten() {
        // kubectl refuses a cluster that has a CA beside one of these.
        let rivals: &[&str] = match key.as_str() {
            "certificate-authority-data" => &["certificate-authority", "insecure-skip-tls-verify"],
            _ => &[],
        };
        let changes = rivals.iter().map(|rival| (*rival, &Value::Null)).chain([(&**key, value)]);
        for (key, value) in changes {
            let old = file.get(&place.key(key));
            if !old.is_null() && old != value && key != "namespace" {
                job.replace(file, format_args!("the {kind} `{name}` has another `{key}`"))?;
            }
            file.set(&place.key(key), value.clone())?;
        }
    }
    Ok(())
}

fn exec(job: &Job, command: &str, name: &str) -> Value {
    json!({
        "apiVersion": V1,
        "command": command,
        "args": ([&job.flags[..], &[name.to_owned()]].concat()),
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
    })
}

fn no_cluster(name: &str) -> Error {
    Error::usage(format!("nothing says where the cluster `{name}` is")).hint("add --server URL")
}
